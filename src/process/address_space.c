#include "process/address_space.h"

// Twice the default of vm.max_map_count. Since munmap goes unrecorded, a JIT could leave any
// number of stale mappings behind.
#define MAX_MAPPINGS (128 * 1024)

struct address_space {
    unsigned references;
    uint64_t files_changed_at;
    // From the highest down, as mmap hands out addresses, so that a new one moves few others.
    VEC(struct mapping) mappings;
};

static void hold(const struct mapping *mapping)
{
    backing_ref(mapping->backing);
    if (mapping->object)
        mapping->object->users++;
}

static void release(const struct mapping *mapping)
{
    backing_unref(mapping->backing);
    if (mapping->object)
        mapping->object->users--;
}

void mapping_set_object(struct mapping *mapping, struct object *object)
{
    if (mapping->object)
        mapping->object->users--;
    mapping->object = object;
    mapping->memo = (struct memo){0};
    object->users++;
}

struct address_space *address_space_share(struct address_space *space)
{
    if (space)
        space->references++;
    return space;
}

void address_space_unref(struct address_space *space)
{
    if (!space || --space->references > 0)
        return;
    VEC_FOREACH (mapping, &space->mappings)
        release(mapping);
    vec_free(&space->mappings);
    free(space);
}

size_t address_space_memory(const struct address_space *space)
{
    return space ? address_space_size(space) / space->references : 0;
}

size_t address_space_size(const struct address_space *space)
{
    return space ? space->mappings.capacity * sizeof(struct mapping) : 0;
}

uint64_t address_space_files_changed_at(const struct address_space *space)
{
    return space ? space->files_changed_at : 0;
}

static struct address_space *make_private(struct address_space *shared)
{
    if (shared && shared->references == 1 && shared->mappings.count < MAX_MAPPINGS)
        return shared;
    struct address_space *own = NEW(struct address_space);
    own->references = 1;
    own->files_changed_at = address_space_files_changed_at(shared);
    if (shared && shared->mappings.count < MAX_MAPPINGS) {
        // It is copied because a mapping is about to be added.
        vec_reserve(&own->mappings, shared->mappings.count + 1);
        vec_append(&own->mappings, shared->mappings.items, shared->mappings.count);
    }
    VEC_FOREACH (mapping, &own->mappings)
        hold(mapping);
    address_space_unref(shared);
    return own;
}

// The first mapping that starts at or below the address.
static size_t position_of(const struct address_space *space, uint64_t address)
{
    return COUNT_LEADING(i, space->mappings.count, space->mappings.items[i].start > address);
}

static struct mapping piece_of(struct mapping mapping, uint64_t start, uint64_t end)
{
    mapping.offset += start - mapping.start;
    mapping.start = start;
    mapping.end = end;
    mapping.memo = (struct memo){0};
    return mapping;
}

void address_space_map(struct address_space **space, const struct maps_entry *entry,
                       struct backing *backing, uint64_t time)
{
    if (entry->start >= entry->end)
        return;
    struct address_space *own = *space = make_private(*space);
    if (backing->kind == BACKING_FILE)
        own->files_changed_at = time;
    const struct mapping *old = own->mappings.items;
    size_t first = position_of(own, entry->end - 1), last = first;
    while (last < own->mappings.count && old[last].end > entry->start)
        last++;

    struct mapping pieces[3];
    size_t count = 0;
    if (last > first && old[first].end > entry->end)
        pieces[count++] = piece_of(old[first], entry->end, old[first].end);
    pieces[count++] = (struct mapping){
        .start = entry->start,
        .end = entry->end,
        .offset = backing->kind == BACKING_FILE ? entry->offset : 0,
        .mapped_at = time,
        .began_at = last == first + 1 && mapping_grows_into(&old[first], entry)
                        ? old[first].began_at
                        : time,
        .backing = backing,
    };
    if (last > first && old[last - 1].start < entry->start)
        pieces[count++] = piece_of(old[last - 1], old[last - 1].start, entry->start);

    for (size_t i = 0; i < count; i++)
        hold(&pieces[i]);
    for (size_t i = first; i < last; i++)
        release(&old[i]);
    vec_splice(&own->mappings, first, last - first, pieces, count);
}

struct mapping *address_space_find(const struct address_space *space, uint64_t address)
{
    size_t position = space ? position_of(space, address) : 0;
    if (!space || position == space->mappings.count)
        return NULL;
    struct mapping *mapping = &space->mappings.items[position];
    return address < mapping->end ? mapping : NULL;
}

bool address_space_has_other_file(const struct address_space *space, uint64_t start, uint64_t end,
                                  const struct backing *backing)
{
    size_t count;
    const struct mapping *mappings = address_space_mappings(space, &count);
    for (size_t i = space ? position_of(space, end - 1) : 0; i < count && mappings[i].end > start;
         i++) {
        if (mappings[i].backing->kind == BACKING_FILE && mappings[i].backing != backing)
            return true;
    }
    return false;
}

struct mapping *address_space_mappings(const struct address_space *space, size_t *count)
{
    *count = space ? space->mappings.count : 0;
    return space ? space->mappings.items : NULL;
}
