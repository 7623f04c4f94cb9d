// Recognizes CPython. All that this takes is in its file, so the process may be gone already.
#include "runtime/python/python.h"

#include "runtime/python/layout.h"
#include "runtime/python/stripped.h"
#include "runtime/python/tasks.h"

static const char *const symbols[PYTHON_SYMBOL_COUNT + 1] = {
    [PYTHON_EVAL] = "_PyEval_EvalFrameDefault",
    [PYTHON_RUNTIME] = "_PyRuntime",
    [PYTHON_VERSION] = "Py_Version",
    [PYTHON_NEW_IN_3_9] = "PyCMethod_New",
    [PYTHON_NEW_IN_3_10] = "Py_NewRef",
    [PYTHON_TRACES_REFERENCES] = "_Py_ForgetReference",
    [PYTHON_MAIN] = "Py_BytesMain",
    [PYTHON_TYPE_OF_TYPES] = "PyType_Type",
};

static struct reader bytes_of(const struct found_symbol *symbol)
{
    return reader_of(symbol->bytes, symbol->byte_count);
}

// As PY_VERSION_HEX >> 16; 0 for anything before 3.9.
static unsigned version_of(const struct found_symbol *found)
{
    struct reader version = bytes_of(&found[PYTHON_VERSION]);
    if (found[PYTHON_VERSION].address)
        return reader_u32(&version) >> 16;
    return found[PYTHON_NEW_IN_3_10].address ? 0x30a : found[PYTHON_NEW_IN_3_9].address ? 0x309 : 0;
}

static bool find_layout(const struct runtime_image *image, struct python *python)
{
    const struct found_symbol *found = image->symbols;
    unsigned version = version_of(found);
    python->minor = version & 0xff;
    bool has_long_headers = found[PYTHON_TRACES_REFERENCES].address && python->minor < 13;
    // From 3.11 on, the frames tell where their loops are.
    bool lacks_loop = !found[PYTHON_EVAL].address && python->minor < 11;
    if (version >> 8 == 3 && found[PYTHON_RUNTIME].address && !has_long_headers && !lacks_loop &&
        python_layout_find(python->minor, bytes_of(&found[PYTHON_RUNTIME]), &python->layout))
        return true;
    bool lacks_symbols =
        version >= 0x300 + OLDEST_PYTHON && (!found[PYTHON_RUNTIME].address || lacks_loop);
    AUTO_FREE char *unknown =
        xasprintf(lacks_symbols ? "Python %u.%u without its symbols"
                                : "a build of Python %u.%u that profd does not know",
                  version >> 8, python->minor);
    const char *unnumbered = found[PYTHON_VERSION].address
                                 ? "a Python that does not tell its version"
                                 : "a Python older than 3.9";
    runtime_say_unreadable(image, version ? unknown : unnumbered,
                           lacks_symbols ? "link it with -rdynamic, or do not strip it" : NULL);
    python->minor = 0;
    return false;
}

static void *attach(const struct runtime_sample *sample, const struct runtime_image *image)
{
    struct python python = {
        .object_id = image->mapping->object->id,
        .eval_start = runtime_image_address(image, PYTHON_EVAL),
        .eval_size = image->symbols[PYTHON_EVAL].size,
    };
    if (find_layout(image, &python)) {
        python.runtime = runtime_image_address(image, PYTHON_RUNTIME);
        python.objects =
            python_object_layout_of(python.minor, bytes_of(&image->symbols[PYTHON_RUNTIME]));
        struct heap_plan plan;
        memset(&plan, 0, sizeof(plan));
        plan.kind = HEAP_PYTHON;
        plan.python.runtime = image->symbols[PYTHON_RUNTIME].address;
        plan.python.layout = python.layout;
        bool is_executable = image->mapping->backing == sample->target->process->exe;
        plan.anchor = is_executable ? ANCHOR_CODE_START : ANCHOR_IMPORT;
        plan.address = is_executable ? image->code_start : image->symbols[PYTHON_MAIN].address;
        if (!is_executable && !plan.address) {
            plan.anchor = ANCHOR_GIVEN;
            plan.address = image->bias;
        }
        // In every build, an object's type comes just before its length.
        plan.witness_to = image->symbols[PYTHON_TYPE_OF_TYPES].address;
        plan.witness_at = plan.witness_to + python.layout.object_length - sizeof(uint64_t);
        process_plan_init(&python.plan, sample->target->plans, &plan, image->bias);
    }
    return xmemdup(&python, sizeof(python));
}

static void detach(void *state)
{
    struct python *python = state;
    process_plan_withdraw(&python->plan);
    free(python);
}

static bool has_loop(const struct python *python, const struct user_stack *stack)
{
    for (size_t i = 0; i < stack->depth; i++) {
        if (stack->frames[i].address - python->eval_start < python->eval_size)
            return true;
    }
    return false;
}

static void rewrite(void *state, const struct runtime_sample *sample, struct stack_edits *edits)
{
    struct python *python = state;
    size_t before = edits->list.count;
    edits->is_cut |= sample->sample->record->is_heap_lost;
    python_merge(python, sample, process_plan_bytes(&python->plan, sample->sample), edits);
    bool lacks_frames = edits->list.count == before && has_loop(python, sample->stack);
    edits->lacks_frames |= lacks_frames;
    if (python->minor && !sample->target->process->replaced_at)
        process_plan_follow(&python->plan, &sample->target->own_plans, sample->sample,
                            lacks_frames);
    sample->target->needs_own_plan |= python->plan.needs_process;
}

static struct task_reader *new_task_reader(const void *state, pid_t pid)
{
    const struct python *python = state;
    struct python_process process = {.minor = python->minor,
                                     .runtime = python->runtime,
                                     .layout = python->layout,
                                     .objects = python->objects};
    return python->minor ? asyncio_reader_new(pid, &process) : NULL;
}

// Under `-X perf`, a few generated instructions call each evaluation loop. They push one word,
// which in some versions is the frame pointer.
static bool step(void *state, const struct runtime_sample *sample, struct unwind_step *step)
{
    const struct python *python = state;
    const struct unwind_frame *frame = step->frame;
    const struct arch *arch = step->state->arch;
    struct registers *registers = &step->state->registers;
    if (!mapping_is_generated(frame->mapping) || arch != &arch_x86_64 || step->was_interrupted ||
        frame == sample->stack->frames ||
        frame[-1].address - python->eval_start >= python->eval_size)
        return false;
    const size_t word = sizeof(uint64_t);
    uint64_t fp;
    // In the others, the word is whatever was there, and the register is still the caller's.
    if (registers_get(registers, arch->fp, &fp) && fp == frame->sp)
        stack_memory_read(step->state->memory, fp, word, &registers->values[arch->fp]);
    step->ending = stack_memory_read(step->state->memory, frame->sp + word, word, &registers->pc);
    registers->values[arch->sp] = frame->sp + 2 * word;
    return true;
}

const struct runtime python_runtime = {
    .name = "Python",
    .supported = "CPython 3.9 to 3.14",
    .symbols = symbols,
    .recognize = python_recognize,
    .examine = python_recover_symbols,
    .reads_only_for_jit = true,
    .attach = attach,
    .detach = detach,
    .step = step,
    .rewrite = rewrite,
    .new_task_reader = new_task_reader,
};
