// Profiles in, one at a time; one report out.
#pragma once

#include "report/formats.h"

enum report_format {
    REPORT_TOP,
    REPORT_TREE,
    REPORT_FOLDED,
    REPORT_HTML,
    REPORT_SVG,
    REPORT_FIREFOX,
    REPORT_SPEEDSCOPE,
    REPORT_PPROF,
};

#define REPORT_FORMAT_NAMES "top", "tree", "folded", "html", "svg", "firefox", "speedscope", "pprof"

// Borrowed for as long as the report lives.
struct report_options {
    enum report_format format;
    const char *type;      // NULL for the profile's own choice
    struct filter *filter; // may be NULL
    bool base_is_start;    // the base tells what was held when the shown side began
    bool needs_tids;       // a daemon's samples get the label `tid` from their moments
    bool is_raw;           // waits keep their idle time and all frames
    struct layout layout;
};

struct report;

struct report *report_new(const struct report_options *options);
void report_free(struct report *report);
DEFINE_CLEANUP(struct report *, report_free)

// A profile whose sample types do not fit is refused, with no effect.
int report_add(struct report *report, const struct profile *profile, enum side side,
               struct error *error);
// The same for a part of the profile, to which it may cut it: see profile_cut().
int report_add_slice(struct report *report, struct profile *profile, int64_t from, int64_t to,
                     enum side side, struct error *error);
// As merger_start_series(), for the profiles of one store on one side.
void report_start_series(struct report *report);
void report_end_series(struct report *report);
// Call it after the last profile, before the next two.
void report_end_input(struct report *report);
// Those of all profiles so far, filtered or not.
const struct intern *report_label_keys(const struct report *report);
// A message if there is nothing to show, else NULL.
const char *report_why_empty(const struct report *report);
// Call it once, after adding at least one profile.
int report_write(struct report *report, int fd, struct error *error);
