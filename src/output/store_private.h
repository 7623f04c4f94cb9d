// What the store's files share. The caller of each function here holds `changing`.
#pragma once

#include "base/thread.h"
#include "base/u64map.h"
#include "output/store.h"
#include "profile/merge.h"
#include "profile/peaks.h"

struct unwritten_file {
    struct store_entry entry;
    struct buffer bytes;
};

struct store {
    char *directory;
    _Atomic unsigned references;

    // Held for each change, so that the lists and the disk agree. It comes before `mutex`.
    pthread_mutex_t changing;
    int lock;
    uint64_t next_serial;
    uint64_t last_scan;            // monotonic
    uint64_t refused_changed;      // the time of their folder when they were listed
    uint64_t size_before_shortage; // UINT64_MAX while the disk has min-free
    uint64_t max_size;             // at the last pruning
    uint64_t tolerated;            // over that, while folding catches up with a lower limit
    struct u64map unmergeable;     // a set of `first` serial numbers
    struct u64map folded_to;       // from such a number to the size that its file was to have

    // These change under both mutexes, and can be read under either. This one never spans a sync.
    pthread_mutex_t mutex;
    store_entries entries, refused;       // in the order of writing
    VEC(struct unwritten_file) unwritten; // the same; its profiles are newer than all in `entries`
    struct u64map unmovable; // the serial numbers that are settled, but still in waiting/
    struct store_stats stats;
};

// ---- store.c ----

// Makes the folders, takes the lock and lists the files, as far as that is due.
int store_prepare(struct store *store, struct error *error);
// Writes and syncs the file, and adds it to its list, in place of any that has the same name.
int store_write(struct store *store, const struct store_entry *entry, const struct buffer *bytes,
                struct error *error);
// The file of the same name, in any folder of its list, or NULL.
struct store_entry *store_find_namesake(struct store *store, const struct store_entry *entry);
// Deletes the file, and leaves its list to the caller, who holds `mutex` too.
int store_unlink(struct store *store, const struct store_entry *entry);
// Deletes the files that a merged one covers.
void store_drop_covered(struct store *store);
void store_sync_place(const struct store *store, enum store_place place);

static inline bool store_is_profile(const struct store_entry *entry)
{
    return entry->place == STORE_SETTLED || entry->place == STORE_WAITING;
}

static inline store_entries *store_list_for(struct store *store, const struct store_entry *entry)
{
    return store_is_profile(entry) ? &store->entries : &store->refused;
}

static inline bool store_waits(const struct store *store, const struct store_entry *entry)
{
    return entry->place == STORE_WAITING && !u64map_get(&store->unmovable, entry->first);
}

// ---- store_unwritten.c ----

// Copies the bytes, in place of any that wait for the same name.
void store_queue(struct store *store, struct store_entry entry, const struct buffer *bytes);
// Writes what is queued. The error is that of the oldest profile which is still only in memory.
int store_flush(struct store *store, struct error *error);
struct unwritten_file *store_find_unwritten(struct store *store, uint64_t serial,
                                            enum store_place place);
// The time that the CPU profiles in memory cover.
uint64_t store_unwritten_time(const struct store *store);
// What old profiles should free now, so that a disk which stays full still gets the new ones.
uint64_t store_room_wanted(const struct store *store, uint64_t free);
// Accepts NULL.
void store_drop_unwritten(struct store *store, struct unwritten_file *file);

// ---- store_backlog.c ----

// Appends a file, from memory or from the disk. Gives a negative errno.
int store_load(struct store *store, struct store_entry entry, struct buffer *out);
// Moves the profiles out of waiting/ that could not be moved when they were settled.
void store_retry_settling(struct store *store);

// ---- store_compaction.c ----

// A merge that would need more memory is written in several parts.
#define STORE_MAX_MERGE_MEMORY (12 * MIB)
// About how much larger a profile is in memory than on disk.
#define STORE_DECODED_SIZE_FACTOR 12
// A larger one leaves no room for another of its size.
#define STORE_MAX_MERGED_FILE (STORE_MAX_MERGE_MEMORY / 2 / STORE_DECODED_SIZE_FACTOR)

bool store_may_replace(const struct store *store, const struct store_entry *entry, bool uploading);
// Call this one without `changing`. A file for which it fails may not be replaced from then on.
bool store_merge_part(struct store *store, struct merger *merger, struct peaks *peaks,
                      const struct store_entry *part);
// Writes one file of this step that covers the parts, and deletes them.
int store_replace(struct store *store, const store_entries *parts, uint64_t step,
                  const struct buffer *bytes, struct error *error);

// ---- store_folding.c ----

// Folding keeps this part of the capacity free, so that it makes room before retention has to.
#define STORE_HEADROOM_PART 10

// About how much disk space folding could still free.
uint64_t store_foldable_size(const struct store *store, struct store_limits limits, uint64_t now,
                             bool uploading);

// ---- store_retention.c ----

// When room is short, the kinds of memory get this part of it, and more only if the others leave
// it.
#define STORE_MEMORY_PART 4
#define STORE_MEMORY_KINDS (KIND_BIT(KIND_MEMORY) | KIND_BIT(KIND_HEAP) | KIND_BIT(KIND_OOM))

uint64_t store_size_of_kinds(const struct store *store, kind_set kinds);
// The disk space that max-size limits.
uint64_t store_size(const struct store *store);
// The size past which retention deletes, for max-size or for a min-free that it can restore.
uint64_t store_capacity(const struct store *store, struct store_limits limits);

// A profile is as old as both the clock and the time recorded since then say. So no jump of the
// clock makes it older, and neither does a time in which no daemon ran.
struct store_ages {
    uint64_t now, recorded_since;
    const struct store_entry *next, *end;
};
struct store_ages store_ages_of(const struct store *store, uint64_t now);
// Ask in the order of writing, and before the list changes.
uint64_t store_age(struct store_ages *ages, const struct store_entry *entry);
