#include "runtime/php/jit.h"

#include "unwind/rule_tables.h"

#define WORD sizeof(uint64_t)
#define STACK_ALIGNMENT (2 * WORD)
// They take 3 to 6 KiB.
#define MAX_STUBS_SIZE (32 * KIB)
// On arm64, an exit's stub saves 64 registers below the interpreter's frame.
#define MAX_ARM64_PUSHED KIB
// Looking may take about a hundredth of a CPU.
#define DEBT_PER_LOOK (20 * MILLISECOND)
#define MAX_DEBT SECOND

void php_jit_free(struct php_jit *php)
{
    free((void *)php->stubs.code.data);
}

// The buffer's last word says where its stubs end. One of those halts the VM by a jump into the
// interpreter, but only in a build whose JIT shares the interpreter's frame.
static void look_for_buffer(struct php_jit *php, const struct runtime_sample *sample,
                            uint64_t start, uint64_t end)
{
    struct target *target = sample->target;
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
        struct php_stubs stubs = {
            .arch = sample->input->arch, .code = reader_of(code, size), .address = start};
        php->in_interpreter = php_stubs_find_jump(&stubs, php->interpreter, php->interpreter_end);
        if (php->in_interpreter) {
            php->stubs = stubs;
            php->stubs.code = reader_of(TAKE_PTR(code), size);
            php->buffer_end = end;
            return;
        }
    }
    php->others[php->other_count++ % MAX_OTHER_MAPPINGS] = end;
}

bool php_jit_has(const struct php_jit *php, uint64_t address)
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

static enum stack_ending leave_interpreter(const struct php_jit *php,
                                           const struct unwind_input *input,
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

// The stack pointer of the interpreter, if its rule lets the frame pointer tell; else 0.
static uint64_t find_interpreter_sp(const struct php_jit *php, const struct unwind_input *input,
                                    uint64_t fp)
{
    const struct rule *rule = find_in_file(input, php->in_interpreter, 0).rule;
    if (!rule || rule->kind != RULE_STEPS || !rule->saved_span)
        return 0;
    const struct rule_step *steps = rule_steps(rule);
    if (steps->base == arch_arm64.fp)
        return fp;
    for (size_t i = 1; i < rule->step_count; i++) {
        if (steps[i].target == arch_arm64.fp && steps[i].kind == STEP_SAVED)
            return fp - steps[i].offset - steps->offset;
    }
    return 0;
}

// Compiled code leaves the frame pointer alone. Only a stub that is called has a frame record.
static enum stack_ending step_on_arm64(const struct php_jit *php, const struct unwind_input *input,
                                       struct unwind_step *step)
{
    struct registers *registers = &step->state->registers;
    uint64_t fp, link, *sp = &registers->values[arch_arm64.sp];
    if (!registers_get(registers, arch_arm64.fp, &fp) ||
        stack_memory_read(step->state->memory, fp + WORD, WORD, &link) != STACK_WHOLE)
        return STACK_NO_RULE;
    if (php_jit_has(php, link)) {
        registers->pc = link;
        registers->known = 1ULL << arch_arm64.fp | 1ULL << arch_arm64.sp;
        *sp = fp + 2 * WORD;
        return stack_memory_read(step->state->memory, fp, WORD, &registers->values[arch_arm64.fp]);
    }
    uint64_t interpreter_sp = find_interpreter_sp(php, input, fp);
    if (interpreter_sp - *sp > MAX_ARM64_PUSHED)
        return STACK_NO_RULE;
    *sp = interpreter_sp;
    return leave_interpreter(php, input, step->state);
}

static enum stack_ending step_on_x86(const struct php_jit *php, const struct unwind_input *input,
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
    return ending != STACK_WHOLE || php_jit_has(php, registers->pc) ? ending : STACK_NO_RULE;
}

bool php_jit_step(struct php_jit *php, const struct runtime_sample *sample,
                  struct unwind_step *step)
{
    const struct mapping *mapping = step->frame->mapping;
    if (!php->in_interpreter && mapping_is_generated(mapping))
        look_for_buffer(php, sample, mapping->start, mapping->end);
    if (!php_jit_has(php, step->frame->address))
        return false;
    step->ending =
        (php->stubs.arch == &arch_arm64 ? step_on_arm64 : step_on_x86)(php, sample->input, step);
    return true;
}
