// Java frames of the HotSpot JVM; docs/runtimes.md describes the method.
#include <xxhash.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/notices.h"
#include "base/random.h"
#include "base/text.h"
#include "runtime/hotspot/continuations.h"
#include "runtime/runtime.h"

// A JVM has about a hundred.
#define MAX_STUB_NAMES 512

// For when the JVM could not be asked for the candidates.
#define UNKNOWN_SHARED_TIME "[caller or inlined code]"

// Stands for frames of a virtual thread that could not be had.
#define UNKNOWN_FROZEN_FRAMES "[frozen frames]"

#define MAX_LOADS 2
#define MAX_ASSEMBLY_SIZE (2 * KIB)

// What a step leaves in a frame's notes: a run of activations, or if that is empty a stub's name.
enum {
    NOTE_FIRST,
    NOTE_COUNT,
};
// In place of a count: the frame stands for those of the continuation.
#define FROZEN_FRAMES UINT64_MAX

struct hotspot {
    struct java_walk walk;
    struct continuations continuations;
    struct intern stub_names;
    VEC(struct stack_edit) named; // the frames of the sample in hand
    // Stands on the leaf for time that may be an inlined method's; empty if there is no such doubt.
    struct buffer shared_time;
    bool has_gap;      // among its frozen frames
    uint64_t salt;     // keeps its shortcuts apart from those of other JVMs
    uint64_t assembly; // or 0
    bool *said_notice;
};

static void *attach(const struct runtime_sample *sample, const struct runtime_image *image)
{
    const struct arch *arch = sample->input->arch;
    uint64_t symbols[JVM_SYMBOL_COUNT];
    for (size_t i = 0; i < JVM_SYMBOL_COUNT; i++)
        symbols[i] = runtime_image_address(image, i);
    struct hotspot *hotspot = NEW(struct hotspot);
    hotspot->walk = (struct java_walk){.jvm = jvm_new(symbols, arch)};
    hotspot->assembly = arch == &arch_x86_64 ? symbols[ASSEMBLY_START] : 0;
    hotspot->continuations.is_musl = image->lookup->is_musl;
    hotspot->salt = random_u64();
    hotspot->said_notice = image->said_notice;
    return hotspot;
}

static void detach(void *state)
{
    struct hotspot *hotspot = state;
    jvm_free(hotspot->walk.jvm);
    vec_free(&hotspot->walk.activations);
    continuations_free(&hotspot->continuations);
    vec_free(&hotspot->named);
    buffer_free(&hotspot->shared_time);
    intern_free(&hotspot->stub_names);
    free(hotspot);
}

static size_t memory(const void *state)
{
    return jvm_memory(((const struct hotspot *)state)->walk.jvm);
}

static void forget(void *state)
{
    jvm_forget(((struct hotspot *)state)->walk.jvm);
}

static bool is_ready(struct hotspot *hotspot, const struct runtime_sample *sample)
{
    struct jvm *jvm = hotspot->walk.jvm;
    enum jvm_status status = jvm_begin_sample(jvm, sample->target, sample->sample->record->time);
    if (status == JVM_UNSUPPORTED && !*hotspot->said_notice) {
        notice_say("process %d runs HotSpot %u, whose Java methods profd cannot name; its stacks "
                   "keep their native frames (known are " JVM_VERSIONS ")",
                   sample->target->process->pid, jvm_layout(jvm)->version);
        *hotspot->said_notice = true;
    }
    return status == JVM_READY;
}

static uint32_t keep_stub_name(struct hotspot *hotspot, const char *name)
{
    if (!*name)
        return INTERN_NONE;
    return intern_count(&hotspot->stub_names) < MAX_STUB_NAMES
               ? intern_add(&hotspot->stub_names, name, strlen(name))
               : intern_find(&hotspot->stub_names, name, strlen(name));
}

// The JVM's routines for spinning and copying have no CFI, and neither call nor push.
static bool step_from_assembly(const struct hotspot *hotspot, const struct unwind_input *input,
                               struct unwind_step *step)
{
    struct unwind_frame *frame = step->frame;
    struct registers *registers = &step->state->registers;
    if (!step->was_interrupted || frame->address - hotspot->assembly >= MAX_ASSEMBLY_SIZE)
        return false;
    uint64_t offset = mapping_offset_of(frame->mapping, frame->address);
    const struct rule *rule = input->find_rule(input->context, frame->mapping, offset).rule;
    if (!rule || rule->kind != RULE_NONE)
        return false;
    step->ending =
        stack_memory_read(step->state->memory, frame->sp, sizeof(uint64_t), &registers->pc);
    registers->values[input->arch->sp] += sizeof(uint64_t);
    frame->notes[NOTE_FIRST] = INTERN_NONE;
    frame->notes[NOTE_COUNT] = 0;
    return true;
}

static void note_shared_time(struct hotspot *hotspot, uint64_t address, size_t innermost)
{
    struct java_walk *walk = &hotspot->walk;
    const char *name = jvm_shared_time(walk->jvm, address) ?: UNKNOWN_SHARED_TIME;
    buffer_puts(&hotspot->shared_time, name);
    // The line was that of a point nearby, and would now pass for that of a call.
    if (*name)
        walk->activations.items[innermost].bytecode = NO_BYTECODE;
}

static bool step(void *state, const struct runtime_sample *sample, struct unwind_step *step)
{
    struct hotspot *hotspot = state;
    struct java_walk *walk = &hotspot->walk;
    struct unwind_frame *frame = step->frame;
    bool is_leaf = frame == sample->stack->frames;
    if (is_leaf) {
        buffer_truncate(&hotspot->shared_time, 0);
        hotspot->continuations.frames.count = 0;
        walk->activations.count = 0;
    }
    if (!mapping_is_generated(frame->mapping))
        return step_from_assembly(hotspot, sample->input, step);
    if (!is_ready(hotspot, sample) || !code_map_heap(jvm_code_map(walk->jvm), frame->address))
        return false;
    size_t first = walk->activations.count;
    if (first > MAX_ACTIVATIONS) {
        step->ending = STACK_TOO_DEEP;
        walk->stub[0] = '\0';
    } else {
        java_walk_step(walk, sample->input, step);
        if (is_leaf && walk->may_be_inlined)
            note_shared_time(hotspot, frame->address, first);
        if (walk->is_in_continuation_stub)
            continuations_step(&hotspot->continuations, walk, sample, step);
    }
    size_t count = walk->activations.count - first;
    frame->notes[NOTE_FIRST] = count ? first : keep_stub_name(hotspot, walk->stub);
    frame->notes[NOTE_COUNT] = count;
    if (count && walk->is_in_continuation_stub) {
        frame->notes[NOTE_FIRST] = INTERN_NONE;
        frame->notes[NOTE_COUNT] = step->ending == STACK_WHOLE ? FROZEN_FRAMES : 0;
    }
    return true;
}

static bool resolve(struct jvm *jvm, const struct activation *activation,
                    struct runtime_frame *frame)
{
    struct java_method *method = jvm_method(jvm, activation->method);
    if (!method)
        return false;
    uint64_t bytecode = activation->bytecode;
    if (activation->saved_position && method->bytecode_count) {
        bytecode = activation->saved_position - method->bytecodes;
        if (bytecode >= method->bytecode_count)
            return false;
        if (activation->live_position - method->bytecodes < method->bytecode_count)
            bytecode = activation->live_position - method->bytecodes;
    }
    *frame = (struct runtime_frame){&method->function, bytecode < method->bytecode_count
                                                           ? java_method_line(method, bytecode)
                                                           : 0};
    return true;
}

// Returns false, and the frame stays an address, unless all its methods are known.
static bool name_frame(struct hotspot *hotspot, const struct unwind_frame *frame,
                       struct frame_table *table, uint32_t *location)
{
    struct runtime_frame frames[MAX_INLINE_DEPTH];
    struct runtime_function stub = {0};
    size_t first = frame->notes[NOTE_FIRST], count = frame->notes[NOTE_COUNT];
    size_t kept = MIN(count, MAX_INLINE_DEPTH);
    for (size_t i = 0; i < kept; i++) {
        if (!resolve(hotspot->walk.jvm, &hotspot->walk.activations.items[first + count - kept + i],
                     &frames[i]))
            return false;
    }
    if (!count) {
        if (first == INTERN_NONE)
            return false;
        stub.name = intern_bytes(&hotspot->stub_names, first);
        frames[kept++] = (struct runtime_frame){.function = &stub};
    }
    *location = frame_table_add(table, frames, kept);
    return true;
}

// As name_frame(), with a shortcut for methods that were named before. Asks for those it lacks.
static bool recall_frame(struct hotspot *hotspot, const struct unwind_frame *frame,
                         struct frame_table *table, uint32_t *location, bool *wants_methods)
{
    struct jvm *jvm = hotspot->walk.jvm;
    size_t count = frame->notes[NOTE_COUNT];
    if (!count)
        return name_frame(hotspot, frame, table, location);
    const struct activation *first = &hotspot->walk.activations.items[frame->notes[NOTE_FIRST]];
    uint64_t epoch = jvm_method_epoch(jvm);
    uint64_t key = XXH3_64bits_withSeed(first, count * sizeof(*first), hotspot->salt + epoch);
    if (epoch && frame_table_recall(table, key, location))
        return true;
    if (name_frame(hotspot, frame, table, location)) {
        frame_table_remember(table, key, *location);
        return true;
    }
    for (size_t i = 0; i < count; i++)
        *wants_methods |= jvm_want_method(jvm, first[i].method);
    return false;
}

static uint32_t add_marker(struct frame_table *table, const char *name)
{
    struct runtime_function marker = {.name = name};
    return frame_table_add(table, &(struct runtime_frame){.function = &marker}, 1);
}

// For a moment after a thread has yielded, its frames are both on the stack and in its chunks.
// Gives how many frozen frames to leave out for that, or SIZE_MAX if they do not match.
static size_t count_repeated_frames(struct hotspot *hotspot)
{
    const struct continuations *continuations = &hotspot->continuations;
    const struct activation *all = hotspot->walk.activations.items;
    size_t on_stack = continuations->frames.items[0].first, position = 0, count = 0;
    // This one is the first to thaw, so it is otherwise never frozen in a running thread.
    const struct java_method *innermost = jvm_method(hotspot->walk.jvm, all[on_stack].method);
    if (innermost && !text_equal(innermost->function.name, "jdk.internal.vm.Continuation.yield0"))
        return 0;
    while (position < on_stack && all[position].method != all[on_stack].method)
        position++;
    for (; position < on_stack && count + 1 < continuations->frames.count; count++) {
        struct activation_run run = continuations->frames.items[count];
        for (size_t i = 0; i < run.count; i++) {
            if (all[position++].method != all[run.first + i].method)
                return SIZE_MAX;
        }
    }
    return innermost && count && position == on_stack ? count : SIZE_MAX;
}

static void name_frozen_frames(struct hotspot *hotspot, size_t position, struct frame_table *table,
                               bool *wants_methods)
{
    const struct continuations *continuations = &hotspot->continuations;
    size_t repeated = count_repeated_frames(hotspot);
    bool is_named = repeated != SIZE_MAX;
    for (size_t i = 0; i < continuations->frames.count; i++) {
        struct activation_run run = continuations->frames.items[i];
        struct unwind_frame frame = {.notes = {[NOTE_FIRST] = run.first, [NOTE_COUNT] = run.count}};
        uint32_t location;
        bool is_entry = i + 1 == continuations->frames.count;
        bool has_name = recall_frame(hotspot, &frame, table, &location, wants_methods);
        is_named &= has_name;
        if (is_entry && !(is_named && continuations->is_whole)) {
            hotspot->has_gap = true;
            vec_push(&hotspot->named,
                     {.position = position, .location = add_marker(table, UNKNOWN_FROZEN_FRAMES)});
        }
        if (is_entry ? has_name : is_named && i >= repeated)
            vec_push(&hotspot->named, {.position = position, .location = location});
    }
}

// Returns whether methods should be loaded.
static bool name_stack(struct hotspot *hotspot, const struct user_stack *stack,
                       struct frame_table *table)
{
    bool wants_methods = false;
    hotspot->named.count = 0;
    hotspot->has_gap = false;
    for (size_t i = 0; i < stack->depth; i++) {
        uint32_t location;
        if (stack->frames[i].stepper != hotspot)
            continue;
        if (stack->frames[i].notes[NOTE_COUNT] == FROZEN_FRAMES)
            name_frozen_frames(hotspot, i, table, &wants_methods);
        else if (recall_frame(hotspot, &stack->frames[i], table, &location, &wants_methods))
            vec_push(&hotspot->named, {.position = i, .location = location});
    }
    return wants_methods;
}

static void rewrite(void *state, const struct runtime_sample *sample, struct stack_edits *edits)
{
    struct hotspot *hotspot = state;
    if (!is_ready(hotspot, sample))
        return;
    // A load can reveal a release, after which the methods that were not asked for are in doubt
    // too.
    for (int loads = 0; name_stack(hotspot, sample->stack, edits->table) && loads < MAX_LOADS;
         loads++)
        jvm_load_methods(hotspot->walk.jvm);
    if (hotspot->shared_time.size && hotspot->named.count && !hotspot->named.items->position) {
        stack_edits_insert(edits, 0, add_marker(edits->table, hotspot->shared_time.data));
        edits->may_be_inlined = true;
    }
    buffer_truncate(&hotspot->shared_time, 0);
    VEC_FOREACH (edit, &hotspot->named)
        stack_edits_replace(edits, edit->position, edit->location);
    hotspot->walk.activations.count = 0;
    edits->is_cut |= hotspot->has_gap;
    continuations_end_sample(&hotspot->continuations, sample, edits);
}

const struct runtime hotspot_runtime = {
    .name = "Java",
    .supported = "HotSpot " JVM_VERSIONS,
    .symbols = jvm_symbol_names,
    .attach = attach,
    .detach = detach,
    .memory = memory,
    .forget = forget,
    .step = step,
    .rewrite = rewrite,
};
