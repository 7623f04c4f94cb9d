#include "runtime/hotspot/frame_edges.h"

#include "base/intern.h"
#include "runtime/hotspot/code_patterns.h"

#define WORD 8
// Most code takes one. The search for a substring, with its loops between pushes, takes three.
#define MAX_PASSES 16
// In all passes, which then take a tenth of a second. Few methods have a twentieth of it.
#define MAX_TRACED_BYTES (2 * MIB)
// For one piece of code. The largest, the JVM's own routines, have about 2,000 of each.
#define MAX_STATES 8192
#define MAX_EDGES 16384

// What was assumed of code in a method that nothing before it leads to.
enum assumption {
    ASSUMED_NOTHING,
    ASSUMED_HANDLER,
    AWAITS_JUMP, // it is no handler, as a jump back to it has shown
};

struct trace {
    struct reader code;
    const struct code_outline *outline;
    struct intern states;   // struct machine
    uint16_t *ids;          // by position: one more than the id of the state there, or 0
    uint16_t *carried;      // the same from earlier passes, where a jump leads back
    struct machine running; // a copy of one state, which most instructions leave as it is
    uint16_t running_id;
    uint8_t *assumptions; // by position
    size_t after_call;    // the end of the last one, with any padding
    bool needs_pass, is_misled, is_full;
};

// The registers and stack of code that has a frame of this size, with the return address on top.
static struct machine with_frame(int32_t size)
{
    struct machine machine = {
        .registers[X86_SP] = {ORIGIN_CALLER_SP, -size},
        .slots = {{{ORIGIN_CALLER_SP, -WORD}, {.origin = ORIGIN_RETURN_ADDRESS}}},
    };
    if (size > WORD)
        machine.slots[1] =
            (struct known_slot){{ORIGIN_CALLER_SP, -2 * WORD}, {.origin = ORIGIN_CALLER_FP}};
    else
        machine.registers[X86_BP].origin = ORIGIN_CALLER_FP;
    return machine;
}

static struct machine at_entry(enum code_kind kind)
{
    const struct known_value pc = {.origin = ORIGIN_RETURN_ADDRESS};
    const struct known_value fp = {.origin = ORIGIN_CALLER_FP}, sp = {.origin = ORIGIN_CALLER_SP};
    // No instruction ends at position 0, and none that is reached otherwise at position 1.
    const struct known_value here = {.origin = ORIGIN_STACK}, below = {.origin = ORIGIN_STACK + 1};
    switch (kind) {
    case CODE_EXCEPTION_STUB:
        return (struct machine){.registers = {[X86_DX] = pc, [X86_SP] = sp, [X86_BP] = fp}};
    case CODE_POLL_STUB:
        return (struct machine){.registers = {[X86_SP] = sp, [X86_BP] = fp}};
    case CODE_STUB_TAIL: {
        struct machine machine = with_frame(2 * WORD);
        machine.registers[X86_BP] = machine.registers[X86_SP];
        machine.registers[X86_SP] = below;
        return machine;
    }
    case CODE_INTERPRETER_ENTRY:
    case CODE_HANDLE_ENTRIES:
        return (struct machine){.registers = {[X86_SP] = here, [X86_BP] = fp, [X86_R13] = sp},
                                .slots = {{here, pc}}};
    case CODE_INTERPRETER_EXIT:
        return (struct machine){
            .registers = {[X86_SP] = below, [X86_BP] = here},
            .slots = {{{ORIGIN_STACK, WORD}, pc}, {here, fp}, {{ORIGIN_STACK, -WORD}, sp}}};
    default:
        return with_frame(WORD);
    }
}

static bool starts_with(const struct trace *trace, size_t position, const char *bytes)
{
    size_t size = strlen(bytes);
    return trace->code.size - position >= size && trace->code.data[position] == (uint8_t)*bytes &&
           memcmp(trace->code.data + position, bytes, size) == 0;
}

// Whether code that nothing before it leads to is entered from outside, and how.
static bool is_entered(const struct trace *trace, size_t position, struct machine *machine)
{
    const struct code_outline *outline = trace->outline;
    switch (outline->kind) {
    case CODE_METHOD: {
        // Calls of interpreted methods pass through a stub that loads the method into %rbx.
        bool is_called = position <= outline->entry ||
                         (position >= outline->stubs && starts_with(trace, position, "\x48\xbb"));
        *machine = with_frame(is_called ? WORD : (int32_t)outline->frame_size);
        return true;
    }
    case CODE_ROUTINES:
        // `push %rbp` and `mov %rsp,%rbp`; the barrier at a method's entry pushes -1 first.
        // The one that forwards exceptions comes first, and starts with `mov (%rsp),%rdi`.
        if ((position || !starts_with(trace, 0, "\x48\x8b\x3c\x24")) &&
            !starts_with(trace, position, "\x55\x48\x8b\xec") &&
            !starts_with(trace, position, "\x6a\xff\x55\x48\x8b\xec"))
            return false;
        break;
    case CODE_ADAPTERS:
    case CODE_HANDLE_ENTRIES:
    case CODE_INTERPRETER_EXIT:
        break;
    default:
        if (position)
            return false;
    }
    *machine = at_entry(outline->kind);
    return true;
}

static const struct machine *state_of(const struct trace *trace, uint16_t id)
{
    return intern_bytes(&trace->states, id - 1);
}

static uint16_t keep_state(struct trace *trace, const struct machine *machine)
{
    trace->is_full |= intern_count(&trace->states) >= MAX_STATES;
    return trace->is_full ? 1 : 1 + intern_add(&trace->states, machine, sizeof(*machine));
}

// How far below the caller's the stack pointer is; INT64_MAX if that varies; -1 if the way is lost.
static int64_t depth_of(const struct machine *machine)
{
    struct known_value sp = machine->registers[X86_SP];
    if (sp.origin == ORIGIN_CALLER_SP)
        return -(int64_t)sp.offset;
    return machine_find(machine, ORIGIN_CALLER_SP).kind ? INT64_MAX : -1;
}

static uint16_t join(struct trace *trace, size_t position, uint16_t one, uint16_t other)
{
    struct machine merged = *state_of(trace, one);
    machine_merge(&merged, state_of(trace, other), position);
    // A method's paths agree on the depth, or keep a copy of the stack pointer. Otherwise one began
    // in dead code, which was taken for a handler though it lies between a push and a pop.
    if (trace->outline->kind == CODE_METHOD && depth_of(&merged) < 0) {
        int64_t a = depth_of(state_of(trace, one)), b = depth_of(state_of(trace, other));
        if (a != b && MIN(a, b) >= 0)
            return a > b ? one : other;
    }
    return keep_state(trace, &merged);
}

// Returns whether that is news.
static inline bool reach(struct trace *trace, uint64_t position, uint16_t id)
{
    if (position >= trace->code.size || trace->ids[position] == id)
        return false;
    uint16_t old = trace->ids[position];
    if (old)
        id = join(trace, position, old, id);
    trace->ids[position] = id;
    return id != old;
}

// A call that does not return may be followed by any other part of the code.
static bool is_other_part(const struct trace *trace, size_t position, uint16_t id)
{
    uint16_t other = position < trace->code.size ? trace->ids[position] : 0;
    return other && other != id &&
           memcmp(&state_of(trace, other)->registers[X86_SP],
                  &state_of(trace, id)->registers[X86_SP], sizeof(struct known_value)) != 0;
}

static void jump_back(struct trace *trace, size_t target, uint16_t id)
{
    if (trace->assumptions[target] == ASSUMED_HANDLER &&
        depth_of(state_of(trace, id)) > trace->outline->frame_size) {
        trace->assumptions[target] = AWAITS_JUMP;
        trace->needs_pass = trace->is_misled = true;
    } else if (reach(trace, target, id)) {
        trace->carried[target] = trace->ids[target];
        trace->needs_pass = true;
    }
}

// The stub for exceptions aligns a stack pointer that is aligned already, and keeps no copy of it.
static bool is_idle_alignment(const struct trace *trace, size_t position)
{
    return trace->outline->kind == CODE_EXCEPTION_STUB &&
           starts_with(trace, position, "\x48\x83\xe4\xf0"); // and $-16,%rsp
}

static void follow(struct trace *trace, size_t position, const struct x86_instruction *at)
{
    size_t next = position + at->size;
    uint16_t id = trace->ids[position];
    if (id != trace->running_id)
        trace->running = *state_of(trace, id);
    if (!is_idle_alignment(trace, position) && machine_run(&trace->running, at, next))
        id = keep_state(trace, &trace->running);
    trace->running_id = id;
    uint64_t target = next + at->immediate;
    // A method's stubs all lead elsewhere, and data follows them.
    bool is_in_stubs = trace->outline->kind == CODE_METHOD && position >= trace->outline->stubs;
    if (x86_is_direct_jump(at) && !is_in_stubs && target < next)
        jump_back(trace, target, id);
    else if (x86_is_direct_jump(at) && !is_in_stubs)
        reach(trace, target, id);
    if (x86_is_call(at) || (x86_is_filler(at) && position == trace->after_call))
        trace->after_call = next;
    if (x86_may_go_on(at) && !(next == trace->after_call && is_other_part(trace, next, id)))
        reach(trace, next, id);
}

static void begin_pass(struct trace *trace)
{
    const struct code_outline *outline = trace->outline;
    if (trace->is_misled)
        memset(trace->carried, 0, trace->code.size * sizeof(*trace->carried));
    trace->needs_pass = trace->is_misled = false;
    trace->after_call = SIZE_MAX;
    memset(trace->ids, 0, trace->code.size * sizeof(*trace->ids));
    if (outline->kind == CODE_METHOD) {
        struct machine called = at_entry(CODE_METHOD);
        uint16_t id = keep_state(trace, &called);
        reach(trace, outline->entry, id);
        reach(trace, outline->osr_entry ?: outline->entry, id);
    }
}

// What a patch has left of an instruction is no code, so the two count as one that does nothing.
static bool decode(const struct trace *trace, size_t position, struct x86_instruction *at)
{
    struct reader code = trace->code;
    code.position = position;
    if (starts_with(trace, position, "\x0f\xff")) { // a trap over the padding after a call
        *at = (struct x86_instruction){.size = 8, .opcode = 0x90};
        return true;
    }
    if (!x86_decode(code, at))
        return false;
    size_t size = at->opcode == 0xe9 ? patch_site_size(code) : 0;
    if (size)
        *at = (struct x86_instruction){.size = size, .opcode = 0xf8}; // clc
    return true;
}

static void make_pass(struct trace *trace)
{
    begin_pass(trace);
    bool awaits_jump = false; // the present run of instructions does
    for (size_t position = 0; position < trace->code.size && !trace->is_full;) {
        struct machine machine;
        struct x86_instruction at;
        awaits_jump |= trace->assumptions[position] == AWAITS_JUMP;
        bool is_entry =
            !trace->ids[position] && !awaits_jump && is_entered(trace, position, &machine);
        if (trace->carried[position])
            reach(trace, position, trace->carried[position]);
        if ((!is_entry && !trace->ids[position] && !awaits_jump) || !decode(trace, position, &at)) {
            position++;
            continue;
        }
        if (is_entry && !x86_is_filler(&at)) {
            reach(trace, position, keep_state(trace, &machine));
            if (trace->outline->kind == CODE_METHOD && position > trace->outline->entry)
                trace->assumptions[position] = ASSUMED_HANDLER;
        }
        if (trace->ids[position])
            follow(trace, position, &at);
        awaits_jump &= x86_may_go_on(&at);
        position += at.size;
    }
}

static struct frame_edge edge_of(const struct machine *machine)
{
    return (struct frame_edge){.pc = machine_find(machine, ORIGIN_RETURN_ADDRESS),
                               .sp = machine_find(machine, ORIGIN_CALLER_SP),
                               .fp = machine_find(machine, ORIGIN_CALLER_FP),
                               .has_frame_pointer = machine_has_frame_pointer(machine)};
}

static bool lead_alike(const struct frame_edge *a, const struct frame_edge *b)
{
    return memcmp(&a->pc, &b->pc, sizeof(a->pc)) == 0 &&
           memcmp(&a->sp, &b->sp, sizeof(a->sp)) == 0 && memcmp(&a->fp, &b->fp, sizeof(a->fp)) == 0;
}

static bool add_edges(const struct trace *trace, frame_edge_list *edges)
{
    const struct code_outline *outline = trace->outline;
    struct machine whole = with_frame((int32_t)outline->frame_size);
    struct frame_edge usual = edge_of(&whole), edge = {0};
    size_t last_position = 0;
    bool is_open = false;
    for (size_t position = 0, last_id = 0; position < trace->code.size; position++) {
        uint16_t id = trace->ids[position];
        if (!id)
            continue;
        if (id == last_id && !is_open)
            continue;
        if (id != last_id)
            edge = edge_of(state_of(trace, id));
        last_id = id;
        edge.start = outline->base + position;
        edge.end = edge.start + 1;
        struct frame_edge *last = is_open ? &edges->items[edges->count - 1] : NULL;
        is_open = outline->kind != CODE_METHOD || !lead_alike(&edge, &usual);
        if (last && lead_alike(last, &edge) && last->has_frame_pointer == edge.has_frame_pointer &&
            position - last_position <= MAX_INSTRUCTION_SIZE)
            last->end = edge.end;
        else if (edges->count == MAX_EDGES)
            return false;
        else if (is_open)
            vec_push(edges, edge);
        last_position = position;
    }
    return true;
}

bool frame_edges_add(frame_edge_list *edges, struct reader code, const struct code_outline *outline)
{
    if (outline->kind == CODE_FRAMELESS) {
        struct machine called = at_entry(outline->kind);
        struct frame_edge edge = edge_of(&called);
        edge.end = code.size;
        vec_push(edges, edge);
        return true;
    }
    AUTO_FREE uint8_t *assumptions = xcalloc(code.size + 1, 1);
    AUTO_FREE uint16_t *ids = xcalloc(2 * code.size + 1, sizeof(*ids));
    struct trace trace = {.code = code,
                          .outline = outline,
                          .ids = ids,
                          .assumptions = assumptions,
                          .carried = ids + code.size,
                          .needs_pass = true};
    size_t passes = MIN(MAX_PASSES, MAX_TRACED_BYTES / (code.size + 1));
    for (size_t i = 0; i < passes && trace.needs_pass && !trace.is_full; i++)
        make_pass(&trace);
    bool is_done = !trace.needs_pass && !trace.is_full && add_edges(&trace, edges);
    intern_free(&trace.states);
    return is_done;
}

const struct frame_edge *frame_edges_find(const frame_edge_list *edges, uint64_t position)
{
    size_t before = COUNT_LEADING(i, edges->count, edges->items[i].end <= position);
    return before < edges->count && edges->items[before].start <= position ? &edges->items[before]
                                                                           : NULL;
}
