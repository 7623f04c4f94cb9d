#include "runtime/luajit/frames.h"

#include "runtime/luajit/objects.h"
#include "runtime/splice.h"

enum note {
    NOTE_PC,
    NOTE_SAVED_BASE,
};

static bool is_in_file(const struct luajit_frames *luajit, const struct unwind_frame *frame)
{
    return frame->address >= luajit->code_start && frame->address < luajit->code_end;
}

void luajit_note_registers(const struct luajit_frames *luajit, struct unwind_step *step)
{
    uint64_t *notes = step->frame->notes;
    if (!is_in_file(luajit, step->frame))
        return;
    notes[NOTE_PC] = notes[NOTE_SAVED_BASE] = 0;
    registers_get(&step->state->registers, JIT_PC_REGISTER, &notes[NOTE_PC]);
    registers_get(&step->state->registers, JIT_SAVED_BASE_REGISTER, &notes[NOTE_SAVED_BASE]);
}

static bool is_in_vm(const struct luajit_frames *luajit, const struct user_stack *stack,
                     size_t position)
{
    const struct unwind_frame *frame = &stack->frames[position];
    if (luajit->vm_end)
        return frame->address >= luajit->vm_start && frame->address < luajit->vm_end;
    return is_in_file(luajit, frame) && position + 1 < stack->depth &&
           frame[1].sp - frame->sp == JIT_C_FRAME_SIZE;
}

// The position of the native frame that a group replaces, or SIZE_MAX.
static size_t find_place(const struct luajit_frames *luajit, const struct user_stack *stack,
                         uint64_t c_frame)
{
    size_t position = splice_find_holder(stack, c_frame);
    if (position < stack->depth) {
        const struct unwind_frame *frame = &stack->frames[position];
        return is_in_file(luajit, frame) || mapping_is_generated(frame->mapping) ? position
                                                                                 : SIZE_MAX;
    }
    if (stack->ending == STACK_WHOLE || !position)
        return SIZE_MAX;
    const struct unwind_frame *last = &stack->frames[position - 1];
    return position - (c_frame == last->sp || (mapping_is_generated(last->mapping) &&
                                               c_frame - last->sp < MAX_TRACE_FRAME));
}

// Returns false if the recipe has begun at a wrong frame.
static bool settle_innermost(const struct luajit_frames *luajit, const struct user_stack *stack,
                             struct lua_frame *frame, uint64_t guessed_base)
{
    size_t position = find_place(luajit, stack, frame->anchor);
    if (position >= stack->depth || !is_in_file(luajit, &stack->frames[position]) ||
        stack->frames[position].sp != frame->anchor)
        return !guessed_base;
    const uint64_t *notes = stack->frames[position].notes;
    if (frame->flags & LUA_IS_RUNNING)
        lua_frame_move(frame, notes[NOTE_PC]);
    return !guessed_base || guessed_base == notes[NOTE_SAVED_BASE];
}

// On arm64 the recipe may have taken an old return address for its place in a trace.
static bool has_trace_place(const struct user_stack *stack, uint64_t place)
{
    for (size_t i = 0; place > LUAJIT_UNKNOWN && i < stack->depth; i++) {
        if (stack->frames[i].address == place)
            return true;
    }
    return place <= LUAJIT_UNKNOWN;
}

// A leaf may be a helper, or be building or removing its frame.
static bool has_more_vm_frames(const struct luajit_frames *luajit, const struct user_stack *stack,
                               uint64_t passed)
{
    size_t count = 0;
    for (size_t i = !!passed; i < stack->depth; i++)
        count += is_in_vm(luajit, stack, i);
    return count > passed;
}

static void say_unknown(const struct luajit_frames *luajit, const struct user_stack *stack)
{
    for (size_t i = 0; i < stack->depth; i++) {
        if (is_in_file(luajit, &stack->frames[i])) {
            struct runtime_image image = {.mapping = stack->frames[i].mapping,
                                          .said_notice = luajit->said_notice};
            runtime_say_unreadable(&image, "a build of LuaJIT that profd does not know", NULL);
            return;
        }
    }
}

static struct luajit_head read_head(struct reader *reader)
{
    struct luajit_head head = {0};
    if (reader_left(reader) >= sizeof(head))
        reader_copy(reader, &head, sizeof(head));
    else if (reader_left(reader))
        head.guessed_base = reader_u64(reader);
    return head;
}

struct luajit_head luajit_head_of(struct luajit_frames *luajit, const struct runtime_sample *sample)
{
    struct recipe_output output = recipe_output_open(&luajit->plan, sample);
    struct luajit_head head = read_head(&output.reader);
    recipe_output_close(&output, NULL, false);
    return head;
}

void luajit_rewrite(struct luajit_frames *luajit, const struct runtime_sample *sample,
                    struct stack_edits *edits)
{
    const struct user_stack *stack = sample->stack;
    struct recipe_output output = recipe_output_open(&luajit->plan, sample);
    struct luajit_head head = read_head(&output.reader);
    bool has_link_register = sample->input->arch->has_link_register;
    if (head.guessed_base == LUAJIT_UNKNOWN)
        say_unknown(luajit, stack);
    lua_frames *frames = &luajit->frames;
    uint64_t passed = lua_read_frames(&output, frames) >> LUA_POSITION_SHIFT;
    if (frames->count && (!settle_innermost(luajit, stack, frames->items, head.guessed_base) ||
                          (has_link_register && !has_trace_place(stack, head.trace_place))))
        frames->count = passed = 0;
    bool lacks_frames = has_more_vm_frames(luajit, stack, passed) && (passed || !frames->count);
    // The native stack is whole, and the sample counts as one that lacks frames.
    output.is_whole |= !frames->count;
    for (size_t i = 0; i < frames->count; i = lua_group_end(frames, i)) {
        size_t position = find_place(luajit, stack, frames->items[i].anchor);
        if (position == SIZE_MAX)
            lacks_frames = true;
        else
            lua_place_group(&luajit_dialect, frames, i, stack, position, edits);
    }
    // The VM's helpers, as for `%`, are a part of the function that needs them.
    if (stack->depth > 1 && is_in_vm(luajit, stack, 0) && stack_edits_has_replaced(edits, 1) &&
        stack->frames[1].sp - stack->frames[0].sp == (has_link_register ? 0 : sizeof(uint64_t)))
        stack_edits_remove(edits, 0);
    recipe_output_close(&output, edits, lacks_frames);
}
