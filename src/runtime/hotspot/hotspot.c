// Java frames of the HotSpot JVM; docs/runtimes.md describes the method.
#include "base/log.h"
#include "runtime/hotspot/walk.h"
#include "runtime/runtime.h"

// A JVM has about a hundred.
#define MAX_STUB_NAMES 512
// In one sample, with those that are inlined.
#define MAX_ACTIVATIONS (8 * (size_t)MAX_USER_FRAMES)

#define MAX_ASSEMBLY_SIZE (2 * KIB)

// What a step leaves in a frame's notes: a run of activations, or if that is empty a stub's name.
enum {
    NOTE_FIRST,
    NOTE_COUNT,
};

struct hotspot {
    struct java_walk walk;
    struct intern stub_names;
    uint64_t assembly; // or 0
    bool *said_notice;
};

static void *attach(const struct runtime_sample *sample, const struct runtime_image *image)
{
    if (sample->input->arch != &arch_x86_64) {
        log_once(image->said_notice, "%s: Java methods are named only on x86-64",
                 image->mapping->backing->path);
        return NULL;
    }
    uint64_t symbols[JVM_SYMBOL_COUNT];
    for (size_t i = 0; i < JVM_SYMBOL_COUNT; i++)
        symbols[i] = runtime_image_address(image, i);
    struct hotspot *hotspot = NEW(struct hotspot);
    hotspot->walk = (struct java_walk){.jvm = jvm_new(symbols)};
    hotspot->assembly = symbols[ASSEMBLY_START];
    hotspot->said_notice = image->said_notice;
    return hotspot;
}

static void detach(void *state)
{
    struct hotspot *hotspot = state;
    jvm_free(hotspot->walk.jvm);
    vec_free(&hotspot->walk.activations);
    intern_free(&hotspot->stub_names);
    free(hotspot);
}

static bool is_ready(struct hotspot *hotspot, const struct runtime_sample *sample)
{
    struct jvm *jvm = hotspot->walk.jvm;
    enum jvm_status status = jvm_begin_sample(jvm, sample->target, sample->sample->record->time);
    if (status == JVM_UNSUPPORTED)
        log_once(hotspot->said_notice,
                 "process %d runs HotSpot %u, whose Java methods profd cannot name; its stacks "
                 "keep their native frames (known are " JVM_VERSIONS ")",
                 sample->target->process->pid, jvm_version(jvm));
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

static bool step(void *state, const struct runtime_sample *sample, struct unwind_step *step)
{
    struct hotspot *hotspot = state;
    struct java_walk *walk = &hotspot->walk;
    struct unwind_frame *frame = step->frame;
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
    }
    size_t count = walk->activations.count - first;
    frame->notes[NOTE_FIRST] = count ? first : keep_stub_name(hotspot, walk->stub);
    frame->notes[NOTE_COUNT] = count;
    return true;
}

// A load can reveal a release, after which the methods that were not asked for are in doubt too.
static void load_methods(struct java_walk *walk)
{
    for (int round = 0; round < 2; round++) {
        bool is_needed = false;
        VEC_FOREACH (activation, &walk->activations)
            is_needed |= jvm_want_method(walk->jvm, activation->method);
        if (!is_needed)
            return;
        jvm_load_methods(walk->jvm);
    }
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

static void rewrite(void *state, const struct runtime_sample *sample, struct stack_edits *edits)
{
    struct hotspot *hotspot = state;
    if (!is_ready(hotspot, sample))
        return;
    load_methods(&hotspot->walk);
    for (size_t i = 0; i < sample->stack->depth; i++) {
        const struct unwind_frame *frame = &sample->stack->frames[i];
        uint32_t location;
        if (frame->stepper == hotspot && name_frame(hotspot, frame, edits->table, &location))
            stack_edits_replace(edits, i, location);
    }
    hotspot->walk.activations.count = 0;
}

const struct runtime hotspot_runtime = {
    .name = "Java",
    .supported = "HotSpot " JVM_VERSIONS " on x86-64",
    .symbols = jvm_symbol_names,
    .attach = attach,
    .detach = detach,
    .step = step,
    .rewrite = rewrite,
};
