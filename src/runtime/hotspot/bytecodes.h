// Finds the calls in a method's bytecodes, as HotSpot has rewritten them.
#pragma once

#include "base/reader.h"

enum call_kind {
    CALL_NONE, // the end of the code
    CALL_STATIC,
    CALL_SPECIAL,
    CALL_VIRTUAL, // also through an interface
    CALL_OPAQUE,  // of a method handle, or hidden by a breakpoint
};

struct bytecode_call {
    enum call_kind kind;
    uint32_t position;
    uint16_t entry; // in the cache of the constant pool
};

// The reader starts at the first bytecode, and is moved past the call.
struct bytecode_call bytecodes_next_call(struct reader *code);
