// Usage: compare_derived FILE
// Derives the frame at each instruction of a file from its code alone, and compares it with the
// compiler's CFI. Prints a line "KIND FIRST LAST FUNCTION DETAIL" for each run of instructions that
// has no rule ("none"), another one ("caller", "register"), or CFI that lags behind its code
// ("behind"); and then the totals.
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "code/analysis.h"
#include "rules/cfi.h"
#include "rules/file_program.h"

enum verdict {
    SAME,
    NONE,
    OTHER_CALLER,
    OTHER_REGISTER,
    CFI_BEHIND,
    NOT_COMPARED,
    VERDICT_COUNT
};

struct comparison {
    const struct arch *arch;
    const struct program *program;
    struct cfi *cfi;
    struct cfi_rows rows;
    struct rule_draft theirs;
    struct rule_step cfa_at_branch; // if the last instruction was one
    long counts[VERDICT_COUNT];
    // The run in hand.
    enum verdict verdict;
    uint64_t first, last, function;
    char detail[64];
};

static bool find_row(struct comparison *comparison, uint64_t address)
{
    struct cfi_function function;
    if (address >= comparison->rows.function.end) {
        if (!cfi_find_function(comparison->cfi, address, &function))
            return false;
        cfi_rows_begin(&comparison->rows, &function);
        comparison->theirs.end = 0;
    }
    if (address >= comparison->theirs.end)
        cfi_rows_find(&comparison->rows, address, &comparison->theirs);
    return comparison->theirs.rule.kind == RULE_STEPS;
}

// What a rule gives, in the terms of a frame. Unknown for an expression.
static struct value evaluate(const struct frame *frame, const struct rule_step *step)
{
    if (step->kind != STEP_SAVED && step->kind != STEP_VALUE)
        return (struct value){0};
    struct value value = step->base == REGISTER_CFA ? (struct value){ORIGIN_CFA, 0}
                                                    : frame_register(frame, step->base);
    value.offset += step->offset;
    return step->kind == STEP_SAVED ? frame_load(frame, value) : value;
}

static struct rule_step step_for(const struct rule_draft *draft, uint8_t target)
{
    for (size_t i = 1; i < draft->rule.step_count; i++) {
        if (draft->steps[i].target == target)
            return draft->steps[i];
    }
    return (struct rule_step){.target = target, .kind = STEP_VALUE, .base = target};
}

// Compilers go on naming a slot after its register has been popped.
static bool is_stale(const struct frame *frame, const struct arch *arch,
                     const struct rule_step *step)
{
    return step->kind == STEP_SAVED && step->base == REGISTER_CFA &&
           -step->offset > frame_depth(frame, arch) &&
           value_equal(frame_register(frame, step->target), callers_value(step->target));
}

// A loop that touches each page of a large frame ends when the stack pointer meets a register. The
// CFI then changes from that register to the stack pointer, and both are right.
static struct rule_step cfa_to_follow(const struct comparison *comparison,
                                      const struct frame *frame)
{
    struct rule_step now = comparison->theirs.steps[0], before = comparison->cfa_at_branch;
    bool ends_loop = before.kind == STEP_VALUE && before.offset == now.offset &&
                     now.base == comparison->arch->sp &&
                     frame_depth(frame, comparison->arch) == DEPTH_UNKNOWN;
    return ends_loop ? before : now;
}

// The compiler's rule is followed in the derived frame, and must find what that says is there.
static enum verdict judge(struct comparison *comparison, const struct frame *frame, char *detail)
{
    const struct arch *arch = comparison->arch;
    const struct rule_draft *theirs = &comparison->theirs;
    struct rule_draft ours;
    rule_draft_only(&ours, RULE_NONE);
    if (frame)
        frame_to_rule(frame, arch, &ours);
    if (ours.rule.kind == RULE_NONE)
        return NONE;
    if (theirs->steps[0].kind != STEP_VALUE)
        return NOT_COMPARED;
    sprintf(detail, "cfi=r%d%+d derived=r%d%+d", theirs->steps[0].base, theirs->steps[0].offset,
            ours.steps[0].base, ours.steps[0].offset);
    struct rule_step cfa = cfa_to_follow(comparison, frame);
    if (!value_equal(evaluate(frame, &cfa), (struct value){ORIGIN_CFA, 0}))
        return OTHER_CALLER;
    uint64_t wanted = arch->callee_saved & frame_kept_registers(frame);
    for (uint8_t target = arch->register_count; target-- > 0;) {
        struct rule_step step = step_for(theirs, target);
        bool is_return_address = target == arch->return_address;
        if ((!is_return_address && !(wanted >> target & 1)) || step.kind > STEP_VALUE ||
            value_equal(evaluate(frame, &step), callers_value(target)) ||
            is_stale(frame, arch, &step))
            continue;
        sprintf(detail, "r%d", target);
        return is_return_address ? OTHER_CALLER : OTHER_REGISTER;
    }
    return SAME;
}

// Whether the function's CFI contradicts itself: an instruction moves the stack pointer, the CFA
// counts from that, and the row stays the same. Such CFI holds at calls at best.
static bool is_behind(const struct comparison *comparison, const struct analyzed_instruction *at)
{
    static struct comparison again;
    const struct cfi_function *function = &comparison->rows.function;
    uint8_t sp = comparison->arch->sp;
    struct effect_reader reader;
    struct effects effects;
    again = (struct comparison){.cfi = comparison->cfi};
    effect_reader_start(&reader, comparison->program, function->start);
    while (!flow_is_call(at->flow) && find_row(&again, reader.address)) {
        struct rule_step cfa = again.theirs.steps[0];
        effect_reader_next(&reader, &effects);
        if (reader.address >= function->end)
            break;
        find_row(&again, reader.address);
        for (const struct move *move = effects.moves; move < effects.moves + effects.move_count;
             move++) {
            if (move->kind == MOVE_ADD && move->reg == sp && move->offset && cfa.base == sp &&
                !memcmp(&cfa, &again.theirs.steps[0], sizeof(cfa)))
                return true;
        }
    }
    return false;
}

static void end_run(const struct comparison *comparison)
{
    static const char *const names[VERDICT_COUNT] = {[NONE] = "none",
                                                     [OTHER_CALLER] = "caller",
                                                     [OTHER_REGISTER] = "register",
                                                     [CFI_BEHIND] = "behind"};
    if (names[comparison->verdict])
        printf("%s %" PRIx64 " %" PRIx64 " %" PRIx64 " %s\n", names[comparison->verdict],
               comparison->first, comparison->last, comparison->function, comparison->detail);
}

static void compare(void *context, const struct analyzed_instruction *at)
{
    struct comparison *comparison = context;
    // Padding that nothing leads to never runs.
    bool is_filler = at->flow == FLOW_PADDING || at->flow == FLOW_STOP;
    if ((is_filler && !at->frame) || at->starts_thread || !find_row(comparison, at->address))
        return;
    char detail[sizeof(comparison->detail)] = "";
    enum verdict verdict = judge(comparison, at->frame, detail);
    if ((verdict == OTHER_CALLER || verdict == OTHER_REGISTER) && is_behind(comparison, at))
        verdict = CFI_BEHIND;
    comparison->counts[verdict]++;
    if (verdict != comparison->verdict || comparison->function != comparison->rows.function.start) {
        end_run(comparison);
        comparison->verdict = verdict;
        comparison->first = at->address;
        comparison->function = comparison->rows.function.start;
        memcpy(comparison->detail, detail, sizeof(detail));
    }
    comparison->last = at->address;
    comparison->cfa_at_branch = at->flow == FLOW_BRANCH ? comparison->theirs.steps[0]
                                                        : (struct rule_step){.kind = STEP_LOST};
}

int main(int argc, char **argv)
{
    static struct comparison comparison;
    static struct file_program code;
    struct elf_file *file = elf_file_open(open(argv[argc - 1], O_RDONLY), NULL);
    GElf_Shdr text;
    if (!file || !elf_file_find_section(file, ".text", &text))
        return 1;
    comparison.arch = arch_of_machine(file->header.e_machine);
    comparison.cfi = cfi_open_eh_frame(file, comparison.arch);
    if (!comparison.cfi || !file_program_select(&code, file, comparison.arch, text.sh_addr))
        return 1;
    const struct program *program = comparison.program = &code.program;
    uint64_t start = clock_read(CLOCK_PROCESS_CPUTIME_ID);
    struct analysis *analysis = analysis_new(
        program, program->address, program->address + MIN(program->bytes.size, MAX_ANALYSIS_SIZE));
    uint64_t time = clock_read(CLOCK_PROCESS_CPUTIME_ID) - start;
    analysis_visit(analysis, compare, &comparison);
    end_run(&comparison);
    const long *counts = comparison.counts;
    printf("total same=%ld none=%ld caller=%ld register=%ld behind=%ld not_compared=%ld ms=%" PRIu64
           "\n",
           counts[SAME], counts[NONE], counts[OTHER_CALLER], counts[OTHER_REGISTER],
           counts[CFI_BEHIND], counts[NOT_COMPARED], (uint64_t)(time / MILLISECOND));
    fflush(stdout);
    _exit(0);
}
