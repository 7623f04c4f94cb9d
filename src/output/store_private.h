// What store.c shares with store_retention.c and store_compaction.c.
#pragma once

#include "base/thread.h"
#include "base/u64map.h"
#include "output/store.h"

struct store {
    char *directory;
    int lock;
    uint64_t next_serial;
    uint64_t last_scan;        // monotonic
    struct u64map unmergeable; // a set of `first` serial numbers

    // Held across a rename or an unlink, so that the list and the disk agree, but never a sync.
    pthread_mutex_t mutex;
    store_entries entries;   // in the order of writing
    struct u64map unmovable; // a set of serial numbers that are settled, but still in waiting/
    struct store_stats stats;
};

// Writes and syncs the file, and fills in its size.
int store_write(struct store *store, struct store_entry *entry, const struct profile *profile,
                struct error *error);
// Deletes the file. The caller holds the mutex.
int store_unlink(struct store *store, const struct store_entry *entry);
// Deletes the files that a merged one covers. The caller holds the mutex.
void store_drop_covered(struct store *store);
