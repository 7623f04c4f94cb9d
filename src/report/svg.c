// A flame graph as a picture, with tooltips and without scripts.
#include <math.h>

#include "base/text.h"
#include "report/formats.h"
#include "report/wait_rows.h"
#include "report/waits.h"
#include "report/wording.h"

#define WIDTH 1200
#define MARGIN 10
#define ROW_HEIGHT 18
#define HEADING_HEIGHT 66
#define HEADING_LINE_HEIGHT 15
#define CHARACTER_WIDTH 6.7 // of an 11px monospace font
#define NARROWEST_BOX 0.2

// Writes at most `limit` characters.
static void put_text(const char *text, size_t limit, FILE *out)
{
    AUTO_FREE char *printable = text_printable(text);
    const char *end = printable + strlen(printable);
    size_t length;
    for (const char *at = printable; at < end; at += length, limit--) {
        length = utf8_length(at, end - at);
        if (limit == 1 && at + length < end) {
            fputs("…", out);
            return;
        }
        if (strchr("<>&\"'", *at))
            fprintf(out, "&#%d;", *at);
        else if (text_after(at, "\xef\xbf\xbe") || text_after(at, "\xef\xbf\xbf"))
            fputs("&#xfffd;", out); // XML forbids these two
        else
            fwrite(at, 1, length, out);
    }
}

static void put_colour(const struct call_tree *tree, const struct outline_row *row, double weight,
                       FILE *out)
{
    static const uint8_t colours[FRAME_KIND_COUNT][3] = {
        [FRAME_MARKER] = {205, 210, 218},      [FRAME_NATIVE] = {245, 184, 112},
        [FRAME_INLINED] = {240, 220, 140},     [FRAME_KERNEL] = {150, 190, 240},
        [FRAME_INTERPRETED] = {150, 214, 160},
    };
    if (tree->has_base) {
        double change = (double)amount_change(row->total) / weight;
        int fade = 225 - (int)(120 * sqrt(fabs(change)));
        fprintf(out, "#%02x%02x%02x", change > 0 ? 240 : fade, fade + (225 - fade) / 5,
                change < 0 ? 240 : fade);
        return;
    }
    // As in page/waits.js.
    static const char *const state_colours[STATE_COUNT] = {"#73d393", "#6ca0da", "#f6bf51",
                                                           "#eb5c5c"};
    const struct call_site *site = call_tree_site(tree, row->site);
    for (enum wait_state state = 0; site_mark_is_state(site->mark) && state < STATE_COUNT;
         state++) {
        if (text_after(call_tree_string(tree, site->name) + 1, STATE_NAMES[state])) {
            fputs(state_colours[state], out);
            return;
        }
    }
    // Neighbours of one kind differ a little, by name.
    unsigned hash = 0;
    for (const char *at = call_tree_string(tree, row->name); *at; at++)
        hash = hash * 31 + (uint8_t)*at;
    const uint8_t *colour = colours[site->kind];
    fprintf(out, "#%02x%02x%02x", colour[0], colour[1] - 10 + hash % 21, colour[2]);
}

static void put_tooltip(const struct outline *outline, const struct outline_row *row, FILE *out)
{
    const struct call_tree *tree = outline->tree;
    const struct call_site *site = call_tree_site(tree, row->site);
    int64_t value = amount_change(row->total), whole = word_whole(tree, outline->rows.items->total);
    fputs("<title>", out);
    put_text(call_tree_string(tree, row->name), SIZE_MAX, out);
    fprintf(out, " (%s, %s)", word_value(tree, value, tree->has_base).text,
            word_share(value, whole, tree->has_base).text);
    if (site->file) {
        fputc('\n', out);
        put_text(call_tree_string(tree, site->file), SIZE_MAX, out);
        if (site->line)
            fprintf(out, ":%u", site->line);
    }
    fputs("</title>", out);
}

static unsigned heading_height(const struct call_tree *tree)
{
    unsigned lines = 1 + tree->has_base + !!tree->caveat + tree->has_waits + !!tree->idle_words;
    return HEADING_HEIGHT + (MAX(lines, 2) - 2) * HEADING_LINE_HEIGHT;
}

static void put_box(const struct outline *outline, const struct outline_row *row, double x,
                    double width, double weight, FILE *out)
{
    unsigned y = heading_height(outline->tree) + row->depth * ROW_HEIGHT;
    fputs("<g>", out);
    put_tooltip(outline, row, out);
    fprintf(out, "<rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\" fill=\"", x, y,
            width > 2 ? width - 0.7 : width, ROW_HEIGHT - 1);
    put_colour(outline->tree, row, weight, out);
    fputs("\"/>", out);
    double characters = (width - 6) / CHARACTER_WIDTH;
    if (characters >= 3) {
        fprintf(out, "<text x=\"%.1f\" y=\"%u\">", x + 3, y + 12);
        put_text(call_tree_string(outline->tree, row->name), (size_t)characters, out);
        fputs("</text>", out);
    }
    fputs("</g>\n", out);
}

static void put_heading_line(const char *text, unsigned line, FILE *out)
{
    fprintf(out, "<text x=\"%d\" y=\"%u\">", MARGIN, 41 + HEADING_LINE_HEIGHT * line);
    put_text(text, SIZE_MAX, out);
    fputs("</text>\n", out);
}

static void put_heading(const struct outline *outline, const char *title, FILE *out)
{
    fprintf(out, "<text x=\"%d\" y=\"22\" font-size=\"15\" font-weight=\"bold\">", MARGIN);
    put_text(title, SIZE_MAX, out);
    fputs("</text>\n", out);
    for (enum side side = 0; side <= (outline->tree->has_base ? SIDE_BASE : SIDE_SHOWN); side++) {
        AUTO_FREE char *text = word_side(outline->tree, side, outline->rows.items->total.of[side]);
        put_heading_line(text, side, out);
    }
    if (outline->tree->caveat)
        put_heading_line(outline->tree->caveat, 1 + outline->tree->has_base, out);
    CLEANUP(string_list_free) string_list lines = {0};
    word_waits(outline->tree, &lines);
    for (size_t i = 0; i < lines.count; i++)
        put_heading_line(lines.items[i], 1 + outline->tree->has_base + i, out);
}

// Of each row. Most memory stays as it is, so a comparison of levels gives room only to change.
static double *widths_of(const struct outline *outline)
{
    double *widths = xcalloc(outline->rows.count, sizeof(*widths));
    bool is_change = outline->tree->is_level && outline->tree->has_base;
    for (size_t i = outline->rows.count; i-- > 0;) {
        const struct outline_row *row = &outline->rows.items[i];
        if (is_change)
            widths[i] += (double)llabs(amount_change(row->self));
        else
            widths[i] = (double)amount_weight(row->total);
        if (is_change && i)
            widths[row->parent] += widths[i];
    }
    return widths;
}

void write_svg(const struct call_tree *tree, const struct layout *layout, FILE *out)
{
    AUTO_OUTLINE outline = outline_of(tree, OUTLINE_BY_NAME);
    AUTO_FREE double *widths = widths_of(&outline);
    double scale = (WIDTH - 2 * MARGIN) / MAX(widths[0], 1);
    uint32_t depth = 0;
    VEC_FOREACH (row, &outline.rows) {
        if (widths[row - outline.rows.items] * scale >= NARROWEST_BOX)
            depth = MAX(depth, row->depth);
    }
    unsigned height = heading_height(tree) + (depth + 1) * ROW_HEIGHT + MARGIN;
    fprintf(out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
            "viewBox=\"0 0 %d %u\" font-family=\"monospace\" font-size=\"11\">\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
            WIDTH, height, WIDTH, height);
    put_heading(&outline, layout->title, out);

    AUTO_FREE double *next_x = xcalloc(depth + 2, sizeof(*next_x)); // at each depth
    next_x[0] = MARGIN;
    for (size_t i = 0; i < outline.rows.count;) {
        const struct outline_row *row = &outline.rows.items[i];
        double x = next_x[row->depth], width = widths[i] * scale;
        next_x[row->depth] += width;
        if (width >= NARROWEST_BOX) {
            put_box(&outline, row, x, width, widths[i], out);
            next_x[row->depth + 1] = x;
        }
        i = width < NARROWEST_BOX ? row->end : i + 1;
    }
    fputs("</svg>\n", out);
}
