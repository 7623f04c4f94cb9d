// Where one build of V8 keeps things. Most of it comes from the v8dbg_ constants that Node.js
// exports for debuggers, and the rest from a row for each version.
#pragma once

#include "object/lookup.h"

#define V8_WORD sizeof(uint64_t)
// A pointer to an object is its address plus one. A small integer is in a word's upper half.
#define V8_TAG 1
#define V8_TAG_MASK 7
#define V8_SMI_SHIFT 32

// Below a frame pointer.
#define V8_FRAME_CONTEXT 8 // or twice the frame's type
#define V8_FRAME_FUNCTION 16
#define V8_FRAME_BYTECODE 32
#define V8_FRAME_BYTECODE_OFFSET 40
// The markers of the two frames through which C calls JavaScript.
#define V8_ENTRY_MARKER 2
#define V8_CONSTRUCT_ENTRY_MARKER 4
// V8's own limit for a whole stack is just under this.
#define V8_MAX_FRAME_SIZE MIB

#define V8_MAP_TYPE 12
#define V8_ARRAY_LENGTH 8
#define V8_ARRAY_DATA 16

#define V8_STRING_HASH 8
#define V8_STRING_LENGTH 12
#define V8_STRING_DATA 16 // its characters, or the first of the fields that lead to them
// A string's type is below the first, and has these bits.
#define V8_FIRST_NON_STRING 128
#define V8_STRING_SHAPE 7
#define V8_STRING_IS_ONE_BYTE 8
#define V8_STRING_IS_UNCACHED 16

enum v8_string_shape {
    V8_SEQUENTIAL,
    V8_CONS,
    V8_EXTERNAL,
    V8_SLICED,
    V8_THIN = 5,
};

#define V8_SCRIPT_SOURCE 8
#define V8_SCRIPT_NAME 16
#define V8_SCRIPT_LINE_OFFSET 24
#define V8_SCRIPT_ID 64
#define V8_DEBUG_INFO_SCRIPT 24
#define V8_SHARED_DATA 8
// A function's number in its script follows the flags of its SharedFunctionInfo.
#define V8_FLAGS_TO_NUMBER 4

// The slots of a ScopeInfo follow its map. After the fixed ones come the names of its variables,
// or one table of them if they are this many, and then their details.
#define V8_SCOPE_VARIABLE_COUNT 24
#define V8_SCOPE_MANY_VARIABLES 75
// From the function's name, which follows those.
#define V8_NAME_TO_INFERRED 16
#define V8_NAME_TO_START 24

// ROW(field, the start of the constant's name)
#define V8_CONSTANTS(ROW)                                                                          \
    ROW(tagged_size, "TaggedSize")                                                                 \
    ROW(function_shared, "class_JSFunction__shared__")                                             \
    ROW(shared_name, "class_SharedFunctionInfo__name_or_scope_info__")                             \
    ROW(shared_script, "class_SharedFunctionInfo__script")                                         \
    ROW(shared_flags, "class_SharedFunctionInfo__flags__")                                         \
    ROW(scope_fixed_slots, "scopeinfo_idx_first_vars")                                             \
    ROW(bytecode_data, "class_BytecodeArray__data__")                                              \
    ROW(shared_type, "type_SharedFunctionInfo__")                                                  \
    ROW(script_type, "type_Script__")                                                              \
    ROW(scope_type, "type_ScopeInfo__")                                                            \
    ROW(debug_info_type, "type_DebugInfo__")                                                       \
    ROW(bytecode_type, "type_BytecodeArray__")                                                     \
    ROW(interpreter_data_type, "type_InterpreterData__")                                           \
    ROW(code_type, "type_Code__")                                                                  \
    ROW(byte_array_type, "type_ByteArray__")                                                       \
    ROW(wasm_frame, "frametype_WasmFrame")
// Only some versions have these.
#define V8_LATER_CONSTANTS(ROW)                                                                    \
    ROW(code_flags, "class_Code__flags__")                                                         \
    ROW(baseline_kind, "CodeKindBaseline")                                                         \
    ROW(regexp_frame, "frametype_IrregexpFrame")                                                   \
    ROW(stream_type, "type_InstructionStream__")                                                   \
    ROW(trusted_bytes_type, "type_TrustedByteArray__")                                             \
    ROW(wrapper_type, "type_SharedFunctionInfoWrapper__")

// What a worker has found in the file.
struct v8_constants {
#define V8_FIELD(field, name) uint16_t field;
    V8_CONSTANTS(V8_FIELD)
    V8_LATER_CONSTANTS(V8_FIELD)
    uint16_t major, minor;
};

struct v8_version {
    uint16_t major, minor;
    uint8_t bytecode_positions;
    uint8_t stream_header; // what lies before the instructions
    // In a Code. One that has no start is itself the header.
    uint8_t code_data, code_positions, code_start, code_size;
    // Indexes in the data of optimized code.
    uint8_t data_literals, data_function, data_inlinings;
    uint8_t scope_start;           // where a ScopeInfo has its start, if that is fixed
    uint8_t instance_to_script[3]; // the fields that lead there from a WebAssembly frame
    uint8_t wasm_code_size, wasm_code_index;
    bool has_bare_maglev;    // as maglev.h describes it
    bool has_slot_count;     // as safepoints.h describes it
    bool has_position_flags; // in the two low bits of a table's offsets, in place of their sign
};

struct v8_layout {
    struct v8_constants is;
    const struct v8_version *version;
    struct reader bytecode_sizes; // for each of the three widths of operands; may be empty
};

// Runs in a worker.
void v8_examine(const struct elf_file *file, struct symbol_lookup *lookup);
// NULL for a build that cannot be read.
const struct v8_version *v8_version_of(const struct v8_constants *constants);
