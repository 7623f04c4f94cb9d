#include "runtime/lua/calls.h"

#include "base/text.h"
#include "runtime/lua/layout.h"

// The fields of an instruction, as their lowest bit and their width.
#define OPCODE 0, 7
#define FIELD_A 7, 8
#define FIELD_B 16, 8
#define FIELD_C 24, 8
#define FIELD_BX 15, 17
#define FIELD_JUMP 7, 25
#define JUMP_BIAS ((1 << 24) - 1)
#define IS_CONSTANT (1 << 15)
#define TYPE_BITS 0, 4
// The first branch of `(f or g)()` is sought in this much code.
#define MAX_BRANCH_SIZE (16 * LUA_INSTRUCTION_SIZE)
// The operand of the first arithmetic metamethod.
#define FIRST_OPERATOR 6

// Returns the address of the last instruction before the call that sets its function.
static struct recipe_value find_setter(struct recipe *recipe, const struct puc_call *call,
                                       struct recipe_value instruction, struct recipe_label none)
{
    struct recipe_value slot = lua_bits(recipe, instruction, FIELD_A);
    struct recipe_value at = recipe_subtract(recipe, call->pc, LUA_INSTRUCTION_SIZE);
    struct recipe_label back = recipe_here(recipe);
    recipe_if(recipe, at, RECIPE_AT_MOST, call->code, none);
    recipe_set(recipe, at, recipe_subtract(recipe, at, LUA_INSTRUCTION_SIZE));
    struct recipe_value earlier = recipe_load(recipe, 4, at, 0);
    recipe_if(recipe, lua_bits(recipe, earlier, FIELD_A), RECIPE_NOT_EQUAL, slot, back);
    struct recipe_value opcode = lua_bits(recipe, earlier, OPCODE);
    recipe_if(recipe, opcode, RECIPE_EQUAL, PUC_JMP, back);
    recipe_if(recipe, opcode, RECIPE_EQUAL, PUC_EXTRAARG, back);
    return at;
}

static void emit_branch(struct recipe *recipe, const struct puc_call *call,
                        struct recipe_value setter)
{
    struct recipe_value size = recipe_subtract(recipe, setter, call->code);
    lua_limit(recipe, size, recipe_number(MAX_BRANCH_SIZE));
    recipe_emit(recipe, recipe_subtract(recipe, call->pc, setter));
    recipe_emit_bytes(recipe, recipe_subtract(recipe, setter, size), size, MAX_BRANCH_SIZE);
}

// A register belongs to the local that has as many living ones before it.
static struct recipe_value find_local(struct recipe *recipe, const struct puc_call *call,
                                      struct recipe_value setter, struct recipe_value slot,
                                      struct recipe_label none)
{
    struct recipe_value index = recipe_calculate(
        recipe, recipe_subtract(recipe, setter, call->code), RECIPE_DIVIDE, LUA_INSTRUCTION_SIZE);
    struct recipe_value left = recipe_load(recipe, 4, call->proto, PUC_PROTO_LOCAL_COUNT);
    struct recipe_value local = recipe_subtract(
        recipe, recipe_load_word(recipe, call->proto, PUC_PROTO_LOCALS), PUC_VARIABLE_SIZE);
    struct recipe_label each = recipe_here(recipe);
    recipe_if(recipe, left, RECIPE_EQUAL, 0, none);
    recipe_set(recipe, left, recipe_subtract(recipe, left, 1));
    recipe_set(recipe, local, recipe_add(recipe, local, PUC_VARIABLE_SIZE));
    recipe_if(recipe, recipe_load(recipe, 4, local, PUC_LOCAL_START), RECIPE_ABOVE, index, none);
    recipe_if(recipe, recipe_load(recipe, 4, local, PUC_LOCAL_END), RECIPE_AT_MOST, index, each);
    recipe_set(recipe, slot, recipe_subtract(recipe, slot, 1));
    recipe_if(recipe, slot, RECIPE_SIGNED_AT_LEAST, 0, each);
    return local;
}

static struct recipe_value find_item(struct recipe *recipe, const struct puc_call *call,
                                     size_t array, struct recipe_value index, size_t size)
{
    struct recipe_value first = recipe_load_word(recipe, call->proto, array);
    return recipe_add(recipe, first, recipe_multiply(recipe, index, size));
}

// The section has the calling instruction, the name and its rank. Then come the distance from the
// setter to the end of the call, and the code before the setter.
void puc_write_call(struct recipe *recipe, const struct puc_call *call)
{
    struct recipe_label local = recipe_label(recipe), upvalue = recipe_label(recipe);
    struct recipe_label loaded = recipe_label(recipe), field = recipe_label(recipe);
    struct recipe_label found = recipe_label(recipe), none = recipe_label(recipe);
    struct recipe_label done = recipe_label(recipe);
    struct recipe_value instruction = recipe_load(recipe, 4, call->pc, -LUA_INSTRUCTION_SIZE);
    recipe_emit(recipe, instruction);
    recipe_on_fault(recipe, none);
    recipe_if(recipe, lua_bits(recipe, instruction, OPCODE), RECIPE_NOT_EQUAL, PUC_CALL, none);
    struct recipe_value setter = find_setter(recipe, call, instruction, none);
    instruction = recipe_load(recipe, 4, setter, 0);
    struct recipe_value opcode = lua_bits(recipe, instruction, OPCODE);
    struct recipe_value slot = lua_bits(recipe, instruction, FIELD_B);
    struct recipe_value key = lua_bits(recipe, instruction, FIELD_C);
    struct recipe_value rank = recipe_variable(recipe, LUA_FIELD);
    recipe_if(recipe, opcode, RECIPE_EQUAL, PUC_MOVE, local);
    recipe_if(recipe, opcode, RECIPE_EQUAL, PUC_GETUPVAL, upvalue);
    recipe_if(recipe, opcode, RECIPE_EQUAL, PUC_GETTABUP, field);
    recipe_if(recipe, opcode, RECIPE_EQUAL, PUC_GETFIELD, field);
    recipe_if(recipe, opcode, RECIPE_EQUAL, PUC_GETTABLE, loaded);
    recipe_if(recipe, opcode, RECIPE_NOT_EQUAL, PUC_SELF, none);
    recipe_if(recipe, instruction, RECIPE_HAS_ANY_BIT, IS_CONSTANT, field);
    // A long key, or one beyond the first 256 constants, is put into a register first.
    recipe_place(recipe, loaded);
    struct recipe_value load = recipe_load(recipe, 4, setter, -LUA_INSTRUCTION_SIZE);
    recipe_if(recipe, lua_bits(recipe, load, OPCODE), RECIPE_NOT_EQUAL, PUC_LOADK, none);
    recipe_if(recipe, lua_bits(recipe, load, FIELD_A), RECIPE_NOT_EQUAL, key, none);
    recipe_set(recipe, key, lua_bits(recipe, load, FIELD_BX));
    recipe_place(recipe, field);
    struct recipe_value holder = find_item(recipe, call, PUC_PROTO_CONSTANTS, key, PUC_VALUE_SIZE);
    recipe_if(recipe, lua_bits(recipe, recipe_load(recipe, 1, holder, PUC_VALUE_TAG), TYPE_BITS),
              RECIPE_EQUAL, PUC_TYPE_SHORT_STRING, found);
    recipe_goto(recipe, none);
    recipe_place(recipe, upvalue);
    recipe_set(recipe, rank, LUA_UPVALUE);
    recipe_set(recipe, holder,
               find_item(recipe, call, PUC_PROTO_UPVALUES, slot, PUC_VARIABLE_SIZE));
    recipe_goto(recipe, found);
    recipe_place(recipe, local);
    recipe_set(recipe, rank, LUA_LOCAL);
    recipe_set(recipe, holder, find_local(recipe, call, setter, slot, none));
    recipe_place(recipe, found);
    struct recipe_value string = recipe_load_word(recipe, holder, 0);
    recipe_emit_text(recipe, recipe_add(recipe, string, LUA_STRING_TEXT), MAX_LUA_NAME);
    recipe_emit(recipe, rank);
    emit_branch(recipe, call, setter);
    recipe_goto(recipe, done);
    recipe_place(recipe, none);
    recipe_emit(recipe, 0);
    recipe_place(recipe, done);
    recipe_on_fault(recipe, NO_LABEL);
}

static uint32_t bits_of(uint32_t instruction, unsigned lowest, unsigned width)
{
    return instruction >> lowest & ((1U << width) - 1);
}

static const char *event_of(uint32_t instruction)
{
    static const char *const operators[] = {"__add", "__sub",  "__mul",  "__mod",
                                            "__pow", "__div",  "__idiv", "__band",
                                            "__bor", "__bxor", "__shl",  "__shr"};
    static const char *const events[PUC_OPCODE_COUNT] = {
        [PUC_SELF] = "__index", [PUC_UNM] = "__unm",       [PUC_BNOT] = "__bnot",
        [PUC_LEN] = "__len",    [PUC_CONCAT] = "__concat", [PUC_CLOSE] = "__close",
        [PUC_EQ] = "__eq",      [PUC_LT] = "__lt",         [PUC_LE] = "__le",
        [PUC_LTI] = "__lt",     [PUC_LEI] = "__le",        [PUC_GTI] = "__lt",
        [PUC_GEI] = "__le",     [PUC_RETURN] = "__close",  [PUC_TFORCALL] = "for iterator"};
    uint32_t opcode = bits_of(instruction, OPCODE);
    uint32_t operation = bits_of(instruction, FIELD_C) - FIRST_OPERATOR;
    if (opcode >= PUC_GETTABUP && opcode <= PUC_SETFIELD)
        return opcode < PUC_SETTABUP ? "__index" : "__newindex";
    if (opcode >= PUC_MMBIN && opcode <= PUC_MMBINK)
        return operation < ARRAY_SIZE(operators) ? operators[operation] : NULL;
    return opcode < PUC_OPCODE_COUNT ? events[opcode] : NULL;
}

// Whether a jump leads past the setter to the call.
static bool is_bypassed(struct reader *call)
{
    uint64_t distance = reader_u64(call);
    struct reader code = recipe_read_bytes(call);
    while (reader_left(&code) >= LUA_INSTRUCTION_SIZE) {
        uint32_t instruction = reader_u32(&code);
        int64_t jump = (int64_t)bits_of(instruction, FIELD_JUMP) - JUMP_BIAS;
        int64_t past_setter = jump * LUA_INSTRUCTION_SIZE - (int64_t)reader_left(&code);
        if (bits_of(instruction, OPCODE) == PUC_JMP && past_setter > 0 &&
            (uint64_t)past_setter < distance)
            return true;
    }
    return call->failed;
}

enum lua_rank puc_name_callee(const struct lua_frame *caller, char name[MAX_LUA_NAME])
{
    struct reader call = caller->call;
    const char *event = event_of(reader_u64(&call));
    // A plain call stays within the loop. One that leaves it has gone to an error handler.
    if (caller->flags & LUA_STARTS_GROUP) {
        text_copy(name, MAX_LUA_NAME, event ?: "");
        return event ? LUA_EVENT : LUA_NAMELESS;
    }
    recipe_read_text(&call, name, MAX_LUA_NAME);
    uint64_t rank = reader_u64(&call);
    return *name && rank <= LUA_FIELD && !is_bypassed(&call) ? rank : LUA_NAMELESS;
}
