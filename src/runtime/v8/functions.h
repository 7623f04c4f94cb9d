// The functions and scripts of one process, kept by their identity and never by an address alone.
#pragma once

#include "runtime/v8/heap.h"
#include "runtime/v8/positions.h"
#include "runtime/v8/snapshot.h"

struct v8_script {
    struct v8_script_id id;
    char *name;        // NULL until it has been read
    uint64_t tried_at; // a sample from before then causes no new attempt
    int32_t first_line;
    VEC(uint32_t) line_starts; // empty if its source cannot be had
    struct v8_module *module;  // of WebAssembly, which wasm.c owns
};

struct v8_function {
    struct runtime_function shown;
    struct v8_script *script;
    int32_t start;
    uint32_t bytecode_size; // 0 until its points have been read
    uint64_t tried_at, code_tried_at, tried_pc;
    v8_points points;     // of its bytecode
    struct v8_code *code; // a list, which code.c owns
};

// All that it hands out holds until it is emptied.
struct v8_functions {
    struct v8_heap heap;
    uint64_t time; // of the sample in hand
    struct u64map scripts, functions;
    size_t memory;
    uint64_t code_epoch; // changes whenever code is dropped, and is unlike any other process's
};

// Room for some 2,000 compiled functions.
#define V8_MAX_MEMORY (8 * MIB)

// Nothing more is read then, as one stack can lead to any amount. It is emptied after the sample.
static inline bool v8_functions_are_full(const struct v8_functions *functions)
{
    return functions->memory > V8_MAX_MEMORY;
}

void v8_functions_empty(struct v8_functions *functions);
struct v8_script *v8_script_of(struct v8_functions *functions, const struct v8_script_id *id);
// Within a reading: whether it has neither moved nor been freed.
bool v8_script_is_in_place(struct v8_heap *heap, const struct v8_script *script);
// The name and start count only if it is new.
struct v8_function *v8_function_named(struct v8_functions *functions,
                                      const struct v8_function_id *id, const char *name,
                                      int32_t start);
struct v8_function *v8_function_of_frame(struct v8_functions *functions,
                                         const struct v8_seen_frame *frame);
// That of a SharedFunctionInfo as it is now, or NULL.
struct v8_function *v8_function_read(struct v8_functions *functions, uint64_t thread,
                                     uint64_t shared);
// Within a reading: whether this is the function's SharedFunctionInfo.
bool v8_function_is_at(struct v8_functions *functions, const struct v8_function *function,
                       uint64_t shared);
// Within a reading: the bytecode that a SharedFunctionInfo leads to, or 0.
uint64_t v8_bytecode_of(struct v8_heap *heap, uint64_t holder);
// Empty while they cannot be read.
const v8_points *v8_function_points(struct v8_functions *functions, struct v8_function *function,
                                    uint64_t shared);
// Its script is read if need be.
struct runtime_frame v8_function_frame(struct v8_functions *functions, struct v8_function *function,
                                       int32_t character);
