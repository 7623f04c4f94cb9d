#include "runtime/frames.h"

#include "base/random.h"

// Some 400 KiB of them. Then they start afresh.
#define MAX_SHORTCUTS 12000

void frame_table_init(struct frame_table *table, uint32_t epoch)
{
    *table = (struct frame_table){.epoch = epoch, .salt = random_u64()};
}

void frame_table_free(struct frame_table *table)
{
    u64map_free(&table->shortcuts);
    intern_free(&table->strings);
    intern_free(&table->functions);
    intern_free(&table->locations);
}

size_t frame_table_memory(const struct frame_table *table)
{
    return intern_memory(&table->strings) + intern_memory(&table->functions) +
           intern_memory(&table->locations);
}

static uint32_t add_string(struct frame_table *table, const char *text)
{
    return intern_add(&table->strings, text ? text : "", text ? strlen(text) : 0);
}

static uint32_t add_function(struct frame_table *table, struct runtime_function *function)
{
    if (function->memo.epoch != table->epoch) {
        struct stored_function stored = {add_string(table, function->name),
                                         add_string(table, function->file), function->start_line,
                                         function->alias};
        function->memo =
            (struct memo){table->epoch, intern_add(&table->functions, &stored, sizeof(stored))};
    }
    return function->memo.value;
}

uint32_t frame_table_add(struct frame_table *table, const struct runtime_frame *frames,
                         size_t count)
{
    struct stored_frame stored[MAX_INLINE_DEPTH];
    size_t kept = MIN(count, MAX_INLINE_DEPTH);
    frames += count - kept;
    for (size_t i = 0; i < kept; i++)
        stored[i] = (struct stored_frame){add_function(table, frames[i].function), frames[i].line};
    return intern_add(&table->locations, stored, kept * sizeof(*stored));
}

uint32_t frame_table_copy(struct frame_table *to, const struct frame_table *from, uint32_t location)
{
    struct stored_frame frames[MAX_INLINE_DEPTH];
    size_t size = intern_size(&from->locations, location);
    memcpy(frames, intern_bytes(&from->locations, location), size);
    for (size_t i = 0; i < size / sizeof(*frames); i++) {
        const struct stored_function *stored = intern_bytes(&from->functions, frames[i].function);
        struct runtime_function function = {.name = intern_bytes(&from->strings, stored->name),
                                            .file = intern_bytes(&from->strings, stored->file),
                                            .start_line = stored->start_line,
                                            .alias = stored->alias};
        frames[i].function = add_function(to, &function);
    }
    return intern_add(&to->locations, frames, size);
}

bool frame_table_recall(const struct frame_table *table, uint64_t key, uint32_t *location)
{
    uintptr_t value = (uintptr_t)u64map_get(&table->shortcuts, key);
    *location = value - 1;
    return value;
}

void frame_table_remember(struct frame_table *table, uint64_t key, uint32_t location)
{
    if (table->shortcuts.count == MAX_SHORTCUTS)
        u64map_free(&table->shortcuts);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the map holds only pointers
    u64map_put(&table->shortcuts, key, (void *)((uintptr_t)location + 1));
}

// The first edit past a position.
static size_t edit_after(const struct stack_edits *edits, size_t position)
{
    size_t count = edits->list.count;
    if (count && edits->list.items[count - 1].position <= position)
        return count;
    return COUNT_LEADING(i, count, edits->list.items[i].position <= position);
}

void stack_edits_add(struct stack_edits *edits, struct stack_edit edit)
{
    if (edits->list.count < MAX_RUNTIME_FRAMES)
        vec_splice(&edits->list, edit_after(edits, edit.position), 0, &edit, 1);
    else
        edits->is_cut = true;
}

void stack_edits_insert(struct stack_edits *edits, size_t position, uint32_t location)
{
    stack_edits_add(edits, (struct stack_edit){.position = position, .location = location});
}

void stack_edits_replace(struct stack_edits *edits, size_t position, uint32_t location)
{
    stack_edits_add(
        edits, (struct stack_edit){.position = position, .location = location, .replaces = true});
}

void stack_edits_put_under(struct stack_edits *edits, size_t index, const uint32_t *locations,
                           size_t count)
{
    if (edits->list.count + count > MAX_RUNTIME_FRAMES)
        return;
    uint32_t position = edits->list.items[index].position;
    vec_splice(&edits->list, index + 1, 0, NULL, count);
    for (size_t i = 0; i < count; i++)
        edits->list.items[index + 1 + i] =
            (struct stack_edit){.position = position, .location = locations[i]};
}

void stack_edits_remove(struct stack_edits *edits, size_t position)
{
    stack_edits_replace(edits, position, INTERN_NONE);
}

size_t stack_edits_count_from(const struct stack_edits *edits, size_t position)
{
    return edits->list.count - (position ? edit_after(edits, position - 1) : 0);
}

bool stack_edits_has_replaced(const struct stack_edits *edits, size_t position)
{
    const struct stack_edit *list = edits->list.items;
    for (size_t i = edit_after(edits, position); i > 0 && list[i - 1].position == position; i--) {
        if (list[i - 1].replaces)
            return true;
    }
    return false;
}
