// Recognizes Lua. Its own implementation is called PUC here, to tell it from LuaJIT.
#include "base/text.h"
#include "runtime/lua/layout.h"
#include "runtime/lua/loops.h"
#include "runtime/lua/walk.h"

// A position-independent executable is loaded above this, even with addresses of 39 bits.
#define LOWEST_MOVABLE_PROGRAM (1ULL << 38)

enum symbol {
    GET_INFO,
    NEW_STATE,
    SYMBOL_COUNT
};

static const char *const symbols[SYMBOL_COUNT + 1] = {
    [GET_INFO] = "lua_getinfo",
    [NEW_STATE] = "luaL_newstate",
};

struct lua {
    struct recipe_plan plan;
    struct puc_loops loops;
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

// The heap follows the executable, and what is mapped later lies higher still.
static uint64_t likely_lowest_pointer(const struct process *process)
{
    size_t count;
    const struct mapping *mappings = address_space_mappings(process->space, &count);
    return count && mappings->start >= LOWEST_MOVABLE_PROGRAM ? LOWEST_MOVABLE_PROGRAM
                                                              : LUA_LOWEST_POINTER;
}

static void *attach(const struct runtime_sample *sample, const struct runtime_image *image)
{
    struct puc_build build;
    memcpy(&build, image->lookup->facts, sizeof(build));
    struct lua *lua = NEW(struct lua);
    lua->loops.start = build.loop + image->bias;
    lua->loops.size = build.loop_size;
    if (build.minor == 4 && !build.is_early && build.loop_size) {
        struct recipe *recipe = recipe_new();
        struct recipe_value loop = recipe_address(recipe, build.loop);
        puc_copy_frames(recipe, loop, recipe_argument(recipe, build.loop_size),
                        recipe_argument(recipe, likely_lowest_pointer(sample->target->process)));
        recipe_plan_start(&lua->plan, recipe, sample, image, image->symbols[NEW_STATE].address);
        return lua;
    }
    say_unreadable(image, &build);
    // Samples in a file that is nothing but Lua can be counted without knowing its loop.
    const char *file = text_basename(image->mapping->backing->path);
    if (!build.loop_size && (text_after(file, "lua") || text_after(file, "liblua"))) {
        lua->loops.start = image->mapping->start;
        lua->loops.size = image->mapping->end - image->mapping->start;
    }
    return lua;
}

static void detach(void *state)
{
    struct lua *lua = state;
    recipe_plan_stop(&lua->plan);
    puc_loops_free(&lua->loops);
    free(lua);
}

static bool step(void *state, const struct runtime_sample *sample, struct unwind_step *step)
{
    struct lua *lua = state;
    puc_note_frame(&lua->loops, step, step->frame - sample->stack->frames);
    return false;
}

static void rewrite(void *state, const struct runtime_sample *sample, struct stack_edits *edits)
{
    struct lua *lua = state;
    struct recipe_output output = recipe_output_open(&lua->plan, sample);
    puc_rewrite(&lua->loops, &output, edits);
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
    .step = step,
    .rewrite = rewrite,
};
