// The start of an initializer for `struct v8_constants`, for a heap that a test or fuzzer makes up.
#pragma once

#define MADE_UP_V8_CONSTANTS                                                                       \
    .tagged_size = 8, .function_shared = 24, .shared_name = 16, .shared_script = 32,               \
    .shared_flags = 48, .scope_fixed_slots = 3, .bytecode_data = 56, .shared_type = 129,           \
    .script_type = 130, .scope_type = 131, .debug_info_type = 132, .bytecode_type = 133,           \
    .interpreter_data_type = 134, .code_type = 135, .byte_array_type = 136, .wasm_frame = 4
