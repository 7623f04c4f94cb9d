// Which profiles `profd report` reads.
#pragma once

#include "base/options.h"
#include "output/store_read.h"
#include "report/report.h"

#define REPORT_DEFAULT_DIRECTORY "/var/lib/profd"

struct report_input {
    // As typed.
    string_list directories;
    char *since, *until, *base_since, *base_until;
    string_list base_files;
    uint64_t from, to; // of each file; `to` is 0 for its end
    bool off_cpu, memory, heap, oom;
    bool growth, lists;

    // Resolved.
    string_list files;
    struct store_query queries[SIDE_COUNT];
};

// Frees what was resolved.
void report_input_release(struct report_input *input);
DEFINE_CLEANUP(struct report_input *, report_input_release)
// Every error is one of usage.
int report_input_resolve(struct report_input *input, const struct arguments *arguments,
                         uint64_t now, struct error *error);
// For a store's sample type, or NULL for its main one: reads only what the report needs.
int report_input_choose_files(struct report_input *input, const char *type, bool needs_all_types,
                              struct error *error);
// A string to free.
char *report_input_title(const struct report_input *input);
int report_input_read(const struct report_input *input, struct report *report, struct error *error);
