// Reads a store without its lock, while a daemon may be writing, uploading and merging. Every
// interval counts once, even if a merge was killed halfway. Any thread may call these.
#pragma once

#include "base/error.h"
#include "output/store_entry.h"
#include "profile/profile.h"

// Which files tell of a range. What is held is a level, so one file has it all.
enum store_choice {
    STORE_ALL_FILES,
    STORE_LEVEL_AT_END,   // the last
    STORE_LEVEL_AT_START, // the one before them; after a gap their first, unless that is the last
};

// Selects the files that overlap [since, until), in nanoseconds of real time. `store_read` cuts
// those that have moments to the range. Any other is taken whole, so the range is in effect rounded
// out to its step; if it only grazes the range it is left out, unless there is no other.
struct store_query {
    enum profile_kind kind;
    uint64_t since;
    uint64_t until;           // 0 for the present; without `since` either, for no end
    bool skips_grazing;       // even if there is no other file
    bool cuts_nothing;        // as if no file had moments
    uint64_t serial;          // if set, only the file that holds this interval
    enum store_choice choice; // for `store_read`; the next best stands in for a damaged file
};

// Fills an empty vector, oldest first. -ENOENT if the directory holds no store. A listed file may
// be moved or merged at any moment, so use `store_read` to get at the contents.
int store_list(const char *directory, struct store_query query, store_entries *out,
               struct error *error);

// Borrows the profile. A negative result ends the reading.
typedef int store_visitor(const struct profile *profile, const struct store_entry *entry,
                          void *context, struct error *error);

// Decodes the selected files one at a time, oldest first, and returns how many were visited. A
// damaged or unreadable file is skipped with a message.
int store_read(const char *directory, struct store_query query, store_visitor *visit, void *context,
               struct error *error);

// Appends every profile, covered ones too.
int store_scan(const char *directory, store_entries *out, struct error *error);
// Appends every file in one folder that has a profile's name. Gives 0 or a negative errno.
int store_scan_place(const char *directory, enum store_place place, store_entries *out);
