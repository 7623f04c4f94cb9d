// What lies behind a mapping, as the kernel names it. Equal ones are shared, so that a library in
// a thousand processes is stored once. A table and its backings belong to one thread.
#pragma once

#include "base/u64map.h"
#include "object/object.h"
#include "process/maps.h"

enum backing_kind {
    BACKING_FILE,
    BACKING_VDSO,
    BACKING_ANONYMOUS, // JIT code
    BACKING_UPROBES,   // the kernel's trampolines
};

struct backing {
    enum backing_kind kind;
    dev_t device;
    uint64_t inode;
    // The version of the file that was last found here, so that the next process need not open it.
    struct object_identity latest;
    uint64_t confirmed_at; // when it was last seen to be current; 0 if there is none to share
    bool is_unshared;      // the last opening was of no use to other processes
    bool is_linked;        // so a path that ends in " (deleted)" really does

    struct u64map *table;
    uint64_t key;
    unsigned references;
    char path[];
};

enum backing_kind backing_kind_of(const struct maps_entry *entry);
// Anonymous memory, a memfd or a deleted file: where programs put the code that they write.
bool backing_is_nameless(const struct maps_entry *entry);

// A new reference to the backing of a mapping. A zeroed map is an empty table.
struct backing *backing_get(struct u64map *table, const struct maps_entry *entry);
struct backing *backing_ref(struct backing *backing);
// Accepts NULL.
void backing_unref(struct backing *backing);
size_t backing_memory(const struct backing *backing);
// The length of the path without the kernel's mark for a deleted file.
size_t backing_name_length(const struct backing *backing);
// The last part of that path, as much as fits.
void backing_file_name(const struct backing *backing, char *name, size_t size);
