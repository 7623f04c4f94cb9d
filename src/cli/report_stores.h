// Reads a range of one or several hosts' stores into a report, one profile at a time.
#pragma once

#include "output/store_read.h"
#include "report/report.h"

#define REPORT_MEMORY_CURE "the daemon keeps them with memory = true"

// Leaves out each directory that leads to the same store as an earlier one.
void report_stores_drop_repeats(string_list *directories);
// `base` is NULL if nothing is compared. Without an `until`, it ends where the shown range starts.
int report_stores_read(const string_list *directories, struct store_query shown,
                       const struct store_query *base, struct report *report, struct error *error);
bool report_store_has_memory(const char *directory);
