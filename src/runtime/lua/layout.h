// Where Lua keeps things from 5.4.3 on, and what a file tells of its build.
#pragma once

#include "object/lookup.h"

enum {
    PUC_OBJECT_TYPE = 8,
    PUC_TYPE_SHORT_STRING = 4,
    PUC_TYPE_THREAD = 8,
    PUC_VALUE_TAG = 8,
    PUC_VALUE_SIZE = 16,
    PUC_TAG_LUA_FUNCTION = 70,
    PUC_CLOSURE_PROTO = 24,

    PUC_THREAD_STATUS = 10,
    PUC_THREAD_GLOBALS = 24,
    PUC_THREAD_CALL = 32,
    PUC_THREAD_HANDLER = 88, // on the C stack; it begins with a pointer to the previous one
    PUC_THREAD_BASE_CALL = 96,
    PUC_THREAD_SIZE = 200, // the globals follow the main thread

    PUC_CALL_FUNCTION = 0,
    PUC_CALL_PREVIOUS = 16,
    PUC_CALL_PC = 32,
    PUC_CALL_STATUS = 62,
    PUC_STATUS_C = 1 << 1,
    PUC_STATUS_FRESH = 1 << 2, // the loop was called for it
    PUC_STATUS_HOOKED = 1 << 3,
    PUC_STATUS_TAIL = 1 << 5,
    PUC_STATUS_FINALIZING = 1 << 7,

    PUC_PROTO_CODE_COUNT = 24, // counts and lines have 4 bytes
    PUC_PROTO_DELTA_COUNT = 28,
    PUC_PROTO_LOCAL_COUNT = 36,
    PUC_PROTO_ANCHOR_COUNT = 40,
    PUC_PROTO_FIRST_LINE = 44,
    PUC_PROTO_LAST_LINE = 48,
    PUC_PROTO_CONSTANTS = 56,
    PUC_PROTO_CODE = 64,
    PUC_PROTO_UPVALUES = 80,
    PUC_PROTO_DELTAS = 88,  // of lines, a byte for each instruction
    PUC_PROTO_ANCHORS = 96, // pairs of an instruction and its line
    PUC_PROTO_LOCALS = 104,
    PUC_PROTO_SOURCE = 112,
    PUC_ANCHOR_SIZE = 8,
    PUC_VARIABLE_SIZE = 16, // of a local or an upvalue; each begins with its name
    PUC_LOCAL_START = 8,
    PUC_LOCAL_END = 12,
};

enum puc_opcode {
    PUC_MOVE = 0,
    PUC_LOADK = 3,
    PUC_GETUPVAL = 9,
    PUC_GETTABUP = 11,
    PUC_GETTABLE = 12,
    PUC_GETFIELD = 14,
    PUC_SETTABUP = 15,
    PUC_SETFIELD = 18,
    PUC_SELF = 20,
    PUC_MMBIN = 46,
    PUC_MMBINK = 48,
    PUC_UNM = 49,
    PUC_BNOT = 50,
    PUC_LEN = 52,
    PUC_CONCAT = 53,
    PUC_CLOSE = 54,
    PUC_JMP = 56,
    PUC_EQ = 57,
    PUC_LT = 58,
    PUC_LE = 59,
    PUC_LTI = 62,
    PUC_LEI = 63,
    PUC_GTI = 64,
    PUC_GEI = 65,
    PUC_CALL = 68,
    PUC_RETURN = 70,
    PUC_TFORCALL = 76,
    PUC_EXTRAARG = 82,
    PUC_OPCODE_COUNT = 83,
};

struct puc_build {
    uint64_t minor;           // the digit after "5.", or 0 if the file does not say
    uint64_t is_early;        // 5.4.0 to 5.4.2
    uint64_t loop, loop_size; // luaV_execute() as linked, or zeros
};

// Both run in a worker.
bool puc_recognize(const struct elf_file *file);
void puc_examine(const struct elf_file *file, struct symbol_lookup *lookup);
