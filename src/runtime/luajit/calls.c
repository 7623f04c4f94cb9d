#include "runtime/luajit/calls.h"

#include "base/text.h"
#include "runtime/luajit/objects.h"

#define WORD sizeof(uint64_t)
// The bytes of an instruction. D has two.
#define OPCODE 0
#define FIELD_A 1
#define FIELD_C 2
#define FIELD_D 2
#define FIELD_B 3
#define TAG(type) (~(uint64_t)(type) << JIT_POINTER_BITS)
#define NIL UINT64_MAX
// How deep classes may inherit.
#define MAX_METATABLES 8
// The names of a few hundred variables.
#define MAX_VARIABLE_NAMES (4 * KIB)
// A byte below this stands for one of the hidden variables of a loop.
#define FIRST_NAME_BYTE 7
#define SLOT_SHIFT 8

static struct recipe_value pointer_in(struct recipe *recipe, struct recipe_value value)
{
    return lua_bits(recipe, value, 0, JIT_POINTER_BITS);
}

static struct recipe_value get_field(struct recipe *recipe, struct recipe_value table,
                                     struct recipe_value key, struct recipe_label absent)
{
    struct recipe_label found = recipe_label(recipe);
    struct recipe_value index = recipe_load(recipe, 4, key, JIT_STRING_ID);
    index = recipe_and(recipe, index, recipe_load(recipe, 4, table, JIT_TABLE_MASK));
    struct recipe_value node = recipe_load_word(recipe, table, JIT_TABLE_NODES);
    node = recipe_add(recipe, node, recipe_multiply(recipe, index, JIT_NODE_SIZE));
    struct recipe_value wanted = recipe_add(recipe, key, TAG(JIT_TYPE_STRING));
    struct recipe_label each = recipe_here(recipe);
    recipe_if(recipe, recipe_load_word(recipe, node, JIT_NODE_KEY), RECIPE_EQUAL, wanted, found);
    recipe_set(recipe, node, recipe_load_word(recipe, node, JIT_NODE_NEXT));
    recipe_if(recipe, node, RECIPE_NOT_EQUAL, 0, each);
    recipe_goto(recipe, absent);
    recipe_place(recipe, found);
    struct recipe_value value = recipe_load_word(recipe, node, 0);
    recipe_if(recipe, value, RECIPE_EQUAL, NIL, absent);
    return value;
}

// Replaces `value` with its field, which it may inherit through tables.
static void index_value(struct recipe *recipe, const struct luajit_call *call,
                        struct recipe_value value, struct recipe_value key,
                        struct recipe_label none)
{
    struct recipe_label inherit = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_value left = recipe_variable(recipe, MAX_METATABLES);
    struct recipe_label each = recipe_here(recipe);
    struct recipe_value object = pointer_in(recipe, value);
    struct recipe_value tag = recipe_subtract(recipe, value, object);
    recipe_if(recipe, tag, RECIPE_EQUAL, TAG(JIT_TYPE_USERDATA), inherit);
    recipe_if(recipe, tag, RECIPE_NOT_EQUAL, TAG(JIT_TYPE_TABLE), none);
    recipe_set(recipe, value, get_field(recipe, object, key, inherit));
    recipe_goto(recipe, done);
    recipe_place(recipe, inherit);
    struct recipe_value metatable = recipe_load_word(recipe, object, JIT_TABLE_METATABLE);
    recipe_if(recipe, metatable, RECIPE_EQUAL, 0, none);
    struct recipe_value name = recipe_load_word(recipe, call->universe, JIT_UNIVERSE_INDEX_NAME);
    recipe_set(recipe, value, get_field(recipe, metatable, name, none));
    recipe_set(recipe, left, recipe_subtract(recipe, left, 1));
    recipe_if(recipe, left, RECIPE_NOT_EQUAL, 0, each);
    recipe_goto(recipe, none);
    recipe_place(recipe, done);
}

// Moves `at` back to the last instruction that sets the slot.
static void find_setter(struct recipe *recipe, const struct luajit_call *call,
                        struct recipe_value at, struct recipe_value slot, struct recipe_label none)
{
    struct recipe_value first = recipe_add(recipe, call->proto, JIT_PROTO_SIZE);
    struct recipe_label back = recipe_here(recipe);
    recipe_set(recipe, at, recipe_subtract(recipe, at, LUA_INSTRUCTION_SIZE));
    recipe_if(recipe, at, RECIPE_AT_MOST, first, none);
    recipe_if(recipe, recipe_load(recipe, 1, at, FIELD_A), RECIPE_NOT_EQUAL, slot, back);
    recipe_if(recipe, recipe_load(recipe, 1, at, OPCODE), RECIPE_EQUAL, JIT_JMP, back);
}

// Moves `at` back to the start of an expression such as `a.b:c`, and returns what that begins with.
static struct recipe_value find_root(struct recipe *recipe, const struct luajit_call *call,
                                     struct recipe_value at, struct recipe_value slot,
                                     struct recipe_label none)
{
    struct recipe_label local = recipe_label(recipe), upvalue = recipe_label(recipe);
    struct recipe_label global = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_label each = recipe_here(recipe);
    struct recipe_value opcode = recipe_load(recipe, 1, at, OPCODE);
    struct recipe_value operand = recipe_load(recipe, 2, at, FIELD_D);
    recipe_if(recipe, opcode, RECIPE_EQUAL, JIT_MOV, local);
    recipe_if(recipe, opcode, RECIPE_EQUAL, JIT_UGET, upvalue);
    recipe_if(recipe, opcode, RECIPE_EQUAL, JIT_GGET, global);
    recipe_if(recipe, opcode, RECIPE_NOT_EQUAL, JIT_TGETS, none);
    recipe_set(recipe, operand, recipe_load(recipe, 1, at, FIELD_B));
    recipe_if(recipe, operand, RECIPE_NOT_EQUAL, slot, local);
    find_setter(recipe, call, at, slot, none);
    recipe_goto(recipe, each);

    recipe_place(recipe, local);
    struct recipe_value value =
        recipe_load_word(recipe, call->base, recipe_multiply(recipe, operand, WORD));
    recipe_goto(recipe, done);
    recipe_place(recipe, upvalue);
    recipe_if(recipe, call->closure, RECIPE_EQUAL, 0, none);
    struct recipe_value cell =
        recipe_add(recipe, call->closure, recipe_multiply(recipe, operand, WORD));
    cell = recipe_load_word(recipe, cell, JIT_CLOSURE_UPVALUES);
    recipe_set(recipe, value,
               recipe_load_word(recipe, recipe_load_word(recipe, cell, JIT_UPVALUE_PLACE), 0));
    recipe_goto(recipe, done);
    recipe_place(recipe, global);
    struct recipe_label has_globals = recipe_label(recipe);
    struct recipe_value globals = recipe_load_word(recipe, call->thread, JIT_THREAD_GLOBALS);
    recipe_if(recipe, call->closure, RECIPE_EQUAL, 0, has_globals);
    recipe_set(recipe, globals, recipe_load_word(recipe, call->closure, JIT_CLOSURE_GLOBALS));
    recipe_place(recipe, has_globals);
    recipe_set(recipe, value, recipe_add(recipe, globals, TAG(JIT_TYPE_TABLE)));
    recipe_place(recipe, done);
    return value;
}

// Follows the fields from `at` to `last`. Returns the last one's key, or 0.
static struct recipe_value follow_fields(struct recipe *recipe, const struct luajit_call *call,
                                         struct recipe_value at, struct recipe_value last,
                                         struct recipe_value value, struct recipe_label none)
{
    struct recipe_label has_key = recipe_label(recipe), next = recipe_label(recipe);
    struct recipe_value key = recipe_variable(recipe, 0);
    struct recipe_value constants = recipe_load_word(recipe, call->proto, JIT_PROTO_CONSTANTS);
    struct recipe_label each = recipe_here(recipe);
    struct recipe_value opcode = recipe_load(recipe, 1, at, OPCODE);
    struct recipe_value index = recipe_load(recipe, 2, at, FIELD_D);
    recipe_if(recipe, opcode, RECIPE_EQUAL, JIT_GGET, has_key);
    recipe_if(recipe, opcode, RECIPE_NOT_EQUAL, JIT_TGETS, next);
    recipe_set(recipe, index, recipe_load(recipe, 1, at, FIELD_C));
    recipe_place(recipe, has_key);
    struct recipe_value place =
        recipe_subtract(recipe, constants, recipe_multiply(recipe, index, WORD));
    recipe_set(recipe, key, recipe_load_word(recipe, place, -WORD));
    index_value(recipe, call, value, key, none);
    recipe_place(recipe, next);
    recipe_set(recipe, at, recipe_add(recipe, at, LUA_INSTRUCTION_SIZE));
    recipe_if(recipe, at, RECIPE_AT_MOST, last, each);
    return key;
}

// The section has a field's name, or those of the function's upvalues or locals. Then comes the
// rank, and above it the variable's number.
void luajit_write_call(struct recipe *recipe, const struct luajit_call *call)
{
    struct recipe_label variable = recipe_label(recipe), has_names = recipe_label(recipe);
    struct recipe_label none = recipe_label(recipe), done = recipe_label(recipe);
    recipe_on_fault(recipe, none);
    struct recipe_value at = recipe_subtract(recipe, call->pc, LUA_INSTRUCTION_SIZE);
    recipe_if(recipe, recipe_subtract(recipe, recipe_load(recipe, 1, at, OPCODE), JIT_CALLM),
              RECIPE_ABOVE, JIT_CALL - JIT_CALLM, none);
    struct recipe_value slot = recipe_load(recipe, 1, at, FIELD_A);
    find_setter(recipe, call, at, slot, none);
    struct recipe_value setter = recipe_variable(recipe, at);
    struct recipe_value value = find_root(recipe, call, at, slot, none);
    struct recipe_value key = follow_fields(recipe, call, at, setter, value, none);
    struct recipe_value closure = pointer_in(recipe, value);
    recipe_if(recipe, recipe_subtract(recipe, value, closure), RECIPE_NOT_EQUAL,
              TAG(JIT_TYPE_FUNCTION), none);
    recipe_if(recipe, recipe_load_word(recipe, closure, JIT_CLOSURE_CODE), RECIPE_NOT_EQUAL,
              call->callee, none);
    recipe_if(recipe, key, RECIPE_EQUAL, 0, variable);
    recipe_emit_text(recipe, recipe_add(recipe, key, LUA_STRING_TEXT), MAX_LUA_NAME);
    recipe_emit(recipe, LUA_FIELD);
    recipe_goto(recipe, done);

    recipe_place(recipe, variable);
    struct recipe_value rank = recipe_variable(recipe, LUA_LOCAL);
    struct recipe_value names = recipe_load_word(recipe, call->proto, JIT_PROTO_LOCALS);
    struct recipe_value end =
        recipe_add(recipe, call->proto, recipe_load(recipe, 4, call->proto, JIT_PROTO_TOTAL_SIZE));
    recipe_if(recipe, recipe_load(recipe, 1, setter, OPCODE), RECIPE_EQUAL, JIT_MOV, has_names);
    recipe_set(recipe, rank, LUA_UPVALUE);
    recipe_set(recipe, end, names);
    recipe_set(recipe, names, recipe_load_word(recipe, call->proto, JIT_PROTO_UPVALUE_NAMES));
    recipe_place(recipe, has_names);
    recipe_if(recipe, names, RECIPE_EQUAL, 0, none);
    struct recipe_value number =
        recipe_shift_left(recipe, recipe_load(recipe, 2, setter, FIELD_D), SLOT_SHIFT);
    recipe_emit_bytes(recipe, names, recipe_subtract(recipe, end, names), MAX_VARIABLE_NAMES);
    recipe_emit(recipe, recipe_add(recipe, number, rank));
    recipe_goto(recipe, done);
    recipe_place(recipe, none);
    recipe_emit(recipe, 0);
    recipe_place(recipe, done);
    recipe_on_fault(recipe, NO_LABEL);
}

// Each local has its name, how much later it begins than the one before, and how long it lives.
static const char *find_local(struct reader *locals, uint64_t index, uint64_t slot)
{
    for (uint64_t start = 0; reader_left(locals) && locals->data[locals->position];) {
        bool is_hidden = locals->data[locals->position] < FIRST_NAME_BYTE;
        const char *name = is_hidden ? (reader_u8(locals), "") : reader_string(locals);
        start += reader_uleb(locals);
        uint64_t length = reader_uleb(locals);
        if (locals->failed || start > index)
            break;
        if (index - start < length && !slot--)
            return name;
    }
    return "";
}

enum lua_rank luajit_name_callee(const struct lua_frame *caller, char name[MAX_LUA_NAME])
{
    struct reader call = caller->call, names = recipe_read_bytes(&call);
    uint64_t word = reader_u64(&call);
    uint16_t slot = word >> SLOT_SHIFT;
    uint8_t rank = word;
    for (size_t i = 0; rank == LUA_UPVALUE && i < slot && reader_left(&names); i++)
        reader_string(&names);
    text_copy(name, MAX_LUA_NAME,
              rank == LUA_LOCAL
                  ? find_local(&names, caller->position / LUA_INSTRUCTION_SIZE - 1, slot)
                  : reader_string(&names));
    return *name && rank <= LUA_FIELD ? rank : LUA_NAMELESS;
}
