#include "recorder/task_store.h"

#include "profile/profile.h"

// Some 50,000 stacks of usual depth.
#define MAX_MEMORY (32 * MIB)
// A server makes a task for each request, and each name splits a stack into one more sample.
#define MAX_NAMES_OF_PROCESS 1000
#define MAX_NAMES 10000
// Each is the first of its table.
#define OTHER_STACK 1
#define OTHER_NAME 0

// A stack is kept as its locations. One that is cut ends with REGION_TRUNCATED, whose offset is the
// cause.
static const struct location *frames_of(const struct task_store *store, uint32_t stack,
                                        size_t *depth)
{
    *depth = intern_size(&store->stacks, stack - 1) / sizeof(struct location);
    return intern_bytes(&store->stacks, stack - 1);
}

void task_store_init(struct task_store *store)
{
    *store = (struct task_store){0};
    frame_table_init(&store->frames, 1);
    struct runtime_frame frame = {.function =
                                      &(struct runtime_function){.name = PROFILE_OTHER_FRAME}};
    struct location other = {.offset = frame_table_add(&store->frames, &frame, 1),
                             .region = REGION_RUNTIME};
    task_store_add_stack(store, &other, 1, STACK_WHOLE);
    task_store_add_name(store, PROFILE_OTHER_FRAME, &(size_t){0});
}

void task_store_free(struct task_store *store)
{
    frame_table_free(&store->frames);
    intern_free(&store->stacks);
    intern_free(&store->names);
}

bool task_store_is_full(const struct task_store *store)
{
    return frame_table_memory(&store->frames) + intern_memory(&store->stacks) > MAX_MEMORY;
}

uint32_t task_store_add_stack(struct task_store *store, const struct location *frames, size_t depth,
                              enum stack_ending ending)
{
    AUTO_VEC(struct location) all = {0};
    vec_append(&all, frames, depth);
    if (ending != STACK_WHOLE)
        vec_push(&all, {.offset = ending, .region = REGION_TRUNCATED});
    size_t size = all.count * sizeof(*all.items);
    if (!task_store_is_full(store))
        return 1 + intern_add_record(&store->stacks, all.items, size);
    return 1 + intern_find(&store->stacks, all.items, size) ?: OTHER_STACK;
}

enum stack_ending task_store_ending(const struct task_store *store, uint32_t stack)
{
    size_t depth;
    const struct location *frames = frames_of(store, stack, &depth);
    return depth && frames[depth - 1].region == REGION_TRUNCATED ? frames[depth - 1].offset
                                                                 : STACK_WHOLE;
}

uint32_t task_store_add_name(struct task_store *store, const char *name, size_t *used)
{
    uint32_t id = intern_find(&store->names, name, strlen(name));
    if (id != INTERN_NONE)
        return id;
    if (*used == MAX_NAMES_OF_PROCESS || intern_count(&store->names) > MAX_NAMES)
        return OTHER_NAME;
    ++*used;
    return intern_add(&store->names, name, strlen(name));
}

void task_store_list(const struct task_store *store, uint32_t stack, struct mapping *code,
                     pid_t pid, struct batch *batch, location_ids *ids)
{
    size_t depth;
    const struct location *frames = frames_of(store, stack, &depth);
    AUTO_FREE struct location *listed = xmemdup(frames, depth * sizeof(*frames));
    uint32_t region = code ? batch_add_region(batch, code, pid) : REGION_TRUNCATED;
    for (struct location *each = listed; each < listed + depth; each++) {
        if (each->region == REGION_RUNTIME)
            each->offset =
                location_table_add_runtime(batch->locations, &store->frames, each->offset);
        else if (each->region == REGION_TRUNCATED)
            each->offset = 0;
        else
            each->region = region;
    }
    vec_reset_to_zeros(ids, depth);
    location_table_add_all(batch->locations, listed, ids->items, depth);
}

void task_store_put_under(const struct task_store *store, uint32_t stack, struct stack_edits *edits,
                          size_t index)
{
    size_t depth;
    const struct location *frames = frames_of(store, stack, &depth);
    AUTO_FREE location_ids ids = {0};
    for (size_t i = 0; i < depth && frames[i].region == REGION_RUNTIME; i++)
        vec_push(&ids, frame_table_copy(edits->table, &store->frames, frames[i].offset));
    if (ids.count == depth)
        stack_edits_put_under(edits, index, ids.items, ids.count);
}
