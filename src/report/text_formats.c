// The formats for a terminal or a pipe: top, tree and folded.
#include <inttypes.h>

#include "base/buffer.h"
#include "base/text.h"
#include "report/formats.h"
#include "report/largest_stacks.h"
#include "report/summary.h"
#include "report/wait_rows.h"
#include "report/wording.h"

// The tree leaves out calls below one part in this many, unless all rows are asked for.
#define TREE_SMALLEST_PART 200
#define TREE_MAX_INDENT 100
// A wait names up to this many wakers, and after the first only those of a tenth or more.
#define SHOWN_WAKERS 3
#define WAKER_SMALLEST_PART 10
#define STATE_WIDTH 8
#define SUMMARY_MEMORY_LIMIT (64 * MIB)

static void print_line(const char *text, FILE *out)
{
    AUTO_FREE char *printable = text_printable(text);
    fprintf(out, "%s\n", printable);
}

static void print_states(const struct call_tree *tree, FILE *out)
{
    CLEANUP(string_list_free) string_list lines = {0};
    word_waits(tree, &lines);
    VEC_FOREACH (line, &lines)
        print_line(*line, out);
    if (tree->idle_words)
        fputs("(report --raw shows idle time and all frames)\n", out);
}

static void print_heading(const struct outline *outline, FILE *out)
{
    const struct call_tree *tree = outline->tree;
    for (enum side side = 0; side <= (tree->has_base ? SIDE_BASE : SIDE_SHOWN); side++) {
        AUTO_FREE char *text = word_side(tree, side, outline->rows.items[0].total.of[side]);
        print_line(text, out);
    }
    print_states(tree, out);
    if (tree->caveat)
        print_line(tree->caveat, out);
    if (tree->has_folded_input)
        print_line(PROFILE_FOLDED_COMMENT, out);
    if (tree->is_pruned)
        print_line(CALL_TREE_PRUNED_NOTE, out);
}

// A value and its share, 20 columns wide.
static void print_amount(const struct outline *outline, struct amount amount, FILE *out)
{
    const struct call_tree *tree = outline->tree;
    int64_t whole = word_whole(tree, outline->rows.items[0].total), value = amount_change(amount);
    fprintf(out, "%9s %8s  ", word_value(tree, value, tree->has_base).text,
            word_share(value, whole, tree->has_base).text);
}

static void print_wakers(const struct outline *outline, const struct wait_row *wait, bool all,
                         int state_width, FILE *out)
{
    int64_t smallest = llabs(amount_change(wait->amount)) / WAKER_SMALLEST_PART;
    for (size_t i = 0; i < wait->wakers.count; i++) {
        const struct named_amount *waker = &wait->wakers.items[i];
        if (i && !all && (i == SHOWN_WAKERS || llabs(amount_change(waker->amount)) < smallest))
            return;
        AUTO_FREE char *name = text_printable(waker->name);
        fprintf(
            out, "%20s%*s  woken by %s (%s)\n", "", state_width + 2, "", name,
            word_value(outline->tree, amount_change(waker->amount), outline->tree->has_base).text);
    }
}

static void print_waits(const struct outline *outline, size_t row, const struct layout *layout,
                        bool tell_of_more, FILE *out)
{
    CLEANUP(wait_rows_free) struct wait_rows table = wait_rows_of(outline, row);
    size_t count = 0;
    while (count < table.rows.count && amount_change(table.rows.items[count].amount))
        count++;
    size_t shown = MIN(count, layout->max_rows ?: count);
    int width = STATE_WIDTH;
    for (size_t i = 0; i < shown; i++)
        width = MAX(width, (int)strlen(table.rows.items[i].state));
    fprintf(out, "%9s %8s  %-*s  %s\n", "SELF", "SELF%", width, "STATE", "FUNCTION");
    for (size_t i = 0; i < shown; i++) {
        const struct wait_row *wait = &table.rows.items[i];
        print_amount(outline, wait->amount, out);
        fprintf(out, "%-*s  ", width, wait->state);
        print_line(wait->place, out);
        print_wakers(outline, wait, !layout->max_rows, width, out);
    }
    if (tell_of_more && shown < count)
        fprintf(out, "%*s(%zu more; -n 0 shows all)\n", 22 + width, "", count - shown);
}

static void print_table(const struct outline *outline, size_t row, const struct layout *layout,
                        bool tell_of_more, FILE *out)
{
    if (outline->tree->has_waits && layout->order == FUNCTIONS_BY_SELF) {
        print_waits(outline, row, layout, tell_of_more, out);
        return;
    }
    AUTO_FREE function_rows functions = {0};
    outline_functions(outline, row, &functions);
    function_rows_sort(&functions, layout->order);
    fprintf(out, "%9s %8s  %9s %8s  %s\n", "SELF", "SELF%", "TOTAL", "TOTAL%", "FUNCTION");
    size_t count = 0;
    VEC_FOREACH (function, &functions) {
        if (!amount_change(function->self) && (!tell_of_more || !amount_change(function->total)))
            continue;
        if (++count > layout->max_rows && layout->max_rows)
            continue;
        print_amount(outline, function->self, out);
        print_amount(outline, function->total, out);
        print_line(function->name, out);
    }
    if (tell_of_more && layout->max_rows && count > layout->max_rows)
        fprintf(out, "%40s(%zu more; -n 0 shows all)\n", "", count - (size_t)layout->max_rows);
}

void write_top(const struct call_tree *tree, const struct layout *layout, FILE *out)
{
    AUTO_OUTLINE outline = outline_of(tree, OUTLINE_BY_CHANGE);
    print_heading(&outline, out);
    size_t label_depth = layout->by->count;
    VEC_FOREACH (row, &outline.rows) {
        bool only_idled = row->depth && tree->idle_words && !amount_weight(row->total);
        if (row->depth > label_depth || only_idled)
            continue;
        if (row->depth || !label_depth)
            fputc('\n', out);
        if (row->depth) {
            AUTO_FREE char *name = text_printable(call_tree_string(tree, row->name));
            int64_t value = amount_change(row->total);
            int64_t whole = word_whole(tree, outline.rows.items[0].total);
            fprintf(out, "%*s%s: %s (%s)\n", 2 * ((int)row->depth - 1), "", name,
                    word_value(tree, value, tree->has_base).text,
                    word_share(value, whole, tree->has_base).text);
        }
        if (row->depth == label_depth)
            print_table(&outline, row - outline.rows.items, layout, true, out);
    }
}

static void print_largest_stacks(const struct outline *outline, const struct profile *profile,
                                 FILE *out)
{
    const struct call_tree *tree = outline->tree;
    fprintf(out, "\n%s held at the end; the largest stacks:\n",
            word_value(tree, outline->rows.items[0].total.of[SIDE_SHOWN], false).text);
    CLEANUP(string_list_free) string_list lines = {0};
    word_largest_stacks(profile, &lines);
    VEC_FOREACH (line, &lines)
        print_line(*line, out);
    if (tree->caveat)
        fprintf(out, "(%s)\n", tree->caveat);
}

void report_print_top(const struct profile *profile, size_t count, FILE *out)
{
    struct call_tree_options options = {.explains_waits = true,
                                        .memory_limit = SUMMARY_MEMORY_LIMIT};
    CLEANUP(call_tree_freep) struct call_tree *tree = call_tree_new(&options);
    if (call_tree_add(tree, profile, SIDE_SHOWN, NULL) < 0 || tree->nodes.count == 1)
        return;
    call_tree_finish(tree);
    AUTO_OUTLINE outline = outline_of(tree, OUTLINE_BY_CHANGE);
    print_states(tree, out);
    if (tree->has_waits)
        fputc('\n', out);
    print_table(&outline, 0, &(struct layout){.max_rows = count}, false, out);
    if (tree->is_level)
        print_largest_stacks(&outline, profile, out);
}

// In a comparison a caller's total may stay the same while its callees trade places, so a row is
// shown if any at or below it is large enough.
static bool *choose_tree_rows(const struct outline *outline, int64_t smallest)
{
    bool *shown = xcalloc(outline->rows.count, sizeof(*shown));
    size_t next_large = outline->rows.count;
    for (size_t i = outline->rows.count; i-- > 0;) {
        if (llabs(amount_change(outline->rows.items[i].total)) >= smallest)
            next_large = i;
        shown[i] = next_large < outline->rows.items[i].end;
    }
    return shown;
}

void write_tree(const struct call_tree *tree, const struct layout *layout, FILE *out)
{
    AUTO_OUTLINE outline = outline_of(tree, OUTLINE_BY_CHANGE);
    print_heading(&outline, out);
    fprintf(out, "\n%9s %8s  %9s %8s  %s\n", "TOTAL", "TOTAL%", "SELF", "SELF%", "FUNCTION");
    int64_t whole = llabs(word_whole(tree, outline.rows.items[0].total));
    AUTO_FREE bool *shown =
        choose_tree_rows(&outline, layout->max_rows ? MAX(whole / TREE_SMALLEST_PART, 1) : 1);
    for (size_t i = 1; i < outline.rows.count; i++) {
        const struct outline_row *row = &outline.rows.items[i];
        if (!shown[i])
            continue;
        print_amount(&outline, row->total, out);
        print_amount(&outline, row->self, out);
        fprintf(out, "%*s", (int)MIN(row->depth - 1, TREE_MAX_INDENT), "");
        if (row->depth - 1 > TREE_MAX_INDENT)
            fprintf(out, "(%u) ", row->depth);
        print_line(call_tree_string(tree, row->name), out);
    }
}

static void append_folded_name(struct buffer *path, const char *name)
{
    AUTO_FREE char *printable = text_printable(name);
    for (const char *rest = printable; *rest;) {
        size_t length = strcspn(rest, ";");
        buffer_append(path, rest, length);
        rest += length;
        if (*rest) {
            buffer_puts(path, "\\x3b");
            rest++;
        }
    }
}

void write_folded(const struct call_tree *tree, UNUSED const struct layout *layout, FILE *out)
{
    AUTO_OUTLINE outline = outline_of(tree, OUTLINE_BY_NAME);
    AUTO_BUFFER path = {0};
    AUTO_VEC(size_t) lengths = {0}; // of the path, at each depth
    vec_reserve(&lengths, 1);
    VEC_FOREACH (row, &outline.rows) {
        lengths.count = row->depth;
        if (row->depth) {
            buffer_truncate(&path, lengths.items[row->depth - 1]);
            buffer_puts(&path, row->depth > 1 ? ";" : "");
            append_folded_name(&path, call_tree_string(tree, row->name));
        }
        vec_push(&lengths, path.size);
        if (!amount_weight(row->self))
            continue;
        fputs(row->depth ? path.data : "[no stack]", out);
        if (tree->has_base)
            fprintf(out, " %" PRId64, row->self.of[SIDE_BASE]);
        fprintf(out, " %" PRId64 "\n", row->self.of[SIDE_SHOWN]);
    }
}
