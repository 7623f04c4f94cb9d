// Lays a top_view out as lines.
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/top_view.h"

#define PLAIN ""
#define BOLD "\033[1m"
#define DIM "\033[2m"
#define REVERSE "\033[7m"
#define HEADING "\033[1;4m"

struct screen {
    struct buffer *out;
    struct screen_size size;
    bool is_live;
    unsigned row;
};

static void put_line(struct screen *screen, const char *style, const char *format, ...)
    PRINTF_LIKE(3, 4);
static void put_line(struct screen *screen, const char *style, const char *format, ...)
{
    if (screen->row++ >= screen->size.rows)
        return;
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    AUTO_FREE char *text = text_printable(line);
    if (!screen->is_live) {
        buffer_printf(screen->out, "%s\n", text);
        return;
    }
    size_t size = strlen(text), length = 0;
    unsigned width = 0;
    for (; length < size && width < screen->size.columns; width++)
        length += utf8_length(text + length, size - length);
    buffer_printf(screen->out, "\033[%u;1H%s%.*s%*s\033[m", screen->row, style, (int)length, text,
                  (int)(screen->size.columns - width), "");
}

static double percent(int64_t part, int64_t whole)
{
    return whole > 0 ? 100 * (double)part / (double)whole : 0;
}

static size_t first_visible(const struct top_view *view, enum top_pane pane, size_t rows)
{
    return view->cursors[pane] < rows ? 0 : view->cursors[pane] + 1 - rows;
}

static const char *row_style(const struct top_view *view, enum top_pane pane, size_t row)
{
    return view->pane == pane && view->cursors[pane] == row ? REVERSE : PLAIN;
}

static struct short_text size_text(int64_t bytes)
{
    return format_rough_size(MAX(bytes, 0));
}

static struct short_text growth_text(struct amount held)
{
    int64_t change = amount_change(held);
    struct short_text text = {"0"};
    if (change)
        snprintf(text.text, sizeof(text.text), "%c%.20s", change > 0 ? '+' : '-',
                 format_rough_size(llabs(change)).text);
    return text;
}

static double per_second(const struct top_view *view, int64_t sum)
{
    return view->sampled_duration > 0 ? (double)sum * SECOND / (double)view->sampled_duration : 0;
}

static bool counts_events(const struct top_view *view)
{
    return view->kind == &KINDS[KIND_EVENT];
}

static void word_total(const struct top_view *view, struct buffer *out)
{
    if (view->kind->has_levels)
        buffer_printf(out, "%s held", size_text(view->held.of[SIDE_SHOWN]).text);
    else if (counts_events(view))
        buffer_printf(out, "%.0f %s a second", per_second(view, view->total),
                      view->tree->event ?: "events");
    else
        buffer_printf(out, "%.2f CPUs", percent(view->total, view->duration) / 100);
    size_t count = 0;
    VEC_FOREACH (process, &view->processes)
        count += !view->kind->has_levels || process->held.of[SIDE_SHOWN];
    buffer_printf(out, " in %zu process%s", count, count == 1 ? "" : "es");
    if (view->kind->has_levels)
        buffer_printf(out, ", growth %s", growth_text(view->held).text);
}

static void put_summary(struct screen *screen, const struct top_view *view)
{
    if (!view->tree) {
        put_line(screen, BOLD, "profd top: sampling...");
        return;
    }
    AUTO_BUFFER text = {0};
    word_total(view, &text);
    buffer_printf(&text, " over the last %s", format_rough_duration(view->duration).text);
    if (view->lost)
        buffer_printf(&text, ", %" PRIu64 " samples lost", view->lost);
    put_line(screen, BOLD, "profd top: %s%s", text.data, view->is_paused ? " (paused)" : "");
}

static struct short_text process_headings(const struct top_view *view)
{
    struct short_text text = {"   CPU%"};
    if (view->kind->has_levels)
        snprintf(text.text, sizeof(text.text), "%7s %8s %8s",
                 view->sorts_by_growth ? "HELD" : "vHELD",
                 view->sorts_by_growth ? "vGROWTH" : "GROWTH", "ALLOC/s");
    else if (counts_events(view))
        snprintf(text.text, sizeof(text.text), "%12s", "EVENTS/s");
    return text;
}

static struct short_text process_figures(const struct top_view *view,
                                         const struct top_process *process)
{
    struct short_text text;
    if (view->kind->has_levels)
        snprintf(text.text, sizeof(text.text), "%7.7s %8.8s %8.8s",
                 size_text(process->held.of[SIDE_SHOWN]).text, growth_text(process->held).text,
                 size_text((int64_t)per_second(view, process->sum)).text);
    else if (counts_events(view))
        snprintf(text.text, sizeof(text.text), "%12.1f", per_second(view, process->sum));
    else
        snprintf(text.text, sizeof(text.text), "%7.1f", percent(process->sum, view->duration));
    return text;
}

static void put_processes(struct screen *screen, const struct top_view *view, size_t rows)
{
    put_line(screen, HEADING, "%s %8s  %-20s %s", process_headings(view).text, "PID", "PROCESS",
             "SERVICE");
    size_t first = first_visible(view, PANE_PROCESSES, rows);
    for (size_t i = first; i < first + rows; i++) {
        if (i < view->processes.count) {
            const struct top_process *process = &view->processes.items[i];
            AUTO_FREE char *comm = text_printable(process->comm);
            put_line(screen, row_style(view, PANE_PROCESSES, i), "%s %8" PRId64 "%c %-20s %s",
                     process_figures(view, process).text, process->pid,
                     view->pid && view->pid == process->pid ? '*' : ' ', comm, process->service);
        } else if (screen->is_live) {
            put_line(screen, PLAIN, "%s", "");
        }
    }
}

// What stands above the self or the total figures.
static struct short_text function_headings(const struct top_view *view, enum function_order which)
{
    const char *name = which == FUNCTIONS_BY_SELF ? "SELF" : "TOTAL";
    bool is_order = view->order == which;
    char first[16];
    snprintf(first, sizeof(first), "%s%s%s", is_order && !view->sorts_by_growth ? "v" : "", name,
             view->kind->has_levels ? "" : "%");
    struct short_text text;
    if (view->kind->has_levels)
        snprintf(text.text, sizeof(text.text), "%7s %8s", first,
                 is_order && view->sorts_by_growth ? "vGROWTH" : "GROWTH");
    else
        snprintf(text.text, sizeof(text.text), "%s", first);
    return text;
}

static struct short_text function_figures(const struct top_view *view, struct amount amount)
{
    struct short_text text;
    if (view->kind->has_levels)
        snprintf(text.text, sizeof(text.text), "%7.7s %8.8s", size_text(amount.of[SIDE_SHOWN]).text,
                 growth_text(amount).text);
    else
        snprintf(text.text, sizeof(text.text), "%.1f",
                 percent(amount.of[SIDE_SHOWN], view->shown_total));
    return text;
}

static void put_function_heading(struct screen *screen, const struct top_view *view)
{
    AUTO_BUFFER what = {0};
    buffer_puts(&what, view->callees.count ? "CALLERS" : "FUNCTION");
    buffer_puts(&what, view->order == FUNCTIONS_BY_NAME ? "^" : "");
    if (view->pid)
        buffer_printf(&what, " in %" PRId64, view->pid);
    if (view->callees.count)
        buffer_printf(&what, " of %s", view->callees.items[view->callees.count - 1].title);
    put_line(screen, HEADING, "%7s %8s  %-20s %s", function_headings(view, FUNCTIONS_BY_SELF).text,
             function_headings(view, FUNCTIONS_BY_TOTAL).text, "FILE", what.data);
}

static void put_functions(struct screen *screen, const struct top_view *view, size_t rows)
{
    put_function_heading(screen, view);
    size_t first = first_visible(view, PANE_FUNCTIONS, rows);
    for (size_t i = first; i < first + rows; i++) {
        if (i < view->functions.count) {
            const struct function_row *row = &view->functions.items[i];
            const char *module = text_basename(call_tree_string(view->tree, row->site.module));
            put_line(screen, row_style(view, PANE_FUNCTIONS, i), "%7s %8s  %-20.20s %s",
                     function_figures(view, row->self).text,
                     function_figures(view, row->total).text,
                     text_after(module, "[kernel") ? "[kernel]" : module, row->name);
        } else if (screen->is_live) {
            put_line(screen, DIM, "%s", i || !view->tree ? "" : "        (none)");
        }
    }
}

static void put_keys(struct screen *screen, const struct top_view *view)
{
    const char *growth = view->kind->has_levels ? "g growth  " : "";
    if (!screen->is_live)
        put_line(screen, DIM, "%s", "");
    else if (view->pane == PANE_PROCESSES)
        put_line(screen, DIM,
                 "Enter this process alone  Esc all  Tab functions  %sSpace pause  q quit", growth);
    else
        put_line(screen, DIM,
                 "Enter callers  Esc back  Tab processes  s/t/n%s sort  Space pause  q quit",
                 *growth ? "/g" : "");
}

void top_view_draw(const struct top_view *view, struct screen_size size, bool is_live,
                   struct buffer *out)
{
    // The summary, any caveat, two headings, the gap above each, and the keys.
    const unsigned fixed_rows = 6 + !!view->kind->caveat;
    unsigned room = MAX(size.rows, fixed_rows + 2) - fixed_rows, process_rows = MAX(room / 4, 1);
    struct screen screen = {out, size, is_live, 0};
    put_summary(&screen, view);
    if (view->kind->caveat)
        put_line(&screen, PLAIN, "%s", view->kind->caveat);
    put_line(&screen, PLAIN, "%s", "");
    put_processes(&screen, view, process_rows);
    put_line(&screen, PLAIN, "%s", "");
    put_functions(&screen, view, room - process_rows);
    put_keys(&screen, view);
}
