// Methods of .NET's CoreCLR; docs/runtimes.md describes the method.
#include "runtime/dotnet/code_cache.h"

// The most that a stub for calls through an interface, or into another assembly, has pushed.
#define MAX_STUB_WORDS 2

static const char *const symbols[] = {"g_dacTable", NULL};

struct dotnet {
    struct code_cache cache;
    struct runtime_function stub;
};

static void examine(const struct elf_file *file, struct symbol_lookup *lookup)
{
    _Static_assert(sizeof(struct clr_layout) <= sizeof(lookup->facts), "it must fit");
    struct clr_layout layout;
    clr_layout_find(&layout, file);
    memcpy(lookup->facts, &layout, sizeof(layout));
}

static void *attach(const struct runtime_sample *sample, const struct runtime_image *image)
{
    struct clr clr = {.machine = sample->input->arch == &arch_arm64 ? &clr_arm64 : &clr_x86_64,
                      .debugger_table = runtime_image_address(image, 0)};
    memcpy(&clr.layout, image->lookup->facts, sizeof(clr.layout));
    if (!clr_layout_is_known(&clr.layout)) {
        AUTO_FREE char *what = xasprintf(".NET %u", clr.layout.version);
        runtime_say_unreadable(image, clr.layout.version ? what : "an unknown version of .NET",
                               "run it with DOTNET_PerfMapEnabled=3");
        return NULL;
    }
    struct dotnet *dotnet = NEW(struct dotnet);
    *dotnet = (struct dotnet){.cache.blank = clr, .stub.name = "[.NET stub]"};
    return dotnet;
}

static void detach(void *state)
{
    struct dotnet *dotnet = state;
    code_cache_free(&dotnet->cache);
    free(dotnet);
}

static size_t memory(const void *state)
{
    return code_cache_memory(&((const struct dotnet *)state)->cache);
}

static void forget(void *state)
{
    code_cache_forget(&((struct dotnet *)state)->cache);
}

// An assembly counts as generated code only once its file has turned out not to be ELF. Asking for
// a rule has it opened.
static bool holds_managed_code(const struct runtime_sample *sample,
                               const struct unwind_frame *frame)
{
    struct mapping *mapping = frame->mapping;
    if (mapping_is_generated(mapping))
        return true;
    if (mapping->object && mapping->object->has_facts && !may_hold_managed_code(sample, mapping))
        return false;
    const struct unwind_input *input = sample->input;
    const struct rule *rule =
        input->find_rule(input->context, mapping, mapping_offset_of(mapping, frame->address)).rule;
    return may_hold_managed_code(sample, mapping) && (!rule || rule->kind == RULE_NONE);
}

// The bytes that the sample brought from where it was taken, if any.
static struct reader leaf_code(const struct runtime_sample *sample, uint64_t pc)
{
    static const uint8_t unknown[LEAF_CODE_SIZE];
    const uint8_t *bytes = sample->sample->record->leaf_code;
    if (sample->stack->depth || memcmp(bytes, unknown, LEAF_CODE_SIZE) == 0)
        return reader_of(NULL, 0);
    return reader_of(bytes + pc % LEAF_CODE_SIZE, LEAF_CODE_SIZE - pc % LEAF_CODE_SIZE);
}

static enum stack_ending step_from_method(const struct clr_machine *machine,
                                          const struct runtime_sample *sample,
                                          const struct managed_code *code, struct unwind_step *step)
{
    uint64_t pc = step->state->registers.pc;
    struct reader bytes = step->was_interrupted ? leaf_code(sample, pc) : reader_of(NULL, 0);
    struct function_place place = {.unwind_data =
                                       reader_of(code->unwind_data.items, code->unwind_data.count),
                                   .offset = pc - code->start,
                                   .size = code->end - code->start,
                                   .code = step->was_interrupted ? &bytes : NULL};
    enum stack_ending ending = machine->unwind(&place, step->state);
    if (!bytes.failed)
        return ending;
    uint8_t more[EPILOGUE_SIZE];
    struct target_range range = {.address = pc, .size = sizeof(more), .out = more};
    target_read_ranges(sample->target, &range, 1);
    bytes = reader_of(more, range.done);
    return machine->unwind(&place, step->state);
}

static bool returns_into_method(struct dotnet *dotnet, const struct runtime_sample *sample,
                                const struct frame_state *state, uint64_t pc)
{
    struct unwind_frame caller = {.address = pc - 1,
                                  .mapping = address_space_find(sample->input->space, pc - 1)};
    const struct managed_code *code = may_hold_managed_code(sample, caller.mapping)
                                          ? code_cache_find(&dotnet->cache, sample, &caller, state)
                                          : NULL;
    return code && code->unwind_data.count && pc < code->end;
}

// Stubs have no unwind data. They make no calls, and what they push is no address in a method.
static bool step_from_stub(struct dotnet *dotnet, const struct runtime_sample *sample,
                           enum code_kind kind, struct frame_state *state)
{
    const struct arch *arch = state->arch;
    uint64_t sp = state->registers.values[arch->sp], pc;
    for (size_t pushed = 0; pushed <= (arch->has_link_register ? 0 : MAX_STUB_WORDS); pushed++) {
        if (arch->has_link_register) {
            pc = state->registers.values[arch->return_address];
        } else {
            if (stack_memory_read(state->memory, sp, sizeof(pc), &pc) != STACK_WHOLE)
                return false;
            sp += sizeof(pc);
        }
        if (kind == CODE_JUMP_STUB || returns_into_method(dotnet, sample, state, pc)) {
            state->registers.pc = pc;
            state->registers.values[arch->sp] = sp;
            return true;
        }
    }
    return false;
}

static bool step(void *state, const struct runtime_sample *sample, struct unwind_step *step)
{
    struct dotnet *dotnet = state;
    if (!holds_managed_code(sample, step->frame))
        return false;
    struct managed_code *code = code_cache_find(&dotnet->cache, sample, step->frame, step->state);
    if (!code)
        return false;
    if (code->unwind_data.count)
        step->ending = step_from_method(dotnet->cache.blank.machine, sample, code, step);
    else if (!step->was_interrupted || !step_from_stub(dotnet, sample, code->kind, step->state))
        return false;
    const struct arch *arch = step->state->arch;
    step->state->registers.pc &= arch->address_mask;
    step->state->registers.known &= arch->callee_saved | 1ULL << arch->fp | 1ULL << arch->sp;
    step->frame->notes[0] = (uintptr_t)code;
    return true;
}

static struct managed_code *code_of(const struct dotnet *dotnet, const struct unwind_frame *frame)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): notes are numbers
    return frame->stepper == dotnet ? (struct managed_code *)frame->notes[0] : NULL;
}

static void rewrite(void *state, const struct runtime_sample *sample, struct stack_edits *edits)
{
    struct dotnet *dotnet = state;
    const struct managed_code *callee = NULL;
    for (size_t i = 0; i < sample->stack->depth; i++) {
        const struct unwind_frame *frame = &sample->stack->frames[i];
        struct managed_code *code = code_of(dotnet, frame);
        if (code && callee && callee->kind == CODE_FUNCLET &&
            callee->method_start == code->method_start) {
            // A method has called its own finally block.
            stack_edits_remove(edits, i);
        } else if (code) {
            struct runtime_frame named = {
                .function = code->unwind_data.count ? &code->function : &dotnet->stub,
                .line = line_at(&code->lines, frame->address - code->method_start)};
            if (named.function->name)
                stack_edits_replace(edits, i, frame_table_add(edits->table, &named, 1));
        }
        callee = code;
    }
    code_cache_end_sample(&dotnet->cache);
}

const struct runtime dotnet_runtime = {
    .name = ".NET",
    .supported = "CoreCLR " CLR_VERSIONS,
    .symbols = symbols,
    .examine = examine,
    .attach = attach,
    .detach = detach,
    .memory = memory,
    .forget = forget,
    .step = step,
    .rewrite = rewrite,
};
