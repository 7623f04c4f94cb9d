#include "daemon/cut_log.h"

#include "base/alloc.h"
#include "base/log.h"

// Five seconds of CPU time at the default frequency.
#define MIN_SAMPLES 100
// Users can make new file names without end. After ten lines, there is one an hour.
#define DEBT_PER_LINE HOUR
#define MAX_DEBT (9 * DEBT_PER_LINE)

static bool was_said(const struct cut_log *log, uint64_t key)
{
    for (size_t i = 0; i < MIN(log->said_count, ARRAY_SIZE(log->said)); i++) {
        if (log->said[i] == key)
            return true;
    }
    return false;
}

void cut_log_update(struct cut_log *log, struct cut_sites *sites, uint64_t now)
{
    cut_sites_sort(sites);
    for (size_t i = 0; i < sites->count && !debt_exceeds(&log->debt, MAX_DEBT, now); i++) {
        const struct cut_site *site = &sites->items[i];
        if (site->samples < MIN_SAMPLES || was_said(log, site->key))
            continue;
        log->said[log->said_count++ % ARRAY_SIZE(log->said)] = site->key;
        debt_add(&log->debt, DEBT_PER_LINE, now);
        AUTO_FREE char *line = cut_site_describe(site);
        log_message("of the %s samples so far, %s", KINDS[site->kind].name, line);
    }
}
