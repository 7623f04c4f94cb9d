// Where each version of Ruby keeps things.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// The same in every version.
enum {
    RUBY_CONTEXT_STACK = 0,
    RUBY_CONTEXT_STACK_WORDS = 8,
    RUBY_CONTEXT_FRAME = 16,
    RUBY_CONTEXT_TAG = 24,
    RUBY_CONTEXT_THREAD = 48,
    RUBY_THREAD_RACTOR = 24,
    RUBY_THREAD_VM = 32,
    RUBY_VM_MUTEX = 48, // the ractor that owns it follows

    RUBY_FRAME_PC = 0,
    RUBY_FRAME_CODE = 16,
    RUBY_FRAME_ENVIRONMENT = 32,
    RUBY_ENVIRONMENT_METHOD = -16,
    RUBY_ENVIRONMENT_OUTER = -8,
    // An environment begins with the kind and the flags of its frame.
    RUBY_KIND_MASK = 0x7fff0001,
    RUBY_KIND_METHOD = 0x11110001,
    RUBY_KIND_TOP = 0x44440001,
    RUBY_KIND_C_METHOD = 0x55550001,
    RUBY_KIND_C_BLOCK = 0x66660001,
    RUBY_KIND_EVAL = 0x77770001,
    RUBY_KIND_DUMMY = 0x79990001,
    RUBY_IS_OUTERMOST = 0x2,
    RUBY_ENDS_LOOP = 0x20, // vm_exec() was called for this frame
    RUBY_IS_BLOCK_METHOD = 0x40,

    // An object begins with its type and flags.
    RUBY_TYPE_MASK = 0x1f,
    RUBY_TYPE_CLASS = 0x02,
    RUBY_TYPE_MODULE = 0x03,
    RUBY_TYPE_STRING = 0x05,
    RUBY_TYPE_ARRAY = 0x07,
    RUBY_INTERNAL_TYPE_MASK = 0xf01f,
    RUBY_TYPE_SPECIAL_VARIABLES = 0x201a,
    RUBY_TYPE_METHOD = 0x601a,
    RUBY_TYPE_CODE = 0x701a,
    RUBY_STRING_IS_APART = 1 << 13,
    RUBY_STRING_IS_LITERAL = 1 << 30, // of C
    RUBY_STRING_LENGTH = 16,
    RUBY_STRING_BYTES = 24,
    RUBY_ARRAY_IS_EMBEDDED = 1 << 13,
    RUBY_ARRAY_EMBEDDED = 16,
    RUBY_ARRAY_ELEMENTS = 32,

    RUBY_SPECIAL_VARIABLES_METHOD = 8,
    RUBY_METHOD_DEFINITION = 16,
    RUBY_METHOD_OWNER = 32,
    RUBY_DEFINITION_TYPE_MASK = 0xf,
    RUBY_DEFINED_BY_CODE = 0,
    RUBY_DEFINITION_CODE = 8,
    RUBY_DEFINITION_NAME = 32,
    RUBY_DEFINITION_SERIAL = 40,

    RUBY_CODE_BODY = 16,
    RUBY_BODY_LENGTH = 4,
    RUBY_BODY_INSTRUCTIONS = 8,
    RUBY_BODY_PATH = 64,
    RUBY_BODY_LABEL = 80,
    RUBY_BODY_FIRST_LINE = 88,
    RUBY_LINES_COUNT = 16,
    RUBY_LINES_INDEX = 24,
    RUBY_LINE_SIZE = 12,

    RUBY_SYMBOLS_NAMES = 16,
};

// Only in 3.1, which keeps a class's name in a hash table of its instance variables.
enum {
    RUBY_SHORT_STRING_LENGTH_SHIFT = 14,
    RUBY_SHORT_STRING_LENGTH_MASK = 0x1f,
    RUBY_SHORT_STRING_BYTES = 16,
    RUBY_CLASS_EXTENSION = 24,
    RUBY_EXTENSION_VARIABLES = 8,
    RUBY_TABLE_END = 40,
    RUBY_TABLE_ENTRIES = 48,
    RUBY_ENTRY_SIZE = 24,
};

// Only in 3.2, where a chain of shapes says which variable that is.
enum {
    RUBY_CLASS_VARIABLES = 32,
    RUBY_SHAPE_ID_SHIFT = 32,
    RUBY_VM_SHAPES_WITHOUT_MUTEXES = 296,
    RUBY_VM_MUTEXES_BEFORE_SHAPES = 2,
    RUBY_SHAPE_NAME = 8,
    RUBY_SHAPE_VARIABLE_COUNT = 16,
    RUBY_SHAPE_PARENT = 28,
    RUBY_SHAPE_SIZE = 32,
};

#define RUBY_3_1 301
#define RUBY_3_2 302

struct ruby_layout {
    uint16_t version; // the major number times 100, plus the minor one
    uint16_t frame_size;
    uint16_t body_lines;
    uint16_t thread_context;
    uint16_t ractor_context; // of its running thread, at the earliest
    uint16_t heap_flags;     // the byte that tells of a collection
    uint16_t is_singleton;   // a class's flag
    uint16_t class_name, class_attached;
};

// NULL for a version that is not known.
const struct ruby_layout *ruby_layout_of(uint64_t version);
