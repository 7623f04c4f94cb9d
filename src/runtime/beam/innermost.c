#include "runtime/beam/innermost.h"

#include "code/effects.h"

// Most functions are left within 60 of these.
#define MAX_INSTRUCTIONS 1200
#define MAX_OPEN_BRANCHES 64
#define FUNCTION_ALIGNMENT 8
#define RETURN_ALIGNMENT 4
#define JUMP_TO_EXPORT 0xe024ff42 // jmp *(%rax,%r12,8)
#define JUMP_TO_REGISTER 0xe0ff   // with the register in these bits:
#define JUMP_REGISTER_BITS 0x0700
#define FAR_JUMP_SIZE 6
#define RDX 1
#define RCX 2
#define CLEAR_SIZE 2 // xor %ecx,%ecx

struct path {
    uint64_t address;
    struct beam_exit sp, fp;
};

// The places ahead that are yet to be followed.
struct open_paths {
    struct path list[MAX_OPEN_BRANCHES];
    size_t count;
};

// What an instruction tells of the return address.
enum finding {
    NOTHING,
    NO_FRAME_YET,
    AT_TOP, // of the stack as it is by then
};

// A call of C is made on another stack, and leaves this one as it was.
static enum finding move_rsp(struct path *path, const struct effects *effects)
{
    const uint8_t sp = arch_x86_64.sp, fp = arch_x86_64.fp;
    const struct move *first = effects->moves;
    if (effects->move_count == 2 && first->kind == MOVE_STORE && first->reg == fp)
        return NO_FRAME_YET;
    if (effects->move_count == 1 && first->kind == MOVE_ADD && first->reg == fp)
        path->fp.base = BEAM_EXIT_UNKNOWN;
    if (effects->move_count > 1 && first->kind == MOVE_ADD && first->reg == sp)
        path->sp = path->fp; // `leave`, with +JPperf
    for (size_t i = 0; i < effects->move_count; i++) {
        const struct move *move = &effects->moves[i];
        if (move->kind != MOVE_ADD || move->reg != sp || move->base != sp)
            continue;
        if (effects->move_count == 1 && move->offset < 0)
            return NO_FRAME_YET;
        path->sp.offset += move->offset;
    }
    return NOTHING;
}

// With %rbp, variables begin a word past the top. So only a return loads that.
static enum finding move_other_top(struct path *path, const struct effects *effects,
                                   enum beam_convention convention)
{
    for (size_t i = 0; i < effects->move_count; i++) {
        const struct move *move = &effects->moves[i];
        if (move->base != BEAM_TOP_REGISTER)
            continue;
        bool is_return =
            convention == BEAM_IN_RBP ? !move->offset : move->reg == arch_arm64.return_address;
        bool moves_top = move->kind == MOVE_ADD && move->reg == BEAM_TOP_REGISTER;
        if (moves_top && move->offset < 0)
            return NO_FRAME_YET;
        if (moves_top || (is_return && move->kind == MOVE_LOAD))
            path->sp.offset += move->offset;
        if (is_return && move->kind == MOVE_LOAD)
            return AT_TOP;
    }
    return NOTHING;
}

// With %rbp, a call stores its return address at the top, and jumps.
static bool stores_return(const struct effects *effects)
{
    const struct move *move = effects->moves;
    return effects->move_count == 1 && move->kind == MOVE_STORE &&
           move->base == BEAM_TOP_REGISTER && !move->offset;
}

// Whether it is an x86-64 return or tail call. Other jumps are switches, or keep the frame and lead
// to the scheduler; those follow a call of C, or put where to resume in %rdx.
static bool leaves(const struct beam_innermost *frame, const struct effects *effects,
                   const struct effects *previous, struct reader bytes)
{
    if (effects->flow == FLOW_INDIRECT_JUMP) {
        uint32_t code = reader_uint(&bytes, MIN(effects->size, sizeof(code)));
        return code == JUMP_TO_EXPORT || (code & ~JUMP_REGISTER_BITS) == JUMP_TO_REGISTER;
    }
    if (effects->flow != FLOW_JUMP)
        return effects->flow == FLOW_RETURN;
    const struct move *move = previous->moves;
    bool restores_sp =
        previous->move_count == 1 && move->reg == arch_x86_64.sp && move->base != move->reg;
    bool is_inside = effects->target > frame->function + BEAM_FUNCTION_CODE &&
                     effects->target < frame->function_end;
    return !is_inside && effects->target % FUNCTION_ALIGNMENT == 0 &&
           effects->size != FAR_JUMP_SIZE && !restores_sp && !(previous->clobbered >> RDX & 1);
}

// The x86-64 routine that raises an error takes a null argument.
static bool raises(const struct effects *effects, const struct effects *previous)
{
    return effects->flow == FLOW_CALL && previous->size == CLEAR_SIZE &&
           previous->clobbered == 1U << RCX;
}

static void keep_open(struct open_paths *open, struct path path, uint64_t address)
{
    path.address = address;
    if (open->count < MAX_OPEN_BRANCHES)
        open->list[open->count++] = path;
}

// Takes the nearest that is not behind `from`. Calls that never return, as of erlang:error/1, look
// like any other and would lead into code with another frame. But they come last in a function.
static bool take_nearest(struct open_paths *open, uint64_t from, struct path *path)
{
    size_t left = 0;
    path->address = UINT64_MAX;
    for (size_t i = 0; i < open->count; i++) {
        if (open->list[i].address < from)
            continue;
        if (open->list[i].address < path->address)
            *path = open->list[i];
        open->list[left++] = open->list[i];
    }
    open->count = left;
    return left;
}

struct beam_exit beam_find_exit(const struct beam_innermost *frame)
{
    const struct beam_exit top = {BEAM_EXIT_FROM_TOP, 0}, unknown = {BEAM_EXIT_UNKNOWN, 0};
    const enum beam_convention convention = frame->convention;
    const struct program program = {.arch = convention == BEAM_IN_X20 ? &arch_arm64 : &arch_x86_64,
                                    .bytes = frame->code,
                                    .address = frame->address};
    struct path path = {frame->address, top, {BEAM_EXIT_FROM_FP, 0}};
    struct open_paths open = {.count = 0};
    struct effect_reader reader;
    struct effects effects = {0};
    effect_reader_start(&reader, &program, path.address);
    for (size_t i = 0; i < MAX_INSTRUCTIONS; i++) {
        const struct effects previous = effects;
        uint64_t address = reader.address, offset = address - program.address;
        effects = (struct effects){.flow = FLOW_INVALID};
        if (offset < program.bytes.size)
            effect_reader_next(&reader, &effects);
        enum finding finding = convention == BEAM_IN_RSP
                                   ? move_rsp(&path, &effects)
                                   : move_other_top(&path, &effects, convention);
        if (finding != NOTHING)
            return finding == AT_TOP ? path.sp : top;
        // Only a function without a frame can fail for want of a matching clause.
        if (effects.flow == FLOW_BRANCH && effects.target == frame->function)
            return path.sp;
        bool is_ahead = effects.target > address && effects.target < frame->function_end;
        bool is_x86 = convention != BEAM_IN_X20;
        if (flow_goes_on(effects.flow) && !(is_x86 && raises(&effects, &previous))) {
            if (effects.flow == FLOW_BRANCH && is_ahead)
                keep_open(&open, path, effects.target);
            continue;
        }
        if (convention == BEAM_IN_RBP && stores_return(&previous))
            keep_open(&open, path, reader.address + -reader.address % RETURN_ALIGNMENT);
        else if (is_x86 && leaves(frame, &effects, &previous, reader_at(&program.bytes, offset)))
            return path.sp;
        else if (effects.flow == FLOW_JUMP && is_ahead)
            keep_open(&open, path, effects.target);
        if (!take_nearest(&open, address + 1, &path))
            return unknown;
        effect_reader_start(&reader, &program, path.address);
    }
    return unknown;
}
