// One call of the evaluation loop runs a group of Python frames, whose outermost is its entry
// frame. Before 3.11 each group is one frame.
#include <xxhash.h>

#include "base/text.h"
#include "runtime/python/code.h"
#include "runtime/python/python.h"

#define NOWHERE SIZE_MAX
#define UNREADABLE_FRAME "[unreadable Python frame]"

struct merge {
    struct python *python;
    const struct runtime_sample *sample;
    const struct user_stack *stack;
    struct stack_edits *edits;
    struct reader heap; // at the next Python frame
    size_t left;        // of the Python frames
    size_t native;      // the frames before this one are passed
};

static const struct python_frame *next_frame(struct reader *heap)
{
    const struct python_frame *frame = reader_bytes(heap, sizeof(*frame));
    if (frame)
        reader_seek(heap, frame->next & ~7U);
    return frame;
}

static struct reader piece_of(const struct merge *merge, struct heap_piece piece)
{
    struct reader at = reader_at(&merge->heap, piece.position);
    at.failed |= !piece.position;
    return reader_slice(&at, piece.size);
}

static uint32_t describe(const struct merge *merge, const struct python_frame *frame)
{
    char name[2 * MAX_PYTHON_STRING + 1], file[sizeof(name)];
    if (frame->name.size > MAX_PYTHON_STRING || frame->file.size > MAX_PYTHON_STRING)
        return INTERN_NONE;
    utf8_from_characters(piece_of(merge, frame->name), frame->name_width, name);
    utf8_from_characters(piece_of(merge, frame->file), frame->file_width, file);
    // Since 3.13 the interpreter puts a frame of its own under each inlined constructor.
    if (text_equal(name, "__init__") && text_equal(file, name))
        return INTERN_NONE;
    struct runtime_function function = {.name = UNREADABLE_FRAME};
    struct runtime_frame described = {&function, 0};
    if (*name) {
        function = (struct runtime_function){
            .name = name, .file = file, .start_line = frame->first_line & INT32_MAX};
        described.line = python_line_at(merge->python->minor, piece_of(merge, frame->lines),
                                        function.start_line, frame->instruction);
    }
    return frame_table_add(merge->edits->table, &described, 1);
}

// Returns INTERN_NONE for a frame that is not shown.
static uint32_t location_of(const struct merge *merge, const struct python_frame *frame)
{
    if (frame->is_entry && !merge->python->layout.entry_has_code)
        return INTERN_NONE;
    struct frame_table *table = merge->edits->table;
    uint32_t numbers[] = {merge->python->minor, frame->instruction, frame->first_line,
                          frame->name_width, frame->file_width};
    struct heap_piece pieces[] = {frame->name, frame->file, frame->lines};
    uint64_t key = XXH3_64bits_withSeed(numbers, sizeof(numbers), table->salt);
    for (size_t i = 0; i < ARRAY_SIZE(pieces); i++) {
        struct reader bytes = piece_of(merge, pieces[i]);
        key = XXH3_64bits_withSeed(bytes.data, reader_left(&bytes), key + bytes.failed);
    }
    uint32_t location;
    if (!frame_table_recall(table, key, &location))
        frame_table_remember(table, key, location = describe(merge, frame));
    return location;
}

// The entry frame of the next group, or NULL if the frames end before it.
static const struct python_frame *next_entry(const struct merge *merge)
{
    struct reader heap = merge->heap;
    for (size_t i = 0; i < merge->left; i++) {
        const struct python_frame *frame = next_frame(&heap);
        if (!frame || frame->is_entry)
            return frame;
    }
    return NULL;
}

static bool is_in_eval(const struct merge *merge, size_t position)
{
    const struct python *python = merge->python;
    return merge->stack->frames[position].address - python->eval_start < python->eval_size;
}

static bool is_in_interpreter(const struct merge *merge, size_t position)
{
    const struct object *object = merge->stack->frames[position].mapping->object;
    return object && object->id == merge->python->object_id;
}

// A group whose loop is not among the native frames goes past the end of a stack that is cut, and
// otherwise stays with the group before it.
static void place_group(struct merge *merge, size_t position)
{
    const struct user_stack *stack = merge->stack;
    bool replaces = position != NOWHERE;
    if (replaces)
        merge->native = position + 1;
    else if (stack->ending != STACK_WHOLE)
        position = merge->native = stack->depth;
    else
        position = merge->native;
    for (bool goes_on = true; goes_on && merge->left; merge->left--) {
        const struct python_frame *frame = next_frame(&merge->heap);
        uint32_t location = frame ? location_of(merge, frame) : INTERN_NONE;
        if (location != INTERN_NONE)
            stack_edits_add(merge->edits, (struct stack_edit){.position = position,
                                                              .location = location,
                                                              .replaces = replaces,
                                                              .address = frame->address});
        goes_on = frame && !frame->is_entry;
    }
}

// The native frame that has a variable at this address.
static size_t find_holder(const struct merge *merge, uint64_t address)
{
    const struct user_stack *stack = merge->stack;
    for (size_t i = merge->native; i < stack->depth; i++) {
        bool holds =
            address >= stack->frames[i].sp &&
            (i + 1 < stack->depth ? address < stack->frames[i + 1].sp : is_in_eval(merge, i));
        if (holds && is_in_interpreter(merge, i))
            return i;
    }
    return NOWHERE;
}

static size_t find_eval(const struct merge *merge)
{
    for (size_t i = merge->native; i < merge->stack->depth; i++) {
        if (is_in_eval(merge, i))
            return i;
    }
    return NOWHERE;
}

// In 3.11 and 3.12 each loop has a _PyCFrame, which points at its innermost frame and at the next
// _PyCFrame. A loop that is just starting may still lead to stale frames. Then the frame after its
// group is not the one that the next _PyCFrame has.
static bool is_stale(const struct merge *merge, uint64_t cframe, uint64_t *previous)
{
    const struct stack_memory *memory = &merge->sample->input->memory;
    const size_t word = sizeof(uint64_t), frame_offset = merge->python->layout.cframe_frame;
    uint64_t expected;
    stack_memory_read(memory, cframe + frame_offset + word, word, previous);
    struct merge after = *merge;
    const struct python_frame *frame;
    do
        frame = next_frame(&after.heap);
    while (--after.left && frame && !frame->is_entry);
    const struct python_frame *caller = after.left ? next_frame(&after.heap) : NULL;
    return stack_memory_read(memory, *previous + frame_offset, word, &expected) == STACK_WHOLE &&
           (caller ? caller->address != expected : expected && !merge->edits->is_cut);
}

// In the middle of a switch of greenlets, the thread points at the frames of one and has the stack
// of another. Then the innermost loop's _PyCFrame is not on it. Since 3.12, greenlet unlinks the
// entry frames of those that it suspends, and one of them would have been the outermost.
static bool is_suspended(const struct merge *merge, const struct python_stack *captured)
{
    if (merge->python->minor == 11)
        return merge->stack->ending == STACK_WHOLE &&
               find_holder(merge, captured->cframe) == NOWHERE;
    if (merge->python->minor < 12 || !captured->is_whole)
        return false;
    struct reader heap = merge->heap;
    const struct python_frame *last = NULL;
    for (size_t i = 0; i < merge->left; i++)
        last = next_frame(&heap);
    return last && !last->is_entry;
}

// Since 3.12 an entry frame is a variable of its loop.
static void place_by_entry_frames(struct merge *merge)
{
    while (merge->left) {
        const struct python_frame *entry = next_entry(merge);
        merge->edits->is_cut |= !entry;
        place_group(merge, entry ? find_holder(merge, entry->address) : find_eval(merge));
    }
}

static void place_by_cframes(struct merge *merge, uint64_t cframe)
{
    for (uint64_t previous; merge->left; cframe = previous) {
        if (is_stale(merge, cframe, &previous)) {
            merge->edits->is_cut |= merge->edits->list.count > 0;
            return;
        }
        place_group(merge, find_holder(merge, cframe));
    }
}

// Compilers move the cold parts of the loop away from its symbol. Those are known by their caller.
static bool is_loop(const struct merge *merge, size_t position)
{
    struct python *python = merge->python;
    bool is_eval = is_in_eval(merge, position);
    if (position + 1 == merge->stack->depth || !is_in_interpreter(merge, position) ||
        !is_in_interpreter(merge, position + 1))
        return is_eval;
    uint64_t caller = merge->stack->frames[position + 1].address;
    for (size_t i = 0; i < python->eval_caller_count; i++) {
        if (python->eval_callers[i] == caller)
            return true;
    }
    if (is_eval && python->eval_caller_count < MAX_EVAL_CALLERS)
        python->eval_callers[python->eval_caller_count++] = caller;
    return is_eval;
}

// Before 3.11 loops and frames pair off, but for an innermost loop that is starting or ending.
static void place_by_counting(struct merge *merge)
{
    const struct user_stack *stack = merge->stack;
    size_t loops = 0;
    for (size_t i = stack->depth; i-- > 0;)
        loops += is_loop(merge, i);
    bool skips = loops == merge->left + 1 && !merge->edits->is_cut;
    for (size_t i = 0; i < stack->depth && merge->left; i++) {
        if (!is_loop(merge, i))
            continue;
        if (!skips)
            place_group(merge, i);
        skips = false;
    }
    while (merge->left)
        place_group(merge, NOWHERE);
}

void python_merge(struct python *python, const struct runtime_sample *sample, struct reader heap,
                  struct stack_edits *edits)
{
    struct merge merge = {
        .python = python, .sample = sample, .stack = sample->stack, .edits = edits, .heap = heap};
    const struct python_stack *captured = reader_bytes(&merge.heap, sizeof(*captured));
    if (!captured || !captured->depth)
        return;
    merge.left = MIN(captured->depth, reader_left(&heap) / sizeof(struct python_frame));
    bool was_cut = edits->is_cut;
    edits->is_cut |= !captured->is_whole;
    // Stale frames can go round in a circle, which is no sign of a deep stack.
    if (is_suspended(&merge, captured) || (merge.left && python->layout.has_cframe &&
                                           is_stale(&merge, captured->cframe, &(uint64_t){0}))) {
        edits->is_cut = was_cut;
        return;
    }
    if (merge.python->minor >= 12)
        place_by_entry_frames(&merge);
    else if (merge.python->minor == 11)
        place_by_cframes(&merge, captured->cframe);
    else
        place_by_counting(&merge);
    for (size_t i = 0; merge.python->minor >= 12 && i < merge.stack->depth; i++) {
        if (merge.stack->frames[i].stepper == python)
            stack_edits_remove(edits, i);
    }
}
