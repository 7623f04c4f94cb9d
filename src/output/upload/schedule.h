// Which waiting profile to send next, and when. It reads no clock, no disk and no network.
//
// Fresh profiles go first, so that the present is on screen while a backlog drains. The backlog
// goes oldest first, because backends stop taking a profile at some age. Each failure delays all
// uploads, and the profile that failed for longer, so one that never gets through blocks no other.
//
// One refusal does not tell a bad profile from a backend that refuses everything. So that profile
// is tried again once the backend has taken another, and only then given up.
#pragma once

#include "base/u64map.h"
#include "output/store_entry.h"
#include "output/uploader.h"

struct schedule {
    uint64_t longest_delay;
    unsigned failures; // in a row
    uint64_t not_before;
    uint64_t hold_until;    // of a server that asked for a pause
    uint64_t first_fresh;   // the serial from which profiles have not been tried
    uint64_t accepted;      // requests that the backend has taken
    unsigned give_ups_left; // until it takes another
    uint64_t next_probe;    // when to try a refused profile, on a host that has no other to send
    struct u64map setbacks; // by serial
};

struct schedule schedule_of(uint64_t interval);
void schedule_free(struct schedule *schedule);

// `waiting` is in the order of writing. Gives the entry to send now, or NULL and the time to ask
// again, which is UINT64_MAX if nothing waits. When `hurried`, only a server's wish delays it.
const struct store_entry *schedule_next(struct schedule *schedule, const store_entries *waiting,
                                        uint64_t now, bool hurried, uint64_t *ask_again);
bool schedule_was_tried(const struct schedule *schedule, uint64_t serial);
// Whether a refusal would now end the profile's wait.
bool schedule_is_last_try(const struct schedule *schedule, uint64_t serial);
// True if the profile's wait is over: it was delivered, or is to be given up.
bool schedule_note(struct schedule *schedule, uint64_t serial, const struct upload_attempt *attempt,
                   uint64_t now, uint64_t random);
