#include "runtime/lua/copy.h"

#define WORD sizeof(uint64_t)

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

struct lua_source lua_source_new(struct recipe *recipe)
{
    struct lua_source source = {.string = recipe_variable(recipe, 0)};
    source.hash = recipe_variable(recipe, 0);
    return source;
}

void lua_source_set(struct recipe *recipe, const struct lua_source *source,
                    struct recipe_value string, struct recipe_value length)
{
    struct recipe_label last = recipe_label(recipe), done = recipe_label(recipe);
    recipe_set(recipe, source->string, string);
    recipe_set(recipe, source->hash, 0);
    struct recipe_value at = recipe_add(recipe, string, LUA_STRING_TEXT);
    recipe_if(recipe, recipe_load(recipe, 1, at, 0), RECIPE_NOT_EQUAL, '@', done);
    recipe_if(recipe, length, RECIPE_AT_LEAST, MAX_LUA_SOURCE, done);
    struct recipe_value left = recipe_variable(recipe, length);
    struct recipe_label each = recipe_here(recipe);
    struct recipe_value word = recipe_load_word(recipe, at, 0);
    recipe_if(recipe, left, RECIPE_AT_MOST, WORD, last);
    recipe_set(recipe, source->hash, recipe_hash(recipe, source->hash, word));
    recipe_set(recipe, at, recipe_add(recipe, at, WORD));
    recipe_set(recipe, left, recipe_subtract(recipe, left, WORD));
    recipe_goto(recipe, each);
    recipe_place(recipe, last);
    word = recipe_shift_left(recipe, word, recipe_multiply(recipe, left, -8));
    recipe_set(recipe, source->hash, recipe_hash(recipe, source->hash, word));
    recipe_place(recipe, done);
}

void lua_add_section(struct recipe *recipe, const struct lua_source *source,
                     struct recipe_value key, lua_section_writer *write, const void *context)
{
    struct recipe_label other = recipe_label(recipe), done = recipe_label(recipe);
    recipe_if(recipe, source->hash, RECIPE_EQUAL, 0, other);
    recipe_begin_kept_section(recipe, key);
    write(recipe, context);
    recipe_end_section(recipe);
    recipe_goto(recipe, done);
    recipe_place(recipe, other);
    recipe_begin_section(recipe, key);
    write(recipe, context);
    recipe_end_section(recipe);
    recipe_place(recipe, done);
}

void lua_emit_source(struct recipe *recipe, const struct lua_source *source)
{
    struct recipe_label none = recipe_label(recipe), done = recipe_label(recipe);
    recipe_if(recipe, source->string, RECIPE_EQUAL, 0, none);
    recipe_emit_text(recipe, recipe_add(recipe, source->string, LUA_STRING_TEXT), MAX_LUA_SOURCE);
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
