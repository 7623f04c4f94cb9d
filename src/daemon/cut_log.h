// Tells the journal where many stacks are cut, which the metrics cannot without endless labels.
#pragma once

#include "base/pacing.h"
#include "recorder/cuts.h"

// A zeroed one has said nothing.
struct cut_log {
    uint64_t said[4 * MAX_CUT_SITES]; // the keys of the latest
    size_t said_count;
    struct debt debt;
};

// Writes a line for each frequent cut that has had none. It sorts the sites.
void cut_log_update(struct cut_log *log, struct cut_sites *sites, uint64_t now);
