// The executable mappings of a process. A child shares its parent's until either changes them.
// NULL is an empty address space.
#pragma once

#include "process/backing.h"

// Notes that a consumer keeps on a long-lived thing. They hold while `epoch` is its current one.
struct memo {
    uint32_t epoch, value;
};

struct mapping {
    uint64_t start, end, offset;
    uint64_t mapped_at; // monotonic; when it was read, if it came from /proc
    uint64_t began_at;  // the same, but it stays when the mapping only grows
    struct backing *backing;
    struct object *object; // NULL until the file has been found
    uint64_t retry_at;     // after a failure to open it
    struct memo memo;
};

struct address_space;

struct address_space *address_space_share(struct address_space *space);
void address_space_unref(struct address_space *space);
// One holder's share of it.
size_t address_space_memory(const struct address_space *space);
// What a change costs while it is shared, in bytes.
size_t address_space_size(const struct address_space *space);
// When a file was last mapped, which tells whether another has been since.
uint64_t address_space_files_changed_at(const struct address_space *space);

// Puts a mapping in place of whatever it overlaps, and takes a reference to the backing. Pointers
// to mappings hold until the next call of this.
void address_space_map(struct address_space **space, const struct maps_entry *entry,
                       struct backing *backing, uint64_t time);
struct mapping *address_space_find(const struct address_space *space, uint64_t address);
// Whether some of the range is a mapping of another file than `backing`.
bool address_space_has_other_file(const struct address_space *space, uint64_t start, uint64_t end,
                                  const struct backing *backing);
// All of them, from the highest down.
struct mapping *address_space_mappings(const struct address_space *space, size_t *count);

void mapping_set_object(struct mapping *mapping, struct object *object);

static inline uint64_t mapping_offset_of(const struct mapping *mapping, uint64_t address)
{
    return address - mapping->start + mapping->offset;
}

// When a heap makes more of its pages executable, the kernel reports all of them as mapped.
static inline bool mapping_grows_into(const struct mapping *mapping, const struct maps_entry *entry)
{
    const struct backing *backing = mapping->backing;
    return entry->start == mapping->start && entry->end > mapping->end &&
           entry->device == backing->device && entry->inode == backing->inode &&
           (backing->kind != BACKING_FILE || entry->offset == mapping->offset);
}

// Whether it holds JIT code: anonymous memory, or a file that is not ELF, such as a memfd.
static inline bool mapping_is_generated(const struct mapping *mapping)
{
    const struct object *object = mapping->object;
    return mapping->backing->kind == BACKING_ANONYMOUS ||
           (object && object->has_facts && !object->facts.machine);
}
