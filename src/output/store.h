// The directory of profiles, for the one daemon that holds its lock. Others use store_read.h.
// Every change is one link, rename or unlink, so `kill -9` at any moment leaves a valid store.
#pragma once

#include "base/error.h"
#include "output/store_entry.h"
#include "profile/profile.h"

struct store;

struct store_limits {
    uint64_t max_size, max_age, min_free;
};

// What made retention delete a profile before its time.
enum store_shortage {
    STORE_HAS_ROOM,
    STORE_AT_MAX_SIZE,
    STORE_AT_MIN_FREE,
};

struct store_stats {
    // The present state.
    uint64_t files, bytes;
    uint64_t waiting_files, waiting_bytes;
    uint64_t oldest_waiting; // its start in real time, or 0
    // These only grow.
    uint64_t written, write_failures;
    uint64_t merged;          // files that were replaced by coarser ones
    uint64_t expired;         // files that retention deleted
    uint64_t expired_waiting; // those of them that were never uploaded
};

// Creates the directory, takes the lock (-EBUSY if another has it) and clears up after a crash.
struct store *store_open(const char *directory, struct error *error);
void store_free(struct store *store);
DEFINE_CLEANUP(struct store *, store_free)

// ---- For the owner's thread ----

// Writes and syncs one interval's profile.
int store_add(struct store *store, enum store_kind kind, const struct profile *profile,
              bool wait_for_upload, struct error *error);
// Deletes the oldest files until the limits hold. `now` is real time. Only age takes the newest
// profile of a kind, so that uploads go on when others have filled the disk.
enum store_shortage store_prune(struct store *store, struct store_limits limits, uint64_t now);
typedef bool store_interrupted(void *context);
// Writes one merged file, if any is due, and deletes its parts: 1 if there may be more to do, else
// 0 or an error. Files that wait are left alone while `uploading`. Gives up, with 0, as soon as
// `interrupted` returns true; it may be NULL.
int store_compact(struct store *store, uint64_t now, bool uploading, store_interrupted *interrupted,
                  void *context, struct error *error);

// ---- For any thread ----

const char *store_directory(const struct store *store);
struct store_stats store_stats(struct store *store);
// Replaces `out` with the profiles that wait for upload, in the order of writing. It reads no
// disk. `first` is a serial number that tells them apart and does not depend on the clock.
void store_list_waiting(struct store *store, store_entries *out);
// Ends a profile's wait, durably, whether it was delivered or refused for good. It stays on disk
// like any other. A file that has gone is no error. Even after an error, this process does not
// list it as waiting again.
int store_settle(struct store *store, const struct store_entry *entry, struct error *error);
