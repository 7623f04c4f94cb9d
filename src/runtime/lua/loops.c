#include "runtime/lua/loops.h"

#include "runtime/lua/walk.h"

#define WORD sizeof(uint64_t)
// A group's loop is sought among this many, as some may run frames that were not copied.
#define MAX_SKIPPED_LOOPS 3
#define MAX_LOOP_FRAME_SIZE (4 * KIB)
// What the loop pushes on x86-64 is its caller's.
#define PUSHED_SIZE (7 * WORD)

void puc_loops_free(struct puc_loops *lua)
{
    vec_free(&lua->list);
    vec_free(&lua->frames);
}

static void forget_from(struct puc_loops *lua, size_t position)
{
    while (lua->list.count && lua->list.items[lua->list.count - 1].position >= position)
        lua->list.count--;
}

void puc_note_frame(struct puc_loops *lua, const struct unwind_step *step, size_t position)
{
    forget_from(lua, position);
    if (step->frame->address - lua->start < lua->size)
        vec_push(&lua->list, {.position = position, .registers = step->state->registers});
}

// The loop keeps its program counter in a register, and stores it only before what may fail.
static bool move_to_register(struct lua_frame *frame, const struct puc_loop *loop,
                             const struct arch *arch)
{
    for (size_t number = 0; number < arch->register_count; number++) {
        uint64_t value;
        if (arch->callee_saved >> number & 1 && registers_get(&loop->registers, number, &value) &&
            lua_frame_move(frame, value))
            return true;
    }
    return false;
}

// A call is listed before it is filled in, so until the loop has entered it, it may be an old one.
static void settle_innermost(lua_frames *frames, const struct puc_loop *loop,
                             const struct arch *arch)
{
    struct lua_frame *frame = frames->items;
    if (!(frame->flags & LUA_IS_RUNNING) || move_to_register(frame, loop, arch) ||
        frames->count == 1)
        return;
    struct lua_frame caller = frame[1];
    if (move_to_register(&caller, loop, arch))
        vec_splice(frames, 0, 1, NULL, 0);
    else if (!frame->position)
        frame[1].flags &= ~LUA_TELLS_CALLEE;
}

static bool holds(const struct runtime_sample *sample, const struct puc_loop *loop, uint64_t wanted)
{
    uint64_t value;
    for (size_t number = 0; number < sample->input->arch->register_count; number++) {
        if (registers_get(&loop->registers, number, &value) && value == wanted)
            return true;
    }
    if (loop->position + 1 >= sample->stack->depth)
        return false;
    const struct unwind_frame *frame = &sample->stack->frames[loop->position];
    size_t size = MIN(frame[1].sp - frame->sp, MAX_LOOP_FRAME_SIZE);
    size -= MIN(size, sample->input->arch == &arch_x86_64 ? PUSHED_SIZE : 0);
    for (size_t at = 0; at < size; at += WORD) {
        if (stack_memory_read(&sample->input->memory, frame->sp + at, WORD, &value) ==
                STACK_WHOLE &&
            value == wanted)
            return true;
    }
    return false;
}

// The loop that has the group's innermost call in a variable, or the number of loops.
static size_t find_loop(const struct puc_loops *lua, const struct runtime_sample *sample,
                        const struct lua_frame *frame, size_t from)
{
    for (size_t i = from; i < MIN(lua->list.count, from + MAX_SKIPPED_LOOPS); i++) {
        if (holds(sample, &lua->list.items[i], frame->anchor))
            return i;
    }
    return lua->list.count;
}

// There is mostly one loop for each group. But the innermost of either may be starting or ending,
// and a coroutine that has yielded across pcall() has groups whose loops are gone.
// Returns whether some loop that is at work got no frames.
static bool place_groups(struct puc_loops *lua, const struct runtime_sample *sample,
                         const lua_frames *frames, struct stack_edits *edits)
{
    const struct user_stack *stack = sample->stack;
    size_t groups = 0, loops = lua->list.count, next_loop = 0, used = 0, position = SIZE_MAX;
    for (size_t i = 0; i < frames->count; i = lua_group_end(frames, i))
        groups++;
    bool is_paired = groups == loops && stack->ending == STACK_WHOLE, has_innermost = false;
    for (size_t i = 0, end; i < frames->count; i = end) {
        end = lua_group_end(frames, i);
        size_t loop = is_paired ? next_loop : find_loop(lua, sample, &frames->items[i], next_loop);
        // Between two calls, the loop has neither in its variable.
        if (!i && loop == loops &&
            (end == frames->count || find_loop(lua, sample, &frames->items[end], 0)))
            loop = 0;
        if (loop < loops) {
            position = lua->list.items[loop].position;
            next_loop = loop + 1;
            has_innermost |= !loop;
            used++;
        } else if (next_loop == loops && stack->ending != STACK_WHOLE) {
            position = stack->depth;
        }
        if (position != SIZE_MAX)
            lua_place_group(&puc_dialect, frames, i, stack, position, edits);
    }
    return used + (used && !has_innermost) < loops;
}

void puc_rewrite(struct puc_loops *lua, struct recipe_output *output, struct stack_edits *edits)
{
    const struct runtime_sample *sample = output->sample;
    forget_from(lua, sample->stack->depth);
    lua_read_frames(output, &lua->frames);
    if (lua->frames.count && lua->list.count)
        settle_innermost(&lua->frames, lua->list.items, sample->input->arch);
    recipe_output_close(output, edits, place_groups(lua, sample, &lua->frames, edits));
    lua->list.count = 0;
}
