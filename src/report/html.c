#include "report/html.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "report/json.h"
#include "report/wait_rows.h"

// clang-format off
#define FILE_TEXT(name) ".incbin \"" PAGE_DIRECTORY "/" name "\"\n"
#define EMBED(symbol, texts) \
    __asm__(".pushsection .rodata\n" #symbol ":\n" texts ".byte 0\n.popsection"); \
    extern const char symbol[] __attribute__((visibility("hidden"))) // NOLINT(bugprone-macro-parentheses)

EMBED(page_markup, FILE_TEXT("page.html"));
EMBED(page_style, FILE_TEXT("page.css") FILE_TEXT("threads.css"));
EMBED(page_script,
      FILE_TEXT("common.js")
      FILE_TEXT("waits.js")
      FILE_TEXT("model.js")
      FILE_TEXT("flame.js")
      FILE_TEXT("table.js")
      FILE_TEXT("timeline.js")
      FILE_TEXT("live.js")
      FILE_TEXT("moments.js")
      FILE_TEXT("pane.js")
      FILE_TEXT("tracks.js")
      FILE_TEXT("chart.js")
      FILE_TEXT("threads.js")
      FILE_TEXT("main.js"));
// clang-format on

static void put_side(const struct call_side *side, FILE *out)
{
    fprintf(out,
            "{\"profiles\":%zu,\"start\":%.0f,\"end\":%.0f,\"duration\":%" PRId64
            ",\"lost\":%" PRIu64 "}",
            side->profiles, (double)side->start / MILLISECOND, (double)side->end / MILLISECOND,
            side->duration, side->lost);
}

static void put_header(const struct call_tree *tree, const struct layout *layout, FILE *out)
{
    AUTO_FREE char *named =
        xasprintf("%s%s%s", tree->event ?: "", tree->event ? " in " : "", layout->title);
    AUTO_FREE char *title = utf8_repair(named, strlen(named));
    fputs("\"title\":", out);
    json_put_string(title, out);
    fputs(",\"type\":", out);
    json_put_string(tree->type, out);
    fputs(",\"unit\":", out);
    json_put_string(tree->unit, out);
    fprintf(out, ",\"level\":%s,\"caveat\":", tree->is_level ? "true" : "false");
    json_put_string(tree->caveat ?: "", out);
    fputs(",\"by\":", out);
    const char *by = layout->by->count ? layout->by->items[0] : "";
    json_put_string(utf8_is_valid(by, strlen(by)) ? by : "", out);
    fprintf(out, ",\"folded\":%s", tree->has_folded_input ? "true" : "false");
    fprintf(out, ",\"pruned\":%s,\"labels\":[", tree->is_pruned ? "true" : "false");
    json_put_strings(&tree->label_keys, out);
    fputs("],\"shown\":", out);
    put_side(&tree->sides[SIDE_SHOWN], out);
    if (tree->has_base) {
        fputs(",\"base\":", out);
        put_side(&tree->sides[SIDE_BASE], out);
    }
}

static void put_groups(const struct call_tree *tree, FILE *out)
{
    for (size_t group = 0; group < intern_count(&tree->groups); group++) {
        const struct call_label *labels = intern_bytes(&tree->groups, group);
        fputs(group ? ",[" : "[", out);
        for (size_t i = 0; i < intern_size(&tree->groups, group) / sizeof(*labels); i++)
            fprintf(out, "%s%u,%u", i ? "," : "", labels[i].key, labels[i].value);
        fputc(']', out);
    }
}

static void put_waits(const struct call_tree *tree, const struct layout *layout, FILE *out)
{
    AUTO_FREE uint32_t *owners = wait_owners_of(tree);
    AUTO_FREE bool *aside = wait_cells_aside(tree);
    fputs(",\n\"waits\":{\"idle\":", out);
    json_put_string(tree->idle_words, out);
    fputs(",\"owners\":[", out);
    for (size_t i = 0; i < tree->cells.count; i++)
        fprintf(out, "%s%u", i ? "," : "", owners[i]);
    CLEANUP(intern_free) struct intern names = {0};
    AUTO_FREE uint32_t *wakers = wait_wakers_of(tree, &names);
    fputs("],\"wakers\":[", out);
    for (size_t i = 0; intern_count(&names) > 1 && i < tree->cells.count; i++)
        fprintf(out, "%s%u", i ? "," : "", wakers[i]);
    fputs("],\"wakerNames\":[", out);
    json_put_strings(&names, out);
    fputs("],\"aside\":[", out);
    for (size_t i = 0, count = 0; i < tree->cells.count; i++) {
        if (aside[i])
            fprintf(out, "%s%zu", count++ ? "," : "", i);
    }
    fputs("]}", out);
    if (layout->raw) {
        fputs(",\n\"raw\":", out);
        write_graph_json(layout->raw, layout, out);
    }
}

void write_graph_json(const struct call_tree *tree, const struct layout *layout, FILE *out)
{
    fputc('{', out);
    put_header(tree, layout, out);
    if (tree->has_waits)
        put_waits(tree, layout, out);
    fputs(",\n\"strings\":[", out);
    json_put_strings(&tree->strings, out);
    fputs("],\n\"groups\":[", out);
    put_groups(tree, out);
    fputs("],\n\"sites\":[", out);
    for (size_t id = 0; id < intern_count(&tree->sites); id++) {
        const struct call_site *site = call_tree_site(tree, id);
        fprintf(out, "%s%u,%u,%u,%u,%u,%u", id ? "," : "", tree->titles.items[id], site->name,
                site->file, site->module, site->line, site->kind);
    }
    fputs("],\n\"nodes\":[", out);
    VEC_FOREACH (node, &tree->nodes)
        fprintf(out, "%s%d,%u", node > tree->nodes.items ? "," : "", (int)node->parent, node->site);
    fputs("],\n\"cells\":[", out);
    VEC_FOREACH (cell, &tree->cells)
        fprintf(out, "%s%u,%u,%" PRId64 ",%" PRId64, cell > tree->cells.items ? "," : "",
                cell->node, cell->group, cell->amount.of[SIDE_SHOWN], cell->amount.of[SIDE_BASE]);
    fputc(']', out);
    write_tracks_json(tree, tree != layout->raw, out);
    fputc('}', out);
}

// Writes the markup up to the marker, and returns what follows it.
static const char *put_until(const char *markup, const char *marker, FILE *out)
{
    const char *found = strstr(markup, marker);
    fwrite(markup, 1, found - markup, out);
    return found + strlen(marker);
}

void write_html(const struct call_tree *tree, const struct layout *layout, FILE *out)
{
    const char *rest = put_until(page_markup, "/*STYLE*/", out);
    fputs(page_style, out);
    rest = put_until(rest, "/*DATA*/", out);
    if (tree)
        write_graph_json(tree, layout, out);
    else
        fputs("null", out);
    rest = put_until(rest, "/*SCRIPT*/", out);
    fputs(page_script, out);
    fputs(rest, out);
}

void write_live_page(FILE *out)
{
    write_html(NULL, NULL, out);
}
