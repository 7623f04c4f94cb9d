#include "recorder/location_table.h"

#include <assert.h>

#define JIT_SIZE ((1ULL << 56) - JIT_START)
#define MIN_SLOTS 1024
// The first location of every table.
#define TRUNCATED_ID 0
// With its share of the slots, its memo, and its id in a profile.
#define LOCATION_MEMORY (sizeof(struct location) + sizeof(struct name_memo) + 3 * sizeof(uint32_t))

struct location_table *location_table_new(uint32_t epoch)
{
    assert(epoch);
    struct location_table *table = NEW(struct location_table);
    table->epoch = epoch;
    table->references = 1;
    frame_table_init(&table->runtime_frames, epoch);
    uint32_t id;
    location_table_add_all(table, &(struct location){.region = REGION_TRUNCATED}, &id, 1);
    return table;
}

struct location_table *location_table_ref(struct location_table *table)
{
    table->references++;
    return table;
}

void location_table_unref(struct location_table *table)
{
    if (!table || --table->references)
        return;
    VEC_FOREACH (id, &table->of_runtime_frame) {
        if (*id != INTERN_NONE && *id != TRUNCATED_ID)
            free(location_table_get(table, *id)->lines);
    }
    for (size_t i = 0; i < howmany(table->count, LOCATION_BLOCK_SIZE); i++)
        free(table->blocks[i]);
    free(table->slots);
    intern_free(&table->regions);
    frame_table_free(&table->runtime_frames);
    vec_free(&table->of_runtime_frame);
    vec_free(&table->names);
    free(table);
}

size_t location_table_memory(const struct location_table *table)
{
    return table->count * LOCATION_MEMORY + intern_memory(&table->regions) +
           frame_table_memory(&table->runtime_frames) +
           table->runtime_line_count * sizeof(struct runtime_line);
}

uint32_t location_table_add_region(struct location_table *table, const struct region_key *key)
{
    return intern_add(&table->regions, key, sizeof(*key));
}

uint32_t location_table_region_of(struct location_table *table, struct mapping *mapping)
{
    if (mapping->memo.epoch != table->epoch) {
        const struct object *object = mapping->object;
        bool is_jit = mapping->backing->kind == BACKING_ANONYMOUS;
        struct region_key key = {
            .object_id = object ? object->id : 0,
            .backing_id = object ? 0 : mapping->backing->key,
            .offset = is_jit ? JIT_START : mapping->offset,
            .size = is_jit ? JIT_SIZE : mapping->end - mapping->start,
        };
        mapping->memo = (struct memo){table->epoch, location_table_add_region(table, &key)};
    }
    return mapping->memo.value;
}

static uint32_t append(struct location_table *table, struct location location)
{
    struct location **block = &table->blocks[table->count / LOCATION_BLOCK_SIZE];
    if (!*block)
        *block = xreallocarray(NULL, LOCATION_BLOCK_SIZE, sizeof(**block));
    (*block)[table->count % LOCATION_BLOCK_SIZE] = location;
    return table->count++;
}

// The frame table's own arrays move as it grows, so the thread that names cannot look there. Its
// strings stay in place.
static uint32_t append_runtime(struct location_table *table, uint32_t frame)
{
    if (table->count == MAX_LOCATIONS)
        return TRUNCATED_ID;
    const struct frame_table *frames = &table->runtime_frames;
    const struct stored_frame *stored = intern_bytes(&frames->locations, frame);
    size_t count = intern_size(&frames->locations, frame) / sizeof(*stored);
    struct runtime_line *lines = xcalloc(count, sizeof(*lines));
    for (size_t i = 0; i < count; i++) {
        const struct stored_function *function =
            intern_bytes(&frames->functions, stored[i].function);
        lines[i] = (struct runtime_line){.name = intern_bytes(&frames->strings, function->name),
                                         .file = intern_bytes(&frames->strings, function->file),
                                         .start_line = function->start_line,
                                         .line = stored[i].line,
                                         .alias = function->alias,
                                         .function = stored[i].function};
    }
    table->runtime_line_count += count;
    return append(table,
                  (struct location){.lines = lines, .region = REGION_RUNTIME, .line_count = count});
}

uint32_t location_table_add_runtime(struct location_table *table, const struct frame_table *frames,
                                    uint32_t frame)
{
    if (frames != &table->runtime_frames)
        frame = frame_table_copy(&table->runtime_frames, frames, frame);
    while (table->of_runtime_frame.count <= frame)
        vec_push(&table->of_runtime_frame, INTERN_NONE);
    if (table->of_runtime_frame.items[frame] == INTERN_NONE)
        table->of_runtime_frame.items[frame] = append_runtime(table, frame);
    return table->of_runtime_frame.items[frame];
}

// The salt keeps a program from laying out its code so that it collides.
static uint32_t hash_location(const struct location_table *table, const struct location *location)
{
    uint64_t key = location->offset ^ (uint64_t)location->region << 32 ^ table->runtime_frames.salt;
    unsigned __int128 product = (unsigned __int128)key * 0x9e3779b97f4a7c15ULL;
    return (uint64_t)(product >> 64) ^ (uint64_t)product >> 32;
}

static void make_room(struct location_table *table, size_t extra)
{
    size_t needed = (table->count + extra) * 3 / 2;
    if (needed <= table->slot_count)
        return;
    free(table->slots);
    while (needed > table->slot_count)
        table->slot_count = MAX(MIN_SLOTS, table->slot_count * 2);
    table->slots = xcalloc(table->slot_count, sizeof(*table->slots));
    size_t mask = table->slot_count - 1;
    for (uint32_t id = 0; id < table->count; id++) {
        const struct location *location = location_table_get(table, id);
        if (location->region == REGION_RUNTIME)
            continue;
        uint32_t hash = hash_location(table, location);
        size_t i = hash & mask;
        while (table->slots[i])
            i = (i + 1) & mask;
        table->slots[i] = (hash & ~mask) | (id + 1);
    }
}

static uint32_t find_or_add(struct location_table *table, const struct location *wanted,
                            uint32_t hash)
{
    size_t mask = table->slot_count - 1, i = hash & mask;
    for (; table->slots[i]; i = (i + 1) & mask) {
        if ((table->slots[i] ^ hash) > mask)
            continue;
        uint32_t id = (table->slots[i] & mask) - 1;
        const struct location *found = location_table_get(table, id);
        if (found->offset == wanted->offset && found->region == wanted->region)
            return id;
    }
    if (table->count == MAX_LOCATIONS)
        return TRUNCATED_ID;
    table->slots[i] = (hash & ~mask) | (table->count + 1);
    return append(table, *wanted);
}

// The daemon wakes to a cold cache. Asking for all slots before reading any lets the waits overlap.
void location_table_add_all(struct location_table *table, const struct location *locations,
                            uint32_t *ids, size_t count)
{
    make_room(table, count);
    size_t mask = table->slot_count - 1;
    for (size_t i = 0; i < count; i++) {
        ids[i] = hash_location(table, &locations[i]);
        __builtin_prefetch(&table->slots[ids[i] & mask]);
    }
    for (size_t i = 0; i < count; i++)
        ids[i] = locations[i].region == REGION_RUNTIME ? locations[i].offset
                                                       : find_or_add(table, &locations[i], ids[i]);
}

uint32_t location_table_copy(struct location_table *to, const struct location_table *from,
                             uint32_t id, uint32_t region)
{
    if (to == from)
        return id;
    const struct location *location = location_table_get(from, id);
    if (location->region != REGION_RUNTIME) {
        struct location copy = {.offset = location->offset, .region = region};
        location_table_add_all(to, &copy, &id, 1);
        return id;
    }
    struct runtime_function functions[MAX_INLINE_DEPTH];
    struct runtime_frame frames[MAX_INLINE_DEPTH];
    for (size_t i = 0; i < location->line_count; i++) {
        const struct runtime_line *line = &location->lines[i];
        functions[i] = (struct runtime_function){.name = line->name,
                                                 .file = line->file,
                                                 .start_line = line->start_line,
                                                 .alias = line->alias};
        frames[i] = (struct runtime_frame){.function = &functions[i], .line = line->line};
    }
    uint32_t frame = frame_table_add(&to->runtime_frames, frames, location->line_count);
    return location_table_add_runtime(to, &to->runtime_frames, frame);
}
