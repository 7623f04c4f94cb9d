// The questions that the daemon's page asks of the store. Each is answered by a process of its
// own, `profd query`, so that it shares no lock with sampling and its memory has a hard bound.
#pragma once

#include "base/options.h"
#include "output/store_entry.h"

// The settings of PAGE_QUERY_OPTIONS. Times are milliseconds since the epoch, and 0 when not given.
struct page_query {
    char *kind; // NULL for CPU time
    uint64_t since, until, base_since, base_until;
    uint64_t last; // a timeline of this many milliseconds, up to the newest profile
    char *service;
    char *by;
};

// Both the parameters of the routes and the flags of the process.
extern const struct option_spec PAGE_QUERY_OPTIONS[];

// For the process: lowers its priority and limits its memory.
void page_query_confine(void);
// Writes the answer to a question: "timeline", "graph" or "pprof". After an error nothing has been
// written; -ENOENT means that the range holds no profile.
int page_query_answer(const char *question, const char *directory, const char *host,
                      const struct page_query *query, FILE *out, struct error *error);
