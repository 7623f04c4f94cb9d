#include "cli/probe_summary.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/units.h"
#include "site/listing.h"

#define MAX_SHOWN_SITES 40
#define BAR_WIDTH 40

struct row {
    const struct probe_site *site;
    struct site_totals totals;
};

static int compare_rows(const void *a, const void *b)
{
    const struct row *left = a, *right = b;
    if (left->totals.calls != right->totals.calls)
        return COMPARE(right->totals.calls, left->totals.calls);
    return COMPARE(left->site, right->site);
}

static void show_row(const struct row *row, bool is_timed)
{
    const struct site_totals *totals = &row->totals;
    AUTO_FREE char *title = site_title(row->site);
    AUTO_BUFFER line = {0};
    buffer_printf(&line, "%12llu", totals->calls);
    if (is_timed)
        buffer_printf(&line, " %9s",
                      totals->returns
                          ? format_rough_duration(totals->nanoseconds / totals->returns).text
                          : "-");
    buffer_printf(&line, "  %s", title);
    if (row->site->doubts) {
        buffer_puts(&line, ": ");
        site_append_accuracy(row->site, &line);
    }
    if (is_timed && row->site->has_tail_call)
        buffer_puts(&line, ", timed up to a tail call");
    if (is_timed && totals->calls > totals->returns)
        buffer_printf(&line, ", %llu did not return", totals->calls - totals->returns);
    fprintf(stderr, "%s\n", line.data);
}

static void show_sites(const struct probe_target *target, const struct probe_totals *totals)
{
    bool is_timed = target->spec.mode == PROBE_CALLS;
    AUTO_VEC(struct row) rows = {0};
    for (size_t i = 0; i < totals->sites.count; i++) {
        if (target->sites.list.items[i].kind != SITE_PART)
            vec_push(&rows, (struct row){&target->sites.list.items[i], totals->sites.items[i]});
    }
    vec_sort(&rows, compare_rows);
    fprintf(stderr, "%12s%s  site\n", "calls", is_timed ? "      mean" : "");
    uint64_t other_calls = 0;
    size_t other_doubts = 0;
    for (size_t i = 0; i < rows.count; i++) {
        if (i < MAX_SHOWN_SITES) {
            show_row(&rows.items[i], is_timed);
        } else {
            other_calls += rows.items[i].totals.calls;
            other_doubts += rows.items[i].site->doubts != 0;
        }
    }
    if (rows.count > MAX_SHOWN_SITES)
        fprintf(stderr, "%12" PRIu64 "%s  %zu more sites, %zu approximate\n", other_calls,
                is_timed ? "          " : "", rows.count - MAX_SHOWN_SITES, other_doubts);
    AUTO_BUFFER legend = {0};
    probe_sites_append_legend(&target->sites, &legend);
    fputs(legend.size ? legend.data : "", stderr);
}

static void show_histogram(const uint64_t counts[LATENCY_BUCKETS])
{
    size_t first = LATENCY_BUCKETS, last = 0;
    uint64_t most = 0;
    for (size_t i = 0; i < LATENCY_BUCKETS - 1; i++) {
        first = counts[i] ? MIN(first, i) : first;
        last = counts[i] ? i : last;
        most = MAX(most, counts[i]);
    }
    if (!most)
        return;
    fprintf(stderr, "\n%20s %12s\n", "latency", "calls");
    for (size_t i = first; i <= last; i++) {
        char bar[BAR_WIDTH + 1] = {0};
        memset(bar, '#', (counts[i] * BAR_WIDTH + most - 1) / most);
        fprintf(stderr, "%8s .. %8s %12" PRIu64 "%s%s\n", format_rough_duration(1ULL << i).text,
                format_rough_duration(2ULL << i).text, counts[i], *bar ? "  " : "", bar);
    }
}

void probe_show_summary(const struct probe_target *target, const char *name,
                        const struct probe_totals *totals, bool is_thinned, uint64_t duration)
{
    log_message("%" PRIu64 " calls of %s in %s%s", probe_totals_calls(totals), name,
                format_rough_duration(duration).text,
                is_thinned ? "; counts are exact by site, and estimated by stack" : "");
    fputc('\n', stderr);
    show_sites(target, totals);
    show_histogram(totals->latencies);
    fputc('\n', stderr);
}

void probe_add_comments(const struct probe_target *target, const struct source *source,
                        struct profile *profile)
{
    profile_add_comment(profile, "probe: %s:%s", target->spec.file ? target->path : "kernel",
                        target->spec.function);
    for (size_t i = 0; i < target->sites.list.count; i++) {
        if (target->sites.list.items[i].doubts)
            profile_add_comment(profile, "approximate: %s", probe_source_site_label(source, i));
    }
}
