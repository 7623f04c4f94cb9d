#include "runtime/beam/innermost.h"

#include "code/effects.h"
#include "runtime/beam/layout.h"

// Most functions are left within a tenth of these.
#define MAX_INSTRUCTIONS 600
#define MAX_OPEN_BRANCHES 32

struct path {
    uint64_t address, sp, fp;
};

// Returns false if the function has no frame yet. A call of C is made on another stack, and leaves
// this one as it was.
static bool move_stack(struct path *path, const struct effects *effects)
{
    const uint8_t sp = arch_x86_64.sp, fp = arch_x86_64.fp;
    const struct move *first = effects->moves;
    if (effects->move_count == 2 && first->kind == MOVE_STORE && first->reg == fp)
        return false;
    if (effects->move_count == 1 && first->kind == MOVE_ADD && first->reg == fp)
        path->fp = 0;
    if (effects->move_count > 1 && first->kind == MOVE_ADD && first->reg == sp)
        path->sp = path->fp; // `leave`, with +JPperf
    for (size_t i = 0; i < effects->move_count; i++) {
        const struct move *move = &effects->moves[i];
        if (move->kind != MOVE_ADD || move->reg != sp || move->base != sp)
            continue;
        if (effects->move_count == 1 && move->offset < 0)
            return false;
        path->sp += move->offset;
    }
    return true;
}

// Returns whether the instruction makes the frame or pops the return address, whose slot is then
// in `path`. That is 0 while the return address is not on the stack.
static bool ends_on_arm64(struct path *path, const struct effects *effects, uint64_t top)
{
    for (size_t i = 0; i < effects->move_count; i++) {
        const struct move *move = &effects->moves[i];
        if (move->base != BEAM_TOP_REGISTER)
            continue;
        if (move->reg == arch_arm64.return_address) {
            path->sp = move->kind == MOVE_LOAD ? path->sp + move->offset : 0;
            return true;
        }
        if (move->kind != MOVE_ADD || move->reg != BEAM_TOP_REGISTER)
            continue;
        path->sp = move->offset < 0 ? top : path->sp + move->offset;
        if (move->offset < 0)
            return true;
    }
    return false;
}

uint64_t beam_find_return_slot(const struct beam_innermost *frame)
{
    const struct program program = {
        .arch = arch_of_task(false), .bytes = frame->code, .address = frame->address};
    struct path path = {frame->address, frame->sp, frame->fp}, open[MAX_OPEN_BRANCHES];
    size_t open_count = 0;
    struct effect_reader reader;
    effect_reader_start(&reader, &program, path.address);
    for (size_t i = 0; i < MAX_INSTRUCTIONS; i++) {
        struct effects effects = {.flow = FLOW_INVALID};
        uint64_t address = reader.address;
        if (address - program.address < program.bytes.size)
            effect_reader_next(&reader, &effects);
        bool is_arm64 = program.arch == &arch_arm64;
        if (is_arm64 && ends_on_arm64(&path, &effects, frame->sp))
            return path.sp;
        if (!is_arm64 && !move_stack(&path, &effects))
            return frame->sp;
        bool is_ahead = effects.target > address && effects.target < frame->function_end;
        if (effects.flow == FLOW_BRANCH && is_ahead && open_count < MAX_OPEN_BRANCHES)
            open[open_count++] = (struct path){effects.target, path.sp, path.fp};
        if (flow_goes_on(effects.flow))
            continue;
        bool is_inside = effects.target > frame->function + BEAM_FUNCTION_CODE &&
                         effects.target < frame->function_end;
        // A jump may also be a switch, or lead to a routine that keeps the frame.
        bool is_tail_call = (effects.flow == FLOW_JUMP && !is_inside) ||
                            (effects.flow == FLOW_INDIRECT_JUMP && path.sp != frame->sp);
        if (!is_arm64 && (effects.flow == FLOW_RETURN || is_tail_call))
            return path.sp;
        if (effects.flow == FLOW_JUMP && is_ahead)
            path.address = effects.target;
        else if (open_count)
            path = open[--open_count];
        else
            break;
        effect_reader_start(&reader, &program, path.address);
    }
    return 0;
}
