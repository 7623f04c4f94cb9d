#include "runtime/python/task_walk.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/text.h"
#include "runtime/python/code.h"
#include "sample_record.h"

#define WORD sizeof(uint64_t)
// Bounds on the search for a task's heralds. asyncio's own callbacks stay well within them.
#define MAX_CALLBACKS 4
#define MAX_HELD 24
#define MAX_CALLBACK_NAME 32
// Since 3.14 a reference carries flags in its low bits.
#define REFERENCE_FLAGS 7ULL
#define INT_DIGIT_BITS 30
#define INT_TAG_BITS 3
#define CODE_UNIT_SIZE 2

// The callbacks through which asyncio passes on the end of a task: of gather(), wait(), shield(),
// wait_for() before 3.12, and TaskGroup. Each holds the future that it will complete.
static const char *const passing_callbacks[] = {
    "_done_callback", "_on_completion", "_inner_done_callback", "_release_waiter", "_on_task_done",
};

static uint64_t watch(struct task_walker *walker, uint64_t address)
{
    return remote_cache_watch(&walker->objects.memory, address);
}

static uint64_t watch_field(struct task_walker *walker, uint64_t object, size_t field)
{
    return watch(walker, python_field(&walker->objects, object, field));
}

static uint64_t word_at(struct task_walker *walker, uint64_t address)
{
    return remote_cache_word(&walker->objects.memory, address);
}

// ---- Who is woken ----

static void add_if_future(struct task_walker *walker, uint64_t slot, struct task_identity *identity)
{
    enum python_kind kind = python_kind_of(&walker->objects, word_at(walker, slot));
    // Counters change all the time, and never become futures.
    uint64_t future = kind == PY_INT ? 0 : watch(walker, slot);
    for (size_t i = 0; kind == PY_FUTURE && i < MAX_HERALDS; i++) {
        if (!identity->heralds[i] || identity->heralds[i] == future) {
            identity->heralds[i] = future;
            return;
        }
    }
}

static void follow_callback(struct task_walker *walker, uint64_t callback,
                            struct task_identity *identity)
{
    struct python_objects *objects = &walker->objects;
    const struct python_object_layout *layout = &objects->process.objects;
    enum python_kind kind = python_kind_of(objects, callback);
    if (kind != PY_FUNCTION && kind != PY_METHOD && kind != PY_PARTIAL)
        return;
    uint64_t function = kind == PY_FUNCTION ? callback : python_get(objects, callback, PY_FIRST);
    char name[2 * MAX_CALLBACK_NAME + 1];
    if (python_kind_of(objects, function) != PY_FUNCTION ||
        !text_is_among(python_text(objects, python_get(objects, function, layout->function_name),
                                   false, name, sizeof(name)),
                       passing_callbacks, ARRAY_SIZE(passing_callbacks)))
        return;
    uint64_t holder =
        watch_field(walker, callback, kind == PY_FUNCTION ? layout->function_closure : PY_SECOND);
    struct python_slots held = kind == PY_METHOD ? python_attributes(objects, holder)
                                                 : python_tuple_items(objects, holder);
    for (size_t i = 0; i < MIN(held.count, MAX_HELD); i++) {
        uint64_t slot = python_slot(held, i);
        if (kind == PY_FUNCTION)
            slot = python_field(objects, word_at(walker, slot), PY_FIRST);
        add_if_future(walker, slot, identity);
    }
}

static void follow_callbacks(struct task_walker *walker, uint64_t future,
                             struct task_identity *identity)
{
    struct python_objects *objects = &walker->objects;
    follow_callback(walker, watch_field(walker, future, PY_FUTURE_CALLBACK), identity);
    uint64_t list = watch_field(walker, future, PY_FUTURE_CALLBACKS);
    size_t count = list ? watch_field(walker, list, PY_LENGTH) : 0;
    for (size_t i = 0; i < MIN(count, MAX_CALLBACKS); i++) {
        uint64_t pair = watch(walker, python_get(objects, list, PY_LIST_ITEMS) + i * WORD);
        follow_callback(walker, word_at(walker, python_tuple_items(objects, pair).first), identity);
    }
}

static void find_heralds(struct task_walker *walker, uint64_t task, struct task_identity *identity)
{
    follow_callbacks(walker, task, identity);
    for (size_t i = 0; i < MAX_HERALDS && identity->heralds[i]; i++)
        follow_callbacks(walker, identity->heralds[i], identity);
}

// ---- Coroutines ----

// 0 once it has ended.
static uint64_t frame_of(struct task_walker *walker, uint64_t generator)
{
    const struct python_process *process = &walker->objects.process;
    return process->minor < 11
               ? watch_field(walker, generator, PY_FIRST)
               : python_field(&walker->objects, generator, process->objects.generator_frame);
}

// Negative while it is suspended or has not begun, 0 while it runs, and then positive.
static int state_of(struct task_walker *walker, uint64_t generator, uint64_t frame)
{
    const struct python_process *process = &walker->objects.process;
    if (!frame)
        return 1;
    if (process->minor == 9)
        return watch(walker, frame + process->objects.frame_top) ? -1 : 0;
    return (int8_t)(process->minor == 10 ? watch(walker, frame + process->objects.state)
                                         : watch_field(walker, generator, process->objects.state));
}

struct place {
    uint64_t frame, code;
    uint64_t bytecode;   // its address
    int32_t instruction; // in bytes; negative before it has begun
};

static struct place place_of(struct task_walker *walker, uint64_t frame)
{
    const struct python_layout *layout = &walker->objects.process.layout;
    struct place place = {.frame = frame,
                          .code = watch(walker, frame + layout->frame_code) & ~REFERENCE_FLAGS};
    uint64_t instruction = watch(walker, frame + layout->frame_instruction);
    if (layout->instruction_size) {
        place.instruction = (int32_t)((uint32_t)instruction * layout->instruction_size);
        place.bytecode = word_at(walker, place.code + PY_OLD_CODE_BYTECODE) + layout->bytes_data;
        return place;
    }
    uint32_t copy =
        layout->frame_bytecode_index ? watch(walker, frame + layout->frame_bytecode_index) : 0;
    place.bytecode =
        copy ? word_at(walker, word_at(walker, place.code + layout->code_bytecode_copies) +
                                   (1ULL + copy) * WORD)
             : place.code + layout->code_bytecode;
    place.instruction = (int32_t)(instruction - place.bytecode);
    return place;
}

// A generator may also be suspended in a plain yield, with anything on its stack.
static bool is_delegating(struct task_walker *walker, const struct place *place, int state)
{
    unsigned minor = walker->objects.process.minor;
    if (minor >= 13)
        return state == PY_SUSPENDED_IN_YIELD_FROM;
    uint64_t next = word_at(walker, place->bytecode + place->instruction + CODE_UNIT_SIZE);
    // Since 3.11 a RESUME follows, whose argument says what it resumes from.
    return minor >= 11 ? (uint8_t)(next >> 8) >= PY_RESUME_AFTER_YIELD_FROM
                       : (uint8_t)next == PY_OLD_YIELD_FROM;
}

static uint64_t top_of_stack(struct task_walker *walker, uint64_t frame)
{
    const struct python_process *process = &walker->objects.process;
    uint64_t end = watch(walker, frame + process->objects.frame_top);
    if (process->minor == 10)
        end = word_at(walker, frame + PY_OLD_FRAME_STACK) + (uint32_t)end * WORD;
    else if (process->minor >= 11 && process->minor <= 13)
        end = frame + PY_FRAME_LOCALS + (uint32_t)end * WORD;
    return watch(walker, end - WORD) & ~REFERENCE_FLAGS;
}

static uint32_t describe(struct task_walker *walker, const struct place *place)
{
    struct python_objects *objects = &walker->objects;
    const struct python_layout *layout = &objects->process.layout;
    char name[2 * MAX_PYTHON_STRING + 1], file[sizeof(name)];
    if (python_kind_of(objects, place->code) != PY_CODE ||
        !*python_text(objects, word_at(walker, place->code + layout->code_name), false, name,
                      sizeof(name)))
        return INTERN_NONE;
    python_text(objects, word_at(walker, place->code + layout->code_file), false, file,
                sizeof(file));
    struct runtime_function function = {
        .name = name,
        .file = file,
        .start_line = word_at(walker, place->code + layout->code_first_line) & INT32_MAX};
    uint64_t table = word_at(walker, place->code + layout->code_lines);
    size_t size = MIN(python_get(objects, table, PY_LENGTH), MAX_PYTHON_LINE_TABLE);
    AUTO_FREE void *bytes = xreallocarray(NULL, 1, size + 1);
    struct reader lines =
        remote_read(objects->memory.remote, table + layout->bytes_data, bytes, size);
    struct runtime_frame frame = {
        &function,
        python_line_at(objects->process.minor, lines, function.start_line, place->instruction)};
    return frame_table_add(&walker->frames, &frame, 1);
}

static uint32_t location_of(struct task_walker *walker, const struct place *place)
{
    uint64_t key = mix(mix(walker->frames.salt, place->code), place->instruction);
    uintptr_t known = (uintptr_t)u64map_get(&walker->described, key);
    uint32_t location = known ? known - 1 : describe(walker, place);
    if (!known && location != INTERN_NONE)
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the map holds only pointers
        u64map_put(&walker->described, key, (void *)((uintptr_t)location + 1));
    return location;
}

static bool has_begun(const struct task_walker *walker, const struct place *place, int state)
{
    unsigned minor = walker->objects.process.minor;
    return minor == 9 ? place->instruction >= 0
                      : state > (minor >= 13 ? PY_CREATED : PY_OLD_CREATED);
}

// Returns false if a link is no suspended coroutine. The chain ends at anything that has no frame,
// which is usually the iterator of a future.
static bool walk_chain(struct task_walker *walker, uint64_t link, struct walked_task *out)
{
    for (size_t steps = 0; steps < 2 * (size_t)MAX_COROUTINES && out->depth < MAX_COROUTINES;
         steps++) {
        enum python_kind kind = python_kind_of(&walker->objects, link);
        if (kind == PY_WRAPPER) {
            link = watch_field(walker, link, PY_FIRST);
            continue;
        }
        if (kind != PY_COROUTINE && kind != PY_GENERATOR)
            return link;
        uint64_t frame = frame_of(walker, link);
        int state = state_of(walker, link, frame);
        if (state >= 0)
            return false;
        struct place place = place_of(walker, frame);
        if ((out->frames[out->depth++] = location_of(walker, &place)) == INTERN_NONE)
            return false;
        if (!has_begun(walker, &place, state) ||
            (kind == PY_GENERATOR && !is_delegating(walker, &place, state)))
            return true;
        link = top_of_stack(walker, frame);
    }
    return false;
}

// ---- The task ----

// Since 3.12, a default name is kept as its number until somebody asks for it.
static void read_name(struct task_walker *walker, uint64_t name, struct walked_task *out)
{
    python_text(&walker->objects, name, true, out->name, sizeof(out->name));
    if (walker->objects.process.minor >= 12 && python_kind_of(&walker->objects, name) == PY_INT) {
        bool is_long = watch_field(walker, name, PY_LENGTH) >> INT_TAG_BITS > 1;
        uint64_t digits = watch_field(walker, name, PY_INT_DIGITS);
        snprintf(out->name, sizeof(out->name), "Task-%" PRIu64,
                 (digits & UINT32_MAX) + (is_long ? digits >> 32 << INT_DIGIT_BITS : 0));
    }
    out->identity.name_hash = XXH3_64bits(out->name, strlen(out->name));
}

// A future that is done has passed on its callbacks, with the one that wakes the task.
static bool is_pending(struct task_walker *walker, uint64_t future)
{
    enum python_kind kind = python_kind_of(&walker->objects, future);
    if (kind != PY_FUTURE && kind != PY_TASK)
        return future;
    return watch_field(walker, future, PY_FUTURE_CALLBACK) ||
           watch_field(walker, future, PY_FUTURE_CALLBACKS);
}

void task_walk(struct task_walker *walker, uint64_t task, struct walked_task *out)
{
    out->state = TASK_ABSENT;
    out->identity = (struct task_identity){0};
    out->identity_witnesses = out->waiter = out->depth = 0;
    out->is_sound = true;
    watch_field(walker, task - WORD, 0);
    uint64_t root = watch(walker, task + walker->waiter_at + WORD);
    enum python_kind kind = python_kind_of(&walker->objects, root);
    if (python_kind_of(&walker->objects, task) != PY_TASK ||
        (kind != PY_COROUTINE && kind != PY_GENERATOR))
        return;
    out->identity.root_frame = frame_of(walker, root);
    read_name(walker, watch(walker, task + walker->waiter_at + 2 * WORD), out);
    find_heralds(walker, task, &out->identity);
    out->identity_witnesses = walker->objects.memory.witnesses.count;

    int state = state_of(walker, root, out->identity.root_frame);
    if (state >= 0) {
        out->state = state ? TASK_ABSENT : TASK_BUSY;
        return;
    }
    uint64_t waiter = watch(walker, task + walker->waiter_at);
    out->state = is_pending(walker, waiter) ? TASK_SLEEPING : TASK_RUNNABLE;
    out->waiter = out->state == TASK_SLEEPING ? waiter : 0;
    out->is_sound = walk_chain(walker, root, out);
}
