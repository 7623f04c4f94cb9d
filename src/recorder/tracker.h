// Keeps the table of processes true: applies the sideband's changes, and has /proc read for what
// the sideband cannot tell. It belongs to one thread.
#pragma once

#include "recorder/parking.h"
#include "sample/stream.h"
#include "worker/client/ledger.h"

// The owner fills the first fields.
struct tracker {
    struct process_table *processes;
    struct parking *parking; // its samples gain the mappings that are read
    struct errand_runner *errands;
    enum maps_source source;
    const struct sample_stream *stream;

    struct ledger searches; // for moved code, by cgroup
    bool said_denial;
};

// Frees what the owner did not put there.
void tracker_end(struct tracker *tracker);
void tracker_apply(struct tracker *tracker, const struct change *change);
// The process that a sample was taken in.
struct process *tracker_process_of(struct tracker *tracker, const struct sample_record *record);
// Has the mappings read for a sample at `time` that lacks some: the process ran before profd did,
// or moved code by mremap, of which there is no record. Returns a ticket, after which to ask again,
// or 0 if they were read lately.
uint64_t tracker_read(struct tracker *tracker, struct process *process, uint64_t time);
// The same for a sample at which the process's `moved_at` was as given. Returns 0 if the mappings
// have been read since.
uint64_t tracker_follow_move(struct tracker *tracker, struct process *process, uint64_t moved_at,
                             uint64_t time);
// When other memory last took the place of the mapping that an address had in a sample at `time`,
// or 0 if none has. If that cannot be told, it is the present.
uint64_t tracker_remapped_at(const struct tracker *tracker, const struct process *process,
                             const struct mapping *mapping, uint64_t address, uint64_t time);
