// Recognizes LuaJIT, and steps over its traces and the parts of its VM for which the CFI is false.
//
// A trace has no frame of its own and never returns. The VM jumps to it, and it lowers the stack
// below the VM's C frame by an amount that its GCtrace holds. The step leads to that frame's
// caller. Most samples tell where that frame is; for the others the table of traces is read.
#include "base/pacing.h"
#include "runtime/luajit/arm64.h"
#include "runtime/luajit/objects.h"
#include "runtime/luajit/traces.h"

#define WORD sizeof(uint64_t)
// Most programs have one, or one for each thread.
#define MAX_UNIVERSES 64
// Of all of them, 24 bytes each.
#define MAX_KEPT_TRACES (128 * KIB)
// Reading may take about a hundredth of a CPU: these are a hundred times what it costs.
#define DEBT_PER_READ (5 * MILLISECOND)
#define DEBT_PER_TRACE (100 * MICROSECOND)
#define MAX_DEBT (2 * SECOND)
#define LOWEST_POINTER 4096
#define POINTER_BITS 47

// By their DWARF numbers.
enum {
    RCX = 2,
    RBX = 3,
    RBP = 6,
    R12 = 12,
    R13,
    R14,
    R15
};

// As in lj_frame.h.
struct vm_frame {
    uint64_t scratch;
    int32_t result_count, error_function; // a negative count is a position in the Lua stack
    uint64_t lua_state;
    uint64_t
        bytecode; // or a distance in the Lua stack, after pcall() or a trace has called a builtin
    uint64_t previous; // such a frame further up, or 0; the two low bits are flags
    uint64_t r14, r15, rbx, rbp, return_address;
};
_Static_assert(sizeof(struct vm_frame) == VM_FRAME_SIZE, "the VM's frame");

struct luajit {
    struct luajit_frames frames;
    struct luajit_layout layout; // as linked
    uint64_t bias;
    VEC(struct trace_table) universes; // the oldest first
    struct debt reading, probing;
    const struct runtime_sample *sample; // in hand
};

// The places at which the VM's frame could be. One of them is right, and the others may hold an
// outer frame or a stale one, so the step is taken only if just one looks like a frame.
struct search {
    uint64_t lua_state; // that the frame must have, if it is not 0
    size_t matches;
    uint64_t address;
    struct vm_frame frame;
};

enum symbol {
    SET_MODE,
    NEW_STATE,
    SYMBOL_COUNT
};

static const char *const symbols[SYMBOL_COUNT + 1] = {
    [SET_MODE] = "luaJIT_setmode",
    [NEW_STATE] = "luaL_newstate",
};

static void *attach(const struct runtime_sample *sample, const struct runtime_image *image)
{
    struct luajit_build build;
    memcpy(&build, image->lookup->facts, sizeof(build));
    if (build.is_old || !build.has_layout) {
        runtime_say_unreadable(
            image, build.is_old ? "LuaJIT 2.0" : "a LuaJIT without GC64 or without its JIT", NULL);
        return NULL;
    }
    struct luajit *luajit = NEW(struct luajit);
    luajit->layout = build.layout;
    luajit->bias = image->bias;
    luajit->frames = (struct luajit_frames){.code_start = image->mapping->start,
                                            .code_end = image->mapping->end,
                                            .said_notice = image->said_notice};
    if (build.vm_end) {
        luajit->frames.vm_start = build.vm_start + image->bias;
        luajit->frames.vm_end = build.vm_end + image->bias;
    }
    struct recipe *recipe = recipe_new();
    int64_t traces = (int64_t)build.layout.traces - build.layout.trace_base;
    luajit_copy_frames(
        recipe, recipe_argument(recipe, build.layout.code_field == JIT_TRACE_CODE ? traces : 0));
    recipe_plan_start(&luajit->frames.plan, recipe, sample, image,
                      image->symbols[NEW_STATE].address);
    return luajit;
}

static void detach(void *state)
{
    struct luajit *luajit = state;
    VEC_FOREACH (universe, &luajit->universes)
        trace_table_free(universe);
    vec_free(&luajit->universes);
    recipe_plan_stop(&luajit->frames.plan);
    vec_free(&luajit->frames.frames);
    free(luajit);
}

static size_t memory(const void *state)
{
    size_t size = 0;
    VEC_FOREACH (universe, &((const struct luajit *)state)->universes)
        size += universe->traces.capacity * sizeof(struct trace);
    return size;
}

// The spill sizes stay, as those of traces that are gone cannot be read again.
static void forget(void *state)
{
    VEC_FOREACH (universe, &((struct luajit *)state)->universes) {
        vec_free(&universe->traces);
        universe->read_at = 0;
    }
}

static bool is_in_vm(const struct luajit *luajit, uint64_t address)
{
    return address >= luajit->frames.vm_start && address < luajit->frames.vm_end;
}

static void forget_old_universes(struct luajit *luajit)
{
    size_t traces = 0;
    for (size_t i = luajit->universes.count; i-- > 0;) {
        traces += luajit->universes.items[i].traces.count;
        if (luajit->universes.count - i > MAX_UNIVERSES || traces > MAX_KEPT_TRACES) {
            trace_table_free(&luajit->universes.items[i]);
            vec_splice(&luajit->universes, i, 1, NULL, 0);
        }
    }
}

// The dispatch table's entries point into the VM. Another JIT's code has anything in %r14.
static struct trace_table *find_universe(struct luajit *luajit, const struct frame_state *state)
{
    uint64_t dispatch, first_entry;
    if (!registers_get(&state->registers, R14, &dispatch) || dispatch % WORD ||
        dispatch < LOWEST_POINTER || dispatch >> POINTER_BITS)
        return NULL;
    forget_old_universes(luajit);
    VEC_FOREACH (universe, &luajit->universes) {
        if (universe->dispatch == dispatch)
            return universe;
    }
    uint64_t now = clock_monotonic();
    if (debt_exceeds(&luajit->probing, MAX_DEBT, now))
        return NULL;
    debt_add(&luajit->probing, DEBT_PER_READ, now);
    if (!target_read(luajit->sample->target, dispatch, &first_entry, WORD) ||
        !is_in_vm(luajit, first_entry))
        return NULL;
    vec_push(&luajit->universes, {.dispatch = dispatch});
    return &luajit->universes.items[luajit->universes.count - 1];
}

static void catch_up(struct luajit *luajit, struct trace_table *universe, uint64_t max_debt)
{
    uint64_t now = clock_monotonic();
    if (universe->read_at >= luajit->sample->sample->record->time ||
        debt_exceeds(&luajit->reading, max_debt, now))
        return;
    size_t count = trace_table_read(universe, luajit->sample->target, &luajit->layout);
    debt_add(&luajit->reading, DEBT_PER_READ + count * DEBT_PER_TRACE, now);
}

// The trace at or after an address, in the same mapping. LuaJIT protects its code anew whenever it
// has compiled something, which makes a new mapping; only a build without that needs the second
// look.
static const struct trace *find_trace(struct luajit *luajit, struct trace_table *universe,
                                      const struct mapping *mapping, uint64_t address)
{
    if (universe->read_at < mapping->mapped_at)
        catch_up(luajit, universe, MAX_DEBT);
    const struct trace *trace = trace_table_from(universe, address);
    if (!trace || trace->start > address) {
        catch_up(luajit, universe, 0);
        trace = trace_table_from(universe, address);
    }
    return trace && trace->start < mapping->end ? trace : NULL;
}

static bool read_frame(const struct stack_memory *memory, uint64_t address, struct vm_frame *frame)
{
    uint64_t words[VM_FRAME_SIZE / WORD];
    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        if (stack_memory_read(memory, address + i * WORD, WORD, &words[i]) != STACK_WHOLE)
            return false;
    }
    memcpy(frame, words, sizeof(*frame));
    return true;
}

static void try_frame(const struct luajit *luajit, struct search *search, uint64_t address)
{
    const struct unwind_input *input = luajit->sample->input;
    struct vm_frame frame;
    if (address % (2 * WORD) || !read_frame(&input->memory, address, &frame))
        return;
    uint64_t lua_state = frame.lua_state, previous = frame.previous & ~3ULL;
    if (lua_state % WORD || lua_state < LOWEST_POINTER || lua_state >> POINTER_BITS ||
        (search->lua_state && lua_state != search->lua_state) ||
        (frame.bytecode % sizeof(uint32_t) && frame.bytecode > MAX_LUA_STACK_SIZE) ||
        frame.result_count < -MAX_LUA_STACK_SIZE || frame.result_count > MAX_LUA_STACK_SIZE ||
        (previous &&
         (previous % (2 * WORD) || previous - address - VM_FRAME_SIZE > MAX_C_STACK_SIZE)) ||
        !address_space_find(input->space, frame.return_address))
        return;
    search->matches += address != search->address;
    search->address = address;
    search->frame = frame;
}

// For a stack that an unknown trace, which spills less than `limit`, has left at `sp`.
static void try_traces(const struct luajit *luajit, const struct trace_table *universe,
                       struct search *search, uint64_t sp, uint64_t limit)
{
    try_frame(luajit, search, sp + TRACE_ENTRY_SIZE);
    VEC_FOREACH (size, &universe->spill_sizes) {
        if (*size && *size < limit)
            try_frame(luajit, search, sp + *size + TRACE_ENTRY_SIZE);
    }
}

static bool leave_vm(struct unwind_step *step, const struct search *search, bool was_on_trace)
{
    struct registers *registers = &step->state->registers;
    if (search->matches != 1) {
        step->ending = STACK_NO_RULE;
        return true;
    }
    registers->pc = search->frame.return_address;
    registers->values[arch_x86_64.sp] = search->address + VM_FRAME_SIZE;
    registers->values[RBX] = search->frame.rbx;
    registers->values[RBP] = search->frame.rbp;
    registers->values[R14] = search->frame.r14;
    registers->values[R15] = search->frame.r15;
    registers->known = 1ULL << arch_x86_64.sp | 1 << RBX | 1 << RBP | 1 << R14 | 1 << R15;
    if (was_on_trace && stack_memory_read(step->state->memory, search->address - WORD, WORD,
                                          &registers->values[R13]) == STACK_WHOLE) {
        registers->values[R12] = search->frame.scratch;
        registers->known |= 1 << R12 | 1 << R13;
    }
    return true;
}

// Returns whether the sample itself says on which frame this generated code runs. If no place in a
// trace is known, no trace has called it: it is an exit stub, or the trace has called the
// collector.
static bool try_sampled_trace(struct luajit *luajit, struct search *search, uint64_t address,
                              uint64_t sp)
{
    struct luajit_head head = luajit_head_of(&luajit->frames, luajit->sample);
    if ((head.trace_place == address || head.trace_place == LUAJIT_UNKNOWN) &&
        head.c_frame - sp < MAX_TRACE_FRAME)
        try_frame(luajit, search, head.c_frame);
    return search->matches;
}

// The same for the exit handler, below which the VM may have made further frames.
static bool try_sampled_exit(struct luajit *luajit, struct search *search, uint64_t sp)
{
    uint64_t address = luajit_head_of(&luajit->frames, luajit->sample).c_frame;
    struct vm_frame frame;
    while (address && address < sp && read_frame(&luajit->sample->input->memory, address, &frame) &&
           frame.previous > address + WORD)
        address = frame.previous & ~3ULL;
    if (address - sp < MAX_TRACE_FRAME)
        try_frame(luajit, search, address);
    return search->matches;
}

static bool step_from_trace(struct luajit *luajit, struct unwind_step *step)
{
    const struct unwind_frame *frame = step->frame;
    struct search search = {0};
    if (try_sampled_trace(luajit, &search, frame->address, frame->sp))
        return leave_vm(step, &search, true);
    struct trace_table *universe = find_universe(luajit, step->state);
    const struct trace *trace =
        universe ? find_trace(luajit, universe, frame->mapping, frame->address) : NULL;
    if (!trace)
        return false;
    if (frame->address >= trace->start) {
        try_frame(luajit, &search, frame->sp + trace->spill_size + TRACE_ENTRY_SIZE);
        // A trace's head and its tail run with its parent's spill area, or with none.
        if (step->was_interrupted && !(trace->loop && frame->address >= trace->start + trace->loop))
            try_traces(luajit, universe, &search, frame->sp, trace->spill_size);
    } else if (step->was_interrupted && universe->read_at >= frame->mapping->mapped_at) {
        // Below the traces are the exit stubs, which push two words.
        for (uint64_t pushed = 0; pushed <= 2 * WORD; pushed += WORD)
            try_traces(luajit, universe, &search, frame->sp + pushed, UINT64_MAX);
    }
    return leave_vm(step, &search, true);
}

static bool step_from_exit(struct luajit *luajit, struct unwind_step *step)
{
    const struct luajit_layout *layout = &luajit->layout;
    const struct registers *registers = &step->state->registers;
    uint64_t address = step->frame->address - luajit->bias, sp = step->frame->sp, frame;
    struct search search = {0};
    if (address >= layout->restoring) {
        if (registers_get(registers, RCX, &frame))
            try_frame(luajit, &search, frame);
    } else if (address >= layout->returning) {
        try_frame(luajit, &search, sp + TRACE_ENTRY_SIZE);
    } else if (!try_sampled_exit(luajit, &search, sp)) {
        struct trace_table *universe = find_universe(luajit, step->state);
        if (!step->was_interrupted)
            registers_get(registers, RBP, &search.lua_state);
        if (universe) {
            catch_up(luajit, universe, MAX_DEBT / 2);
            try_traces(luajit, universe, &search, sp + luajit_layout_exit_size(layout, address),
                       UINT64_MAX);
        }
    }
    return leave_vm(step, &search, true);
}

// Helpers such as the one for floor() push nothing, and are called by the VM or by a trace.
static bool step_from_helper(struct luajit *luajit, struct unwind_step *step)
{
    uint64_t sp = step->frame->sp + WORD, pc;
    if (!step->was_interrupted || sp % (2 * WORD) ||
        stack_memory_read(step->state->memory, step->frame->sp, WORD, &pc) != STACK_WHOLE)
        return false;
    const struct mapping *mapping = address_space_find(luajit->sample->input->space, pc);
    struct search search = {0};
    if (mapping && mapping_is_generated(mapping)) {
        struct trace_table *universe = try_sampled_trace(luajit, &search, pc - 1, sp)
                                           ? NULL
                                           : find_universe(luajit, step->state);
        const struct trace *trace = universe ? find_trace(luajit, universe, mapping, pc - 1) : NULL;
        if (trace && trace->start < pc)
            try_frame(luajit, &search, sp + trace->spill_size + TRACE_ENTRY_SIZE);
    } else if (is_in_vm(luajit, pc - 1)) {
        try_frame(luajit, &search, sp);
    }
    if (!search.matches)
        return false;
    step->state->registers.pc = pc;
    step->state->registers.values[arch_x86_64.sp] = sp;
    step->state->registers.known &= arch_x86_64.callee_saved | 1ULL << arch_x86_64.sp;
    return true;
}

static bool step(void *state, const struct runtime_sample *sample, struct unwind_step *step)
{
    struct luajit *luajit = state;
    const struct luajit_layout *layout = &luajit->layout;
    uint64_t address = step->frame->address - luajit->bias, sp = step->frame->sp;
    luajit->sample = sample;
    luajit_note_registers(&luajit->frames, step);
    if (sample->input->arch == &arch_arm64)
        return luajit_arm64_step(&luajit->frames, layout->helpers + luajit->bias, sample, step);
    if (mapping_is_generated(step->frame->mapping))
        return step_from_trace(luajit, step);
    if (!is_in_vm(luajit, step->frame->address))
        return false;
    if (address >= layout->handler && address < layout->returned)
        return step_from_exit(luajit, step);
    struct search search = {0};
    if (address >= layout->entering && address < layout->entered) {
        try_frame(luajit, &search, sp + TRACE_ENTRY_SIZE);
        return leave_vm(step, &search, false);
    }
    // The CFI holds for a whole frame, and not while the frame is built or removed.
    if (!step->was_interrupted)
        return false;
    try_frame(luajit, &search, sp);
    return !search.matches && (step_from_helper(luajit, step) || leave_vm(step, &search, false));
}

static void rewrite(void *state, const struct runtime_sample *sample, struct stack_edits *edits)
{
    luajit_rewrite(&((struct luajit *)state)->frames, sample, edits);
}

const struct runtime luajit_runtime = {
    .name = "LuaJIT",
    .supported = "2.1 with GC64",
    .symbols = symbols,
    .recognize = luajit_recognize,
    .examine = luajit_examine,
    .attach = attach,
    .detach = detach,
    .memory = memory,
    .forget = forget,
    .step = step,
    .rewrite = rewrite,
};
