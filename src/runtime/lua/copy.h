// What the recipes of Lua and LuaJIT have in common, and the form of their output.
//
// Each frame of a Lua function is a word of flags, an anchor, its function's section, and with
// LUA_TELLS_CALLEE a section on the call that it is making. The innermost frame comes first.
//
// No section is kept. Nothing tells code from what was loaded before at the same addresses, as a
// file may differ only in the text of one name.
#pragma once

#include "runtime/recipe/builder.h"

// Neither has a variable that leads to the running coroutine, so that is sought on the C stack.
#define LUA_STACK_REACH (32 * KIB)
// What resumed a coroutine is sought this far above it. Lua's own library needs a tenth of that.
#define LUA_RESUMER_REACH (4 * KIB)
// For a main thread. Any other has its thread pointer just above its stack.
#define MAX_C_STACK_SIZE (64 * MIB)
// No heap lies lower, and reading at a mere number would cost a page fault.
#define LUA_LOWEST_POINTER (1 << 18)
#define LUA_NO_POINTER_BITS 0xffff000000000007
#define MAX_LUA_NAME 128
#define MAX_LUA_SOURCE 512
// Enough for a function of 1,000 lines.
#define MAX_LUA_LINE_TABLE (8 * KIB)
// The text follows the head of a string, in both.
#define LUA_STRING_TEXT 24
#define LUA_INSTRUCTION_SIZE 4

enum lua_frame_flag {
    LUA_STARTS_GROUP = 1, // it is the innermost frame of one call of the interpreter
    LUA_IS_RUNNING = 2,   // it calls nothing, so its position may be only in a register
    LUA_TELLS_CALLEE = 4,
    LUA_END = 8, // not a frame: the rest of the word is the recipe's own
};
// Above the flags is how many bytes of its code lie before the next instruction.
#define LUA_POSITION_SHIFT 32

// Where the thread's stack ends at the latest.
struct recipe_value lua_stack_top(struct recipe *recipe);
// Lowers a variable to a value.
void lua_limit(struct recipe *recipe, struct recipe_value variable, struct recipe_value limit);

// A function's section begins with this and its source's name. Its line tables follow.
struct lua_function_head {
    uint64_t place; // a hash of the addresses of its parts
    uint64_t code, code_size;
    uint64_t first_line, last_line;
};

// The name of a function's source, or an empty one for a string of 0.
void lua_emit_source(struct recipe *recipe, struct recipe_value string);
// `width` bits of a value.
struct recipe_value lua_bits(struct recipe *recipe, struct recipe_value value, unsigned lowest,
                             unsigned width);
