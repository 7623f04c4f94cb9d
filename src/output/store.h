// The directory of profiles, for the one daemon that holds its lock. Others use store_read.h.
// Every change is one link, rename or unlink, so `kill -9` at any moment leaves a valid store.
// What cannot be written waits in memory, within a bound, and can be uploaded from there.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "output/store_entry.h"
#include "profile/profile.h"

struct store;

struct store_limits {
    uint64_t max_size, max_age, min_free;
};

// What retention met with.
enum store_shortage {
    STORE_HAS_ROOM,
    STORE_AT_MAX_SIZE,    // and deleted a profile before its time
    STORE_AT_MIN_FREE,    // the same
    STORE_UNDER_MIN_FREE, // but deleting profiles would not mend that
};

struct store_stats {
    // The present state.
    uint64_t files, bytes;
    kind_set kinds; // of those files
    uint64_t waiting_files, waiting_bytes;
    uint64_t oldest_waiting;  // its start in real time, or 0
    uint64_t newest_end;      // of the profile that was written last, in real time; or 0
    uint64_t refused_files;   // copies of what the backend did not take
    uint64_t unwritten_files; // profiles that are only in memory
    // These only grow.
    uint64_t written, write_failures;
    uint64_t lost;            // profiles that left memory without having been written
    uint64_t merged;          // files that were replaced by coarser ones
    uint64_t folded;          // files that were written with less detail than their parts had
    uint64_t expired;         // files that retention deleted
    uint64_t expired_waiting; // profiles that were deleted or lost before their upload
};

// Creates the directory, takes the lock (-EBUSY if another has it) and clears up after a crash.
// -EPERM if another user could get at the profiles.
struct store *store_open(const char *directory, struct error *error);
// The store stays open until each reference has been freed. Any thread may take and free one.
struct store *store_ref(struct store *store);
void store_free(struct store *store);
DEFINE_CLEANUP(struct store *, store_free)

// ---- For the owner's thread ----

// Writes and syncs one interval's profile, after any that are still in memory. After an error it
// waits in memory too.
int store_add(struct store *store, enum profile_kind kind, const struct profile *profile,
              bool wait_for_upload, struct error *error);
// Deletes files until the limits hold: the oldest first, and while `uploading` those that wait
// last. `now` is real time. What is over a new `max_size` stays as far as `store_fold` can mend
// that.
enum store_shortage store_prune(struct store *store, struct store_limits limits, uint64_t now,
                                bool uploading);
typedef bool store_interrupted(void *context);
// Writes one merged file, if any is due, and deletes its parts: 1 if there may be more to do, else
// 0 or an error. Files that wait are left alone while `uploading`. Gives up, with 0, as soon as
// `interrupted` returns true; it may be NULL.
int store_compact(struct store *store, uint64_t now, bool uploading, store_interrupted *interrupted,
                  void *context, struct error *error);
// The same for a store that nears `max_size` or `min_free`: replaces its oldest large files by one
// with less detail, so that retention need not delete any.
int store_fold(struct store *store, struct store_limits limits, uint64_t now, bool uploading,
               store_interrupted *interrupted, void *context, struct error *error);

// ---- For any thread; these never wait for a write ----

const char *store_directory(const struct store *store);
// Whether the path leads to this store's directory.
bool store_is_at(const struct store *store, const char *directory);
struct store_stats store_stats(struct store *store);
// Replaces `out` with the profiles that wait for upload, in the order of writing. `first` is a
// serial number that tells them apart and does not depend on the clock.
void store_list_waiting(struct store *store, store_entries *out);

// ---- For the uploader's thread ----

// Appends what the backend lacks of a waiting profile, as a pprof file. Gives a negative errno.
int store_load_unsent(struct store *store, const struct store_entry *entry, struct buffer *out);
// From now on, also after a restart, the backend lacks only this.
void store_keep_unsent(struct store *store, const struct store_entry *entry,
                       const struct buffer *rest);
// Ends a profile's wait, durably. It stays on disk like any other, and `refused`, unless NULL, is
// kept for a person to send. A file that has gone is no error. Even after an error, this process
// does not list it as waiting again.
int store_settle(struct store *store, const struct store_entry *entry, const struct buffer *refused,
                 struct error *error);
// Moves over one file of a store that is being given up: one that waits, was refused or could not
// be written. 1 if there may be more, 0 if there was none, or an error, after which it is where it
// was.
int store_take_over(struct store *store, struct store *former, struct error *error);
