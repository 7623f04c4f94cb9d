#include "runtime/dotnet/ready_to_run.h"

#define SIGNATURE 0x525452
// There are about 25 kinds.
#define MAX_PARTS 64
enum {
    PART_FUNCTIONS = 102,
    PART_DEBUG_INFO = 105,
    PART_STUBS = 106,
    PART_COLD_FUNCTIONS = 120,
};

#define BUCKET_SLOTS 4
#define HAS_COLLISION (1ULL << 63)
// A lookup takes one or two.
#define MAX_BUCKETS_TRIED 32
#define MAX_BUCKETS (1U << 24)
#define MAX_FUNCLETS 128

#define ARRAY_BLOCK_SIZE 16

struct opening {
    uint64_t module;
    const struct code_section *section;
};

static uint64_t follow_to_info(struct clr *clr, void *context)
{
    const struct opening *opening = context;
    uint64_t own = clr_pointer(clr, opening->module, CLR_MODULE_COMPILED);
    uint64_t header = clr_pointer(clr, own, CLR_COMPILED_HEADER);
    if (header < opening->section->start || header >= opening->section->end ||
        remote_number(&clr->remote, header, sizeof(uint32_t)) != SIGNATURE)
        return 0;
    // Several assemblies may share an image.
    return clr_pointer(clr, own, CLR_COMPILED_COMPOSITE);
}

bool ready_to_run_open(struct clr *clr, uint64_t module, struct code_section *section)
{
    struct {
        uint32_t signature;
        uint16_t major, minor;
        uint32_t flags, count;
        struct {
            uint32_t kind, offset, size;
        } parts[MAX_PARTS];
    } header = {0};
    uint64_t info =
        clr_probe(clr, CLR_MODULE_COMPILED, follow_to_info, &(struct opening){module, section});
    remote_read_some(&clr->remote, clr_pointer(clr, info, CLR_COMPILED_HEADER), &header,
                     sizeof(header));
    section->image.info = info;
    section->image.version = header.major;
    uint32_t first_cold = UINT32_MAX;
    for (size_t i = 0; i < MIN(header.count, MAX_PARTS); i++) {
        struct extent part = {section->start + header.parts[i].offset, header.parts[i].size};
        if (header.parts[i].kind == PART_FUNCTIONS) {
            section->image.functions = part.start;
            section->image.count = part.size / clr->machine->entry_size;
        } else if (header.parts[i].kind == PART_DEBUG_INFO) {
            section->image.debug_info = part.start;
        } else if (header.parts[i].kind == PART_STUBS) {
            section->image.stubs = part;
        } else if (header.parts[i].kind == PART_COLD_FUNCTIONS && part.size) {
            first_cold = remote_number(&clr->remote, part.start, sizeof(first_cold));
        }
    }
    // Cold parts that were split off follow all methods, and would pass for the last one's
    // funclets.
    section->image.count = MIN(section->image.count, first_cold);
    return header.signature == SIGNATURE;
}

// Returns false if the table cannot tell. `*value` is 0 for a key that it lacks.
static bool look_up(struct remote *remote, uint64_t table, uint32_t size, uint64_t key,
                    uint64_t *value)
{
    struct {
        uint64_t keys[BUCKET_SLOTS], values[BUCKET_SLOTS];
    } bucket;
    uint32_t seed = key >> 2, step = 1 + ((uint32_t)(key >> 5) + 1) % (size - 1);
    *value = 0;
    for (size_t tried = 0; tried < MAX_BUCKETS_TRIED; tried++, seed += step) {
        if (remote_read(remote, table + (1 + seed % size) * sizeof(bucket), &bucket, sizeof(bucket))
                .failed)
            return false;
        for (size_t i = 0; i < BUCKET_SLOTS; i++) {
            if (bucket.keys[i] == key)
                *value = bucket.values[i] << 1;
        }
        if (*value || !(bucket.values[0] & HAS_COLLISION))
            return true;
    }
    return false;
}

struct search {
    const struct code_section *section;
    uint32_t before;
    struct found_function *found;
};

// The runtime lists each method that has run by its start. Funclets follow their method.
static uint64_t follow_to_method(struct clr *clr, void *context)
{
    const struct search *search = context;
    struct found_function *found = search->found;
    uint64_t map = search->section->image.info + clr->layout.offsets[CLR_COMPILED_METHODS];
    uint64_t table = clr_pointer(clr, map, CLR_HASH_BUCKETS);
    uint64_t size = table ? remote_pointer(&clr->remote, table) : 0;
    if (size < 2 || size > MAX_BUCKETS)
        return 0;
    for (uint32_t back = 1; back <= MIN(search->before, MAX_FUNCLETS); back++) {
        found->first_index = search->before - back;
        uint64_t entry =
            search->section->image.functions + found->first_index * clr->machine->entry_size;
        found->method_start = found->base + remote_number(&clr->remote, entry, sizeof(uint32_t));
        if (!look_up(&clr->remote, table, size, found->method_start, &found->method))
            return 0;
        // A table that has grown meanwhile was freed, and may have seemed to lack a method.
        if (found->method)
            return back == 1 || table == clr_pointer(clr, map, CLR_HASH_BUCKETS);
    }
    return 0;
}

bool ready_to_run_find(struct clr *clr, const struct code_section *section, uint64_t address,
                       struct found_function *found)
{
    uint32_t before = clr_count_functions(clr, section->image.functions, section->image.count,
                                          address - section->start);
    *found = (struct found_function){.base = section->start,
                                     .entry = section->image.functions +
                                              ((uint64_t)before - 1) * clr->machine->entry_size};
    return before && clr_probe(clr, CLR_COMPILED_METHODS, follow_to_method,
                               &(struct search){section, before, found});
}

// The ones at the bottom of its first byte tell how many more it has.
static uint32_t read_number(struct remote *remote, uint64_t *address)
{
    uint64_t bytes = remote_pointer(remote, *address);
    unsigned size = 1 + __builtin_ctzll(~bytes | 1 << 4);
    *address += size;
    return size > sizeof(uint32_t) ? bytes >> 8 : (bytes & ((1ULL << 8 * size) - 1)) >> size;
}

// A sparse array has a binary tree for each block of its items.
static uint64_t find_item(struct remote *remote, uint64_t array, uint32_t index)
{
    uint32_t header = read_number(remote, &array);
    size_t width = 1 << MIN(header & 3, 2);
    if (index >= header >> 2)
        return 0;
    uint64_t node = array + remote_number(remote, array + index / ARRAY_BLOCK_SIZE * width, width);
    for (unsigned bit = ARRAY_BLOCK_SIZE / 2; bit; bit /= 2) {
        uint64_t next = node;
        uint32_t value = read_number(remote, &next);
        if (!(value & 3))
            return value >> 2 == index % ARRAY_BLOCK_SIZE ? next : 0;
        if (!(value & (index & bit ? 2 : 1)))
            return 0;
        node = index & bit ? node + (value >> 2) : next;
    }
    return node;
}

uint64_t ready_to_run_debug_info(struct remote *remote, const struct code_section *section,
                                 uint32_t index)
{
    uint64_t item =
        section->image.debug_info ? find_item(remote, section->image.debug_info, index) : 0;
    if (!item)
        return 0;
    uint64_t own = item;
    uint32_t distance_to_shared = read_number(remote, &own);
    return distance_to_shared ? item - distance_to_shared : own;
}
