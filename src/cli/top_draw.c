// Lays a top_view out as lines.
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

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

static void put_summary(struct screen *screen, const struct top_view *view)
{
    if (!view->tree) {
        put_line(screen, BOLD, "profd top: sampling...");
        return;
    }
    uint64_t lost = view->tree->sides[SIDE_SHOWN].lost;
    AUTO_FREE char *losses = lost ? xasprintf(", %" PRIu64 " samples lost", lost) : xstrdup("");
    put_line(screen, BOLD, "profd top: %.2f CPUs in %zu process%s over the last %s%s%s",
             percent(view->total, view->duration) / 100, view->processes.count,
             view->processes.count == 1 ? "" : "es", format_rough_duration(view->duration).text,
             losses, view->is_paused ? " (paused)" : "");
}

static void put_processes(struct screen *screen, const struct top_view *view, size_t rows)
{
    put_line(screen, HEADING, "%7s %8s  %-20s %s", "CPU%", "PID", "PROCESS", "SERVICE");
    size_t first = first_visible(view, PANE_PROCESSES, rows);
    for (size_t i = first; i < first + rows; i++) {
        if (i < view->processes.count) {
            const struct top_process *process = &view->processes.items[i];
            AUTO_FREE char *comm = text_printable(process->comm);
            put_line(screen, row_style(view, PANE_PROCESSES, i), "%7.1f %8" PRId64 "%c %-20s %s",
                     percent(process->time, view->duration), process->pid,
                     view->pid && view->pid == process->pid ? '*' : ' ', comm, process->service);
        } else if (screen->is_live) {
            put_line(screen, PLAIN, "%s", "");
        }
    }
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
    put_line(screen, HEADING, "%7s %8s  %-20s %s",
             view->order == FUNCTIONS_BY_SELF ? "vSELF%" : "SELF%",
             view->order == FUNCTIONS_BY_TOTAL ? "vTOTAL%" : "TOTAL%", "FILE", what.data);
}

static void put_functions(struct screen *screen, const struct top_view *view, size_t rows)
{
    put_function_heading(screen, view);
    size_t first = first_visible(view, PANE_FUNCTIONS, rows);
    for (size_t i = first; i < first + rows; i++) {
        if (i < view->functions.count) {
            const struct function_row *row = &view->functions.items[i];
            const char *module = text_basename(call_tree_string(view->tree, row->site.module));
            put_line(screen, row_style(view, PANE_FUNCTIONS, i), "%7.1f %8.1f  %-20.20s %s",
                     percent(row->self.of[SIDE_SHOWN], view->shown_total),
                     percent(row->total.of[SIDE_SHOWN], view->shown_total),
                     text_after(module, "[kernel") ? "[kernel]" : module, row->name);
        } else if (screen->is_live) {
            put_line(screen, DIM, "%s", i || !view->tree ? "" : "        (none)");
        }
    }
}

void top_view_draw(const struct top_view *view, struct screen_size size, bool is_live,
                   struct buffer *out)
{
    // The summary, two headings, the gap above each, and the keys.
    const unsigned fixed_rows = 6;
    unsigned room = MAX(size.rows, fixed_rows + 2) - fixed_rows, process_rows = MAX(room / 4, 1);
    struct screen screen = {out, size, is_live, 0};
    put_summary(&screen, view);
    put_line(&screen, PLAIN, "%s", "");
    put_processes(&screen, view, process_rows);
    put_line(&screen, PLAIN, "%s", "");
    put_functions(&screen, view, room - process_rows);
    put_line(&screen, DIM, "%s",
             !is_live ? ""
             : view->pane == PANE_PROCESSES
                 ? "Enter this process alone  Esc all  Tab functions  Space pause  q quit"
                 : "Enter callers  Esc back  Tab processes  s/t/n sort  Space pause  q quit");
}
