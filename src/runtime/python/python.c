// Recognizes CPython. All that this takes is in its file, so the process may be gone already.
#include "runtime/python/python.h"

#include "base/log.h"
#include "runtime/python/layout.h"

enum symbol {
    EVAL,
    RUNTIME,
    VERSION, // since 3.11
    NEW_IN_3_9,
    NEW_IN_3_10,
    TRACES_REFERENCES, // a build whose objects have a longer header
    SYMBOL_COUNT,
};

static const char *const symbols[SYMBOL_COUNT + 1] = {
    [EVAL] = "_PyEval_EvalFrameDefault",
    [RUNTIME] = "_PyRuntime",
    [VERSION] = "Py_Version",
    [NEW_IN_3_9] = "PyCMethod_New",
    [NEW_IN_3_10] = "Py_NewRef",
    [TRACES_REFERENCES] = "_Py_ForgetReference",
};

static struct reader bytes_of(const struct found_symbol *symbol)
{
    return reader_of(symbol->bytes, symbol->byte_count);
}

// As PY_VERSION_HEX >> 16; 0 for anything before 3.9.
static unsigned version_of(const struct found_symbol *found)
{
    struct reader version = bytes_of(&found[VERSION]);
    if (found[VERSION].address)
        return reader_u32(&version) >> 16;
    return found[NEW_IN_3_10].address ? 0x30a : found[NEW_IN_3_9].address ? 0x309 : 0;
}

static bool find_layout(const struct runtime_image *image, struct python *python)
{
    const struct found_symbol *found = image->symbols;
    unsigned version = version_of(found);
    python->minor = version & 0xff;
    bool has_long_headers = found[TRACES_REFERENCES].address && python->minor < 13;
    if (version >> 8 == 3 && found[RUNTIME].address && !has_long_headers &&
        python_layout_find(python->minor, bytes_of(&found[RUNTIME]), &python->layout))
        return true;
    AUTO_FREE char *what = version ? xasprintf("a build of Python %u.%u that profd does not know",
                                               version >> 8, python->minor)
                                   : xstrdup("a Python older than 3.9");
    log_once(image->said_notice, "%s is %s, so its stacks have only native frames",
             image->mapping->backing->path, what);
    return false;
}

static void *attach(const struct runtime_sample *sample, const struct runtime_image *image)
{
    struct python python = {
        .object_id = image->mapping->object->id,
        .eval_start = runtime_image_address(image, EVAL),
        .eval_size = image->symbols[EVAL].size,
    };
    if (!find_layout(image, &python))
        return NULL;
    struct heap_plan plan = {.kind = HEAP_PYTHON,
                             .python = {runtime_image_address(image, RUNTIME), python.layout}};
    target_set_heap_plan(sample->target, &plan);
    return xmemdup(&python, sizeof(python));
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
    .never_reads = true,
    .attach = attach,
    .detach = free,
    .step = step,
    .rewrite = python_rewrite,
};
