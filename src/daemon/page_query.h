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
    char *type;      // NULL for the kind's main one
    uint64_t growth; // 1 to compare what is held at the range's end with its start
    uint64_t raw;    // 1 for waits with their idle time and all frames
    uint64_t id;     // of one stored profile, as the timeline gives it for an OOM kill
};

// Both the parameters of the routes and the flags of the process.
extern const struct option_spec PAGE_QUERY_OPTIONS[];

// What no single parameter shows.
int page_query_check(const struct page_query *query, struct error *error);
// For the process: lowers its priority and limits its memory.
void page_query_confine(void);
// Writes the answer to a question: "timeline", "graph" or "pprof". After an error nothing has been
// written; -ENOENT means that the range holds no profile.
int page_query_answer(const char *question, const char *directory, const char *host,
                      const struct page_query *query, FILE *out, struct error *error);
