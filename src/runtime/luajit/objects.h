// Where LuaJIT 2.1 with GC64 keeps things, since 2020.
#pragma once

// A Lua stack has at most 65,500 slots.
#define MAX_LUA_STACK_SIZE (1 << 20)

enum {
    JIT_OBJECT_TYPE = 9,
    JIT_TYPE_STRING = 4,
    JIT_TYPE_THREAD = 6,
    JIT_TYPE_PROTO = 7,
    JIT_TYPE_FUNCTION = 8,
    JIT_TYPE_TABLE = 11,
    JIT_TYPE_USERDATA = 12,
    JIT_POINTER_BITS = 47, // above them a value has the complement of its type

    JIT_STRING_ID = 12,
    JIT_TABLE_METATABLE = 32, // also of userdata
    JIT_TABLE_NODES = 40,
    JIT_TABLE_MASK = 52,
    JIT_NODE_KEY = 8,
    JIT_NODE_NEXT = 16,
    JIT_NODE_SIZE = 24,
    JIT_UPVALUE_PLACE = 32,
    JIT_CLOSURE_KIND = 10, // 0 for a Lua function
    JIT_CLOSURE_GLOBALS = 16,
    JIT_CLOSURE_CODE = 32,
    JIT_CLOSURE_UPVALUES = 40,
    JIT_CLOSURE_C_FUNCTION = 40,

    JIT_PROTO_CODE_COUNT = 12,
    JIT_PROTO_CONSTANTS = 32,
    JIT_PROTO_TOTAL_SIZE = 56,
    JIT_PROTO_SOURCE = 64,
    JIT_PROTO_FIRST_LINE = 72,
    JIT_PROTO_LINE_COUNT = 76,
    JIT_PROTO_LINES = 80,
    JIT_PROTO_UPVALUE_NAMES = 88,
    JIT_PROTO_LOCALS = 96,
    JIT_PROTO_SIZE = 104, // its code follows

    JIT_THREAD_UNIVERSE = 16,
    JIT_THREAD_BASE = 32,
    JIT_THREAD_STACK_END = 48,
    JIT_THREAD_STACK = 56,
    JIT_THREAD_GLOBALS = 72,
    JIT_THREAD_C_FRAME = 80,

    JIT_UNIVERSE_STATE = 184, // -1 in the interpreter, or the number of the running trace
    JIT_UNIVERSE_MAIN_THREAD = 192,
    // Newer builds have another thread here, which moves the rest by a word. Older ones have 0.
    JIT_UNIVERSE_EVENT_THREAD = 280,
    JIT_UNIVERSE_TRACE_BASE = 376,
    JIT_UNIVERSE_INDEX_NAME = 424,

    JIT_TRACE_SNAPSHOT_COUNT = 10,
    JIT_TRACE_IR = 32,
    JIT_TRACE_SNAPSHOTS = 48,
    JIT_TRACE_ENTRIES = 56,
    JIT_TRACE_CODE_SIZE = 84,
    JIT_TRACE_CODE = 88,
    JIT_TRACE_SPILL_SIZE = 102,
    JIT_SNAPSHOT_CODE = 6,
    JIT_SNAPSHOT_ENTRY_COUNT = 10,
    JIT_SNAPSHOT_SIZE = 12,
    JIT_FIRST_VARIABLE = 0x8000, // lower references to the IR are constants

    // A frame has its function and a link below its base. A link is its caller's program counter,
    // or else the distance to that frame and one of these.
    JIT_LINK_C = 1,
    JIT_LINK_CONTINUATION = 2,
    JIT_LINK_VARARG = 3,
    JIT_LINK_PROTECTED_C = 5,
    JIT_CONTINUE_CALLBACK = 1,

    // The VM's frame on the C stack.
    JIT_C_FRAME_THREAD = 16,
#if defined(__x86_64__)
    JIT_C_FRAME_RESULTS = 8,
    JIT_C_FRAME_PC = 24,
    JIT_C_FRAME_PREVIOUS = 32,
    JIT_C_FRAME_SIZE = 80,
    // By their DWARF numbers.
    JIT_PC_REGISTER = 3,
    JIT_BASE_REGISTER = 1,
    JIT_SAVED_BASE_REGISTER = 6, // across the calls before which the VM does not store it
    JIT_C_FUNCTION_REGISTER = 15,
#else
    JIT_C_FRAME_RESULTS = 40,
    JIT_C_FRAME_PC = 8,
    JIT_C_FRAME_PREVIOUS = 0,
    JIT_C_FRAME_SIZE = 208,
    JIT_PC_REGISTER = 21,
    JIT_BASE_REGISTER = 19,
    JIT_SAVED_BASE_REGISTER = 19,
#endif
};

enum jit_opcode {
    JIT_MOV = 18,
    JIT_UGET = 45,
    JIT_GGET = 54,
    JIT_TGETS = 57,
    JIT_CALLM = 65,
    JIT_CALL = 66,
    JIT_JMP = 88,
    // Headers of functions come last. In newer builds, seven bit operations come before them.
    JIT_FIRST_HEADER = 89,
    JIT_SURE_HEADER = 96,
};
