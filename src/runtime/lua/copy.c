#include "runtime/lua/copy.h"

void lua_limit(struct recipe *recipe, struct recipe_value variable, struct recipe_value limit)
{
    struct recipe_label done = recipe_label(recipe);
    recipe_if(recipe, variable, RECIPE_AT_MOST, limit, done);
    recipe_set(recipe, variable, limit);
    recipe_place(recipe, done);
}

struct recipe_value lua_stack_top(struct recipe *recipe)
{
    struct recipe_label done = recipe_label(recipe);
    struct recipe_value top = recipe_add(recipe, recipe_sp(), MAX_C_STACK_SIZE);
    recipe_if(recipe, RECIPE_THREAD_POINTER, RECIPE_BELOW, recipe_sp(), done);
    lua_limit(recipe, top, RECIPE_THREAD_POINTER);
    recipe_place(recipe, done);
    return top;
}

void lua_emit_source(struct recipe *recipe, struct recipe_value string)
{
    struct recipe_label none = recipe_label(recipe), done = recipe_label(recipe);
    recipe_if(recipe, string, RECIPE_EQUAL, 0, none);
    recipe_emit_text(recipe, recipe_add(recipe, string, LUA_STRING_TEXT), MAX_LUA_SOURCE);
    recipe_goto(recipe, done);
    recipe_place(recipe, none);
    recipe_emit_bytes(recipe, 0, 0, 0);
    recipe_place(recipe, done);
}

struct recipe_value lua_bits(struct recipe *recipe, struct recipe_value value, unsigned lowest,
                             unsigned width)
{
    return recipe_and(recipe, lowest ? recipe_shift_right(recipe, value, lowest) : value,
                      (1ULL << width) - 1);
}
