// Steps over the code of PHP's JIT (ext/opcache/jit).
//
// The interpreter, execute_ex(), jumps to that code, which goes on in the interpreter's frame. So
// the interpreter's own rule leads to the caller, once what the stubs have pushed is taken off.
#include "base/pacing.h"
#include "runtime/php/stubs.h"
#include "runtime/runtime.h"
#include "unwind/rule_tables.h"

#define WORD sizeof(uint64_t)
#define STACK_ALIGNMENT (2 * WORD)
// They take 3 to 6 KiB.
#define MAX_STUBS_SIZE (32 * KIB)
// PCRE's code lies in further mappings, which are then not looked at again.
#define MAX_OTHER_MAPPINGS 16
// Looking may take about a hundredth of a CPU.
#define DEBT_PER_LOOK (20 * MILLISECOND)
#define MAX_DEBT SECOND

struct php {
    uint64_t interpreter, interpreter_end;
    uint64_t in_interpreter; // where its frame is whole; 0 until the buffer is found
    struct php_stubs stubs;
    uint64_t buffer_end;
    uint64_t others[MAX_OTHER_MAPPINGS]; // their ends
    size_t other_count;
    struct debt looking;
};

static void *attach(const struct runtime_sample *sample, const struct runtime_image *image)
{
    uint64_t interpreter = runtime_image_address(image, 1);
    if (sample->input->arch != &arch_x86_64 || !interpreter)
        return NULL;
    struct php *php = NEW(struct php);
    php->interpreter = interpreter;
    php->interpreter_end = interpreter + image->symbols[1].size;
    return php;
}

static void detach(void *state)
{
    struct php *php = state;
    free((void *)php->stubs.code.data);
    free(php);
}

// The buffer's last word says where its stubs end. One of those halts the VM by a jump into the
// interpreter, but only in a build whose JIT shares the interpreter's frame.
static void look_for_buffer(struct php *php, struct target *target, uint64_t start, uint64_t end)
{
    for (size_t i = 0; i < MAX_OTHER_MAPPINGS; i++) {
        if (php->others[i] == end)
            return;
    }
    uint64_t now = clock_monotonic(), stubs_end;
    if (debt_exceeds(&php->looking, MAX_DEBT, now) || !target_may_wait(target))
        return;
    debt_add(&php->looking, DEBT_PER_LOOK, now);
    if (!target_read(target, end - WORD, &stubs_end, WORD))
        return;
    size_t size = stubs_end - start;
    if (size && size <= MAX_STUBS_SIZE) {
        AUTO_FREE void *code = xcalloc(1, size);
        if (!target_read(target, start, code, size))
            return;
        struct php_stubs stubs = {.code = reader_of(code, size), .address = start};
        php->in_interpreter = php_stubs_find_jump(&stubs, php->interpreter, php->interpreter_end);
        if (php->in_interpreter) {
            php->stubs = (struct php_stubs){.code = reader_of(TAKE_PTR(code), size), start};
            php->buffer_end = end;
            return;
        }
    }
    php->others[php->other_count++ % MAX_OTHER_MAPPINGS] = end;
}

static bool is_in_buffer(const struct php *php, uint64_t address)
{
    return address >= php->stubs.address && address < php->buffer_end;
}

static struct cached_rule find_in_file(const struct unwind_input *input, uint64_t address,
                                       uint64_t view)
{
    struct mapping *mapping = address_space_find(input->space, address);
    return mapping && !mapping_is_generated(mapping)
               ? input->find_rule(input->context, mapping,
                                  mapping_offset_of(mapping, address) | view)
               : (struct cached_rule){0};
}

static enum stack_ending leave_interpreter(const struct php *php, const struct unwind_input *input,
                                           struct frame_state *state)
{
    const struct rule *rule = find_in_file(input, php->in_interpreter, 0).rule;
    enum stack_ending ending =
        rule && rule->kind == RULE_STEPS ? rule_follow(rule, state) : STACK_NO_RULE;
    if (ending != STACK_WHOLE)
        return ending;
    struct cached_rule call = find_in_file(input, state->registers.pc - 1, RULE_VIEW_CALLS);
    return call.rule && !call.cannot_return_here ? STACK_WHOLE : STACK_NO_RULE;
}

static enum stack_ending step_to_caller(const struct php *php, const struct unwind_input *input,
                                        struct unwind_step *step)
{
    struct registers *registers = &step->state->registers;
    uint64_t *sp = &registers->values[arch_x86_64.sp];
    // Outside the stubs, only the number of an exit is ever pushed.
    int64_t rise = step->was_interrupted ? *sp % STACK_ALIGNMENT : 0;
    if (step->frame->address - php->stubs.address < php->stubs.code.size &&
        !php_stubs_find_rise(&php->stubs, registers->pc, &rise))
        return STACK_NO_RULE;
    *sp += rise;
    if (*sp % STACK_ALIGNMENT == 0)
        return leave_interpreter(php, input, step->state);
    // A stub that was called.
    enum stack_ending ending = stack_memory_read(step->state->memory, *sp, WORD, &registers->pc);
    *sp += WORD;
    registers->known &= arch_x86_64.callee_saved | 1ULL << arch_x86_64.sp;
    return ending != STACK_WHOLE || is_in_buffer(php, registers->pc) ? ending : STACK_NO_RULE;
}

static bool step(void *state, const struct runtime_sample *sample, struct unwind_step *step)
{
    struct php *php = state;
    const struct mapping *mapping = step->frame->mapping;
    if (!php->in_interpreter && mapping_is_generated(mapping))
        look_for_buffer(php, sample->target, mapping->start, mapping->end);
    if (!is_in_buffer(php, step->frame->address))
        return false;
    step->ending = step_to_caller(php, sample->input, step);
    return true;
}

const struct runtime php_runtime = {
    .name = "PHP",
    .supported = "whole stacks through the JIT code of 8 on x86-64, without PHP names",
    .symbols = (const char *const[]){"zend_vm_kind", "execute_ex", NULL},
    .reads_only_for_jit = true,
    .attach = attach,
    .detach = detach,
    .step = step,
};
