// Recognizes Lua 5.4, and puts its frames in place of the calls of its loop.
#include "base/text.h"
#include "runtime/lua/layout.h"
#include "runtime/lua/walk.h"

#define WORD sizeof(uint64_t)
// A group's loop is sought among this many, as some may run frames that were not copied.
#define MAX_SKIPPED_LOOPS 3
#define MAX_LOOP_FRAME_SIZE (4 * KIB)
// What the loop pushes on x86-64 is its caller's.
#define PUSHED_SIZE (7 * WORD)

enum symbol {
    GET_INFO,
    NEW_STATE,
    SYMBOL_COUNT
};

static const char *const symbols[SYMBOL_COUNT + 1] = {
    [GET_INFO] = "lua_getinfo",
    [NEW_STATE] = "luaL_newstate",
};

struct loop {
    size_t position;
    struct registers registers;
};

struct lua {
    uint64_t loop, loop_size;
    struct recipe_plan plan;
    struct lua_names names;
    // Of the sample in hand, innermost first.
    VEC(struct loop) loops;
    lua_frames frames;
};

static void say_unreadable(const struct runtime_image *image, const struct puc_build *build)
{
    AUTO_FREE char *version = xasprintf("Lua 5.%u", (uint8_t)build->minor);
    runtime_say_unreadable(image,
                           !build->minor       ? "a Lua that does not tell its version"
                           : build->minor != 4 ? version
                           : build->is_early   ? "a Lua 5.4 older than 5.4.3"
                                               : "a build of Lua 5.4 that profd does not know",
                           NULL);
}

static void *attach(const struct runtime_sample *sample, const struct runtime_image *image)
{
    struct puc_build build;
    memcpy(&build, image->lookup->facts, sizeof(build));
    struct lua *lua = NEW(struct lua);
    lua->names.dialect = &puc_dialect;
    lua->loop = build.loop + image->bias;
    lua->loop_size = build.loop_size;
    if (build.minor == 4 && !build.is_early && build.loop_size) {
        struct recipe *recipe = recipe_new();
        struct recipe_value loop = recipe_address(recipe, build.loop);
        puc_copy_frames(recipe, loop, recipe_argument(recipe, build.loop_size));
        recipe_plan_start(&lua->plan, recipe, sample, image, image->symbols[NEW_STATE].address);
        return lua;
    }
    say_unreadable(image, &build);
    // Samples in a file that is nothing but Lua can be counted without knowing its loop.
    const char *file = text_basename(image->mapping->backing->path);
    if (!build.loop_size && (text_after(file, "lua") || text_after(file, "liblua"))) {
        lua->loop = image->mapping->start;
        lua->loop_size = image->mapping->end - image->mapping->start;
    }
    return lua;
}

static void detach(void *state)
{
    struct lua *lua = state;
    recipe_plan_stop(&lua->plan);
    lua_names_free(&lua->names);
    vec_free(&lua->loops);
    vec_free(&lua->frames);
    free(lua);
}

static bool needs_process(const void *state)
{
    return recipe_plan_needs_process(&((const struct lua *)state)->plan);
}

// It takes no frame, and only notes the registers of each loop. A stack may be walked again.
static bool step(void *state, const struct runtime_sample *sample, struct unwind_step *step)
{
    struct lua *lua = state;
    size_t position = step->frame - sample->stack->frames;
    while (lua->loops.count && lua->loops.items[lua->loops.count - 1].position >= position)
        lua->loops.count--;
    if (step->frame->address - lua->loop < lua->loop_size)
        vec_push(&lua->loops, {.position = position, .registers = step->state->registers});
    return false;
}

// The loop keeps its program counter in a register, and stores it only before what may fail.
static bool move_to_register(struct lua_frame *frame, const struct loop *loop,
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
static void settle_innermost(lua_frames *frames, const struct loop *loop, const struct arch *arch)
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

static bool holds(const struct runtime_sample *sample, const struct loop *loop, uint64_t wanted)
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
static size_t find_loop(const struct lua *lua, const struct runtime_sample *sample,
                        const struct lua_frame *frame, size_t from)
{
    for (size_t i = from; i < MIN(lua->loops.count, from + MAX_SKIPPED_LOOPS); i++) {
        if (holds(sample, &lua->loops.items[i], frame->anchor))
            return i;
    }
    return lua->loops.count;
}

// There is mostly one loop for each group. But the innermost of either may be starting or ending,
// and a coroutine that has yielded across pcall() has groups whose loops are gone.
// Returns whether some loop that is at work got no frames.
static bool place_groups(struct lua *lua, const struct runtime_sample *sample,
                         const lua_frames *frames, struct stack_edits *edits)
{
    const struct user_stack *stack = sample->stack;
    size_t groups = 0, loops = lua->loops.count, next_loop = 0, used = 0, position = SIZE_MAX;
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
            position = lua->loops.items[loop].position;
            next_loop = loop + 1;
            has_innermost |= !loop;
            used++;
        } else if (next_loop == loops && stack->ending != STACK_WHOLE) {
            position = stack->depth;
        }
        if (position != SIZE_MAX)
            lua_place_group(&lua->names, frames, i, stack, position, edits);
    }
    return used + (used && !has_innermost) < loops;
}

static void rewrite(void *state, const struct runtime_sample *sample, struct stack_edits *edits)
{
    struct lua *lua = state;
    const struct loop *loops = lua->loops.items;
    lua->loops.count = COUNT_LEADING(i, lua->loops.count, loops[i].position < sample->stack->depth);
    struct recipe_output output = recipe_output_open(&lua->plan, sample);
    lua_read_frames(&output, &lua->frames);
    if (lua->frames.count && lua->loops.count)
        settle_innermost(&lua->frames, loops, sample->input->arch);
    recipe_output_close(&output, edits, place_groups(lua, sample, &lua->frames, edits));
    lua->loops.count = 0;
}

const struct runtime lua_runtime = {
    .name = "Lua",
    .supported = "5.4, from 5.4.3 on",
    .symbols = symbols,
    .recognize = puc_recognize,
    .examine = puc_examine,
    .reads_only_for_jit = true,
    .attach = attach,
    .detach = detach,
    .needs_process = needs_process,
    .step = step,
    .rewrite = rewrite,
};
