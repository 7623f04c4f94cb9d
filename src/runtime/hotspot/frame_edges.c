#include "runtime/hotspot/frame_edges.h"

#include "base/intern.h"

#define WORD 8
// Most code takes one. The search for a substring, with its loops between pushes, takes three.
#define MAX_PASSES 16
// In all passes, which then take a tenth of a second. Few methods have a twentieth of it.
#define MAX_TRACED_BYTES (2 * MIB)
// For one piece of code. The largest, the JVM's own routines, have about 2,000 of each.
#define MAX_STATES 8192
#define MAX_EDGES 16384
#define LONGEST_INSTRUCTION 15

// The marks of code/frame.h.
#define INSTRUCTION_MARK(position) (FIRST_MARK + 2 * (position))
#define MERGE_MARK(position) (INSTRUCTION_MARK(position) + 1)

// What was assumed of code in a method that nothing before it leads to.
enum assumption {
    ASSUMED_NOTHING,
    ASSUMED_HANDLER,
    AWAITS_JUMP, // it is no handler, as a jump back to it has shown
};

struct trace {
    struct reader code;
    const struct code_outline *outline;
    const struct arch *arch;
    struct program program;
    struct effect_reader decoder;
    struct intern states; // struct frame
    uint16_t *ids;        // by position: one more than the id of the state there, or 0
    uint16_t *carried;    // the same from earlier passes, where a jump leads back
    struct frame running; // a copy of one state, which most instructions leave as it is
    uint16_t running_id;
    uint8_t *assumptions; // by position
    size_t after_call;    // the end of the last one, with any padding
    bool needs_pass, is_misled, is_full;
};

// By way of a value that is at hand.
static struct value_source find_from(const struct frame *frame, struct value wanted,
                                     struct value known)
{
    if (wanted.origin == ORIGIN_CFA ? known.origin == ORIGIN_CFA : value_equal(known, wanted))
        return (struct value_source){.offset = (int32_t)((uint32_t)wanted.offset - known.offset),
                                     .kind = SOURCE_VALUE};
    for (size_t i = 0; known.origin >= ORIGIN_CFA && i < frame->count; i++) {
        const struct fact *fact = &frame->facts[i];
        if (fact->place.origin == known.origin && value_equal(fact->value, wanted))
            return (struct value_source){.offset =
                                             (int32_t)((uint32_t)fact->place.offset - known.offset),
                                         .kind = SOURCE_MEMORY};
    }
    return (struct value_source){0};
}

// Prefers the stack and frame pointers, which are all that is known of a caller.
static struct value_source find(const struct frame *frame, const struct arch *arch,
                                struct value wanted)
{
    const uint64_t turns[] = {1ULL << arch->sp, 1ULL << arch->fp, frame->tracked};
    for (size_t i = 0; i < ARRAY_SIZE(turns); i++) {
        for (uint64_t left = turns[i]; left; left &= left - 1) {
            uint8_t base = __builtin_ctzll(left);
            struct value_source source = find_from(frame, wanted, frame_register(frame, base));
            source.base = base;
            if (source.kind)
                return source;
        }
    }
    // Code that aligns the stack and needs every register keeps the old stack pointer in a slot.
    struct value sp = frame_register(frame, arch->sp);
    for (const struct fact *fact = frame->facts; fact < frame->facts + frame->count; fact++) {
        struct value_source source = find_from(frame, wanted, fact->value);
        int64_t distance = (int64_t)fact->place.offset - sp.offset;
        source.base = BASE_IN_STACK;
        source.base_slot = distance;
        if (source.kind && fact->place.origin == sp.origin && source.base_slot == distance)
            return source;
    }
    return (struct value_source){0};
}

// Unlike compilers, the JVM's stubs move return addresses about, and save all registers.
static bool store(struct frame *frame, const struct arch *arch, struct move move)
{
    const struct value pc = callers_value(arch->return_address);
    struct value address = above(frame_register(frame, move.base), move.offset);
    struct value value = frame_register(frame, move.reg);
    // What is written over a return address is the new return address.
    if (address.origin < ORIGIN_CFA || value_equal(frame_load(frame, address), pc))
        return false;
    // A stub that a signal led to fills in the one that it lacks.
    if (move.base != arch->sp && value_equal(address, from_cfa(-WORD)) &&
        !find(frame, arch, pc).kind)
        value = pc;
    bool has_changed = frame_set(frame, address, value);
    // So that it makes no difference which paths use the register for something else.
    if (value.origin == ORIGIN_CALLER && move.reg == value.offset)
        has_changed |= frame_clobber(frame, arch, 1ULL << move.reg, 0);
    return has_changed;
}

// As if a branch were not taken and a call returned. Returns false if that has changed nothing.
static bool run(struct frame *frame, const struct arch *arch, const struct effects *effects,
                uint32_t mark)
{
    bool has_changed = false;
    for (size_t i = 0; i < effects->move_count; i++) {
        struct move move = effects->moves[i];
        has_changed |= move.kind == MOVE_STORE ? store(frame, arch, move)
                                               : frame_move(frame, arch, move, mark);
    }
    uint64_t clobbered = effects->clobbered | 1ULL << SCRATCH_REGISTER;
    if (flow_is_call(effects->flow))
        clobbered |= ~(arch->callee_saved | 1ULL << arch->sp);
    return frame_clobber(frame, arch, clobbered, mark) || has_changed;
}

static void load_state(const struct trace *trace, uint16_t id, struct frame *frame)
{
    memcpy(frame, intern_bytes(&trace->states, id - 1), intern_size(&trace->states, id - 1));
}

static uint16_t keep_state(struct trace *trace, const struct frame *frame)
{
    trace->is_full |= intern_count(&trace->states) >= MAX_STATES;
    return trace->is_full ? 1 : 1 + intern_add(&trace->states, frame, frame_size(frame));
}

// How far below the caller's the stack pointer is; DEPTH_UNKNOWN if that varies; -1 if the way is
// lost.
static int64_t depth_of(const struct frame *frame, const struct arch *arch)
{
    int64_t depth = frame_depth(frame, arch);
    return depth != DEPTH_UNKNOWN || find(frame, arch, from_cfa(0)).kind ? depth : -1;
}

static int64_t depth_in_state(const struct trace *trace, uint16_t id)
{
    struct frame frame;
    load_state(trace, id, &frame);
    return depth_of(&frame, trace->arch);
}

static uint16_t join(struct trace *trace, size_t position, uint16_t one, uint16_t other)
{
    struct frame merged, second;
    load_state(trace, one, &merged);
    load_state(trace, other, &second);
    if (!frame_merge(&merged, &second, trace->arch, MERGE_MARK(position)))
        return one;
    // A method's paths agree on the depth, or keep a copy of the stack pointer. Otherwise one began
    // in dead code, which was taken for a handler though it lies between a push and a pop.
    if (trace->outline->kind == CODE_METHOD && depth_of(&merged, trace->arch) < 0) {
        int64_t a = depth_in_state(trace, one), b = depth_in_state(trace, other);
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
    if (!other || other == id)
        return false;
    struct frame a, b;
    load_state(trace, id, &a);
    load_state(trace, other, &b);
    return !value_equal(frame_register(&a, trace->arch->sp), frame_register(&b, trace->arch->sp));
}

static void jump_back(struct trace *trace, size_t target, uint16_t id)
{
    if (trace->assumptions[target] == ASSUMED_HANDLER &&
        depth_in_state(trace, id) > trace->outline->frame_size) {
        trace->assumptions[target] = AWAITS_JUMP;
        trace->needs_pass = trace->is_misled = true;
    } else if (reach(trace, target, id)) {
        trace->carried[target] = trace->ids[target];
        trace->needs_pass = true;
    }
}

// What assemblers pad code with.
static bool is_filler(const struct effects *effects)
{
    return effects->flow == FLOW_PADDING || effects->flow == FLOW_STOP;
}

// Routines share loops that have no frame, such as the one that copies long arrays on arm64.
static void enter_callee(struct trace *trace, uint64_t target, size_t position)
{
    struct frame called;
    entry_state_of_kind(&called, trace->outline->cpu, CODE_ROUTINES);
    uint16_t id = keep_state(trace, &called);
    if (target < position)
        jump_back(trace, target, id);
    else
        reach(trace, target, id);
}

static void follow(struct trace *trace, size_t position, const struct effects *effects)
{
    size_t next = position + effects->size;
    uint16_t id = trace->ids[position];
    if (id != trace->running_id)
        load_state(trace, id, &trace->running);
    if (run(&trace->running, trace->arch, effects, INSTRUCTION_MARK(position)))
        id = keep_state(trace, &trace->running);
    trace->running_id = id;
    // A method's stubs all lead elsewhere, and data follows them.
    bool is_in_stubs = trace->outline->kind == CODE_METHOD && position >= trace->outline->stubs;
    bool jumps = (effects->flow == FLOW_JUMP || effects->flow == FLOW_BRANCH) && !is_in_stubs;
    if (jumps && effects->target < next)
        jump_back(trace, effects->target, id);
    else if (jumps)
        reach(trace, effects->target, id);
    else if (effects->flow == FLOW_CALL && trace->outline->kind == CODE_ROUTINES &&
             trace->arch->has_link_register)
        enter_callee(trace, effects->target, position);
    if (flow_is_call(effects->flow) || (is_filler(effects) && position == trace->after_call))
        trace->after_call = next;
    if (flow_goes_on(effects->flow) &&
        !(next == trace->after_call && is_other_part(trace, next, id)))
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
        struct frame called;
        entry_state_of_kind(&called, outline->cpu, CODE_METHOD);
        uint16_t id = keep_state(trace, &called);
        reach(trace, outline->entry, id);
        reach(trace, outline->osr_entry ?: outline->entry, id);
    }
}

static bool decode(struct trace *trace, size_t position, struct effects *effects)
{
    struct reader code = trace->code;
    code.position = position;
    if (trace->decoder.address != position || trace->decoder.equal != NO_REGISTER)
        effect_reader_start(&trace->decoder, &trace->program, position);
    effect_reader_next(&trace->decoder, effects);
    trace->outline->cpu->amend_effects(code, trace->outline->kind == CODE_EXCEPTION_STUB, effects);
    return effects->flow != FLOW_INVALID;
}

static void make_pass(struct trace *trace)
{
    begin_pass(trace);
    bool awaits_jump = false; // the present run of instructions does
    for (size_t position = 0; position < trace->code.size && !trace->is_full;) {
        struct frame frame;
        struct effects at;
        awaits_jump |= trace->assumptions[position] == AWAITS_JUMP;
        bool is_entry = !trace->ids[position] && !awaits_jump &&
                        entry_state_at(&frame, trace->code, position, trace->outline);
        if (trace->carried[position])
            reach(trace, position, trace->carried[position]);
        if ((!is_entry && !trace->ids[position] && !awaits_jump) || !decode(trace, position, &at)) {
            position += trace->arch->instruction_alignment;
            continue;
        }
        // On arm64, C2 starts even a stub with a nop.
        if (is_entry && (!position || !is_filler(&at))) {
            reach(trace, position, keep_state(trace, &frame));
            if (trace->outline->kind == CODE_METHOD && position > trace->outline->entry)
                trace->assumptions[position] = ASSUMED_HANDLER;
        }
        if (trace->ids[position])
            follow(trace, position, &at);
        awaits_jump &= flow_goes_on(at.flow);
        position += at.size;
    }
}

static struct frame_edge edge_of(const struct frame *frame, const struct arch *arch)
{
    struct value pc = callers_value(arch->return_address), fp = frame_register(frame, arch->fp);
    // On arm64 the interpreter makes room first, and fills it after it has set the frame pointer.
    bool is_filled =
        !arch->has_link_register || value_equal(frame_load(frame, above(fp, -WORD)), from_cfa(0));
    return (struct frame_edge){.pc = find(frame, arch, pc),
                               .sp = find(frame, arch, from_cfa(0)),
                               .fp = find(frame, arch, callers_value(arch->fp)),
                               .has_frame_pointer =
                                   is_filled && fp.origin >= ORIGIN_CFA &&
                                   value_equal(frame_load(frame, above(fp, WORD)), pc)};
}

static bool lead_alike(const struct frame_edge *a, const struct frame_edge *b)
{
    return memcmp(&a->pc, &b->pc, sizeof(a->pc)) == 0 &&
           memcmp(&a->sp, &b->sp, sizeof(a->sp)) == 0 && memcmp(&a->fp, &b->fp, sizeof(a->fp)) == 0;
}

static bool add_edges(const struct trace *trace, frame_edge_list *edges)
{
    const struct code_outline *outline = trace->outline;
    struct frame frame;
    entry_state_with_frame(&frame, outline->cpu, (int32_t)outline->frame_size);
    struct frame_edge usual = edge_of(&frame, trace->arch), edge = {0};
    size_t last_position = 0;
    bool is_open = false;
    for (size_t position = 0, last_id = 0; position < trace->code.size; position++) {
        uint16_t id = trace->ids[position];
        if (!id)
            continue;
        if (id == last_id && !is_open)
            continue;
        if (id != last_id) {
            load_state(trace, id, &frame);
            edge = edge_of(&frame, trace->arch);
        }
        last_id = id;
        edge.start = outline->base + position;
        edge.end = edge.start + 1;
        struct frame_edge *last = is_open ? &edges->items[edges->count - 1] : NULL;
        is_open = outline->kind != CODE_METHOD || !lead_alike(&edge, &usual);
        if (last && lead_alike(last, &edge) && last->has_frame_pointer == edge.has_frame_pointer &&
            position - last_position <= LONGEST_INSTRUCTION)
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
        struct frame called;
        entry_state_of_kind(&called, outline->cpu, outline->kind);
        struct frame_edge edge = edge_of(&called, outline->cpu->arch);
        edge.end = code.size;
        vec_push(edges, edge);
        return true;
    }
    AUTO_FREE uint8_t *assumptions = xcalloc(code.size + 1, 1);
    AUTO_FREE uint16_t *ids = xcalloc(2 * code.size + 1, sizeof(*ids));
    struct trace trace = {.code = code,
                          .outline = outline,
                          .arch = outline->cpu->arch,
                          .program = {.arch = outline->cpu->arch, .bytes = code},
                          .ids = ids,
                          .assumptions = assumptions,
                          .carried = ids + code.size,
                          .needs_pass = true};
    effect_reader_start(&trace.decoder, &trace.program, 0);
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
