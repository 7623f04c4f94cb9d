// Keeps the table of processes true: applies the sideband's changes, and reads from /proc what the
// sideband cannot tell. It belongs to one thread.
#pragma once

#include "process/process.h"
#include "sample/sampler.h"

// The owner fills the first fields.
struct tracker {
    struct process_table *processes;
    struct errand_runner *errands;
    struct sampler *sampler;
    enum maps_source source;

    bool said_denial;
};

void tracker_apply(struct tracker *tracker, const struct change *change);
// The process that a sample was taken in, with its mappings of that moment as far as they can be
// known.
struct process *tracker_process_of(struct tracker *tracker, const struct sample_record *record);
// Reads the mappings again, unless that was done lately, for code that moved by mremap and so
// without a record. Returns whether it did.
bool tracker_reread(struct tracker *tracker, struct process *process, uint64_t time);
