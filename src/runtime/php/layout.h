// Where each version of PHP keeps things, and what a file tells of its build.
#pragma once

#include "object/lookup.h"

// The same in every version. Tests check all offsets against the headers.
enum {
    PHP_FRAME_INSTRUCTION = 0,
    PHP_FRAME_FUNCTION = 24,
    PHP_FRAME_FLAGS = 40,
    PHP_FRAME_PREVIOUS = 48,
    PHP_CALL_TOP = 1 << 17, // a flag: execute_ex() was called for this frame
    PHP_FUNCTION_TYPE = 0,
    PHP_FUNCTION_NAME = 8,
    PHP_FUNCTION_CLASS = 16,
    PHP_TYPE_INTERNAL = 1,
    PHP_TYPE_USER = 2,
    PHP_TYPE_EVAL = 4,
    PHP_FILE_TO_LINES = 8, // from a function's file to its first line, and then its last
    PHP_CLASS_NAME = 8,
    PHP_STRING_LENGTH = 16,
    PHP_STRING_BYTES = 24,
    PHP_INSTRUCTION_LINE = 24,
    PHP_INSTRUCTION_SIZE = 32,
};

struct php_layout {
    uint16_t version;       // the major number times 100, plus the minor one
    uint16_t current_frame; // in the executor's globals
    uint16_t function_length, function_instructions, function_file;
};

// NULL for a version that is not known.
const struct php_layout *php_layout_of(uint64_t version);

struct php_build {
    uint64_t version; // 0 if the file does not say
    uint64_t key;     // in a thread-safe build, the linked address of the key to a thread's globals
};

void php_examine(const struct elf_file *file, struct symbol_lookup *lookup);
