// Where each version of Perl keeps things. Tests check all offsets against the headers.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// The same in every version.
enum {
    // What is to be restored when a scope ends: an array of words, and how many are in use.
    INTERPRETER_SAVES = 40,
    INTERPRETER_SAVE_COUNT = 48,

    // A stack of contexts. Perl starts one for a tied variable, a signal, a sort and the like.
    STACK_CONTEXTS = 8,
    STACK_PREVIOUS = 16,
    STACK_TOP = 32,
    STACK_TOP_CALL = 40, // the last context of a sub, format or eval that has been filled in
    STACK_TYPE = 44,
    STACK_TYPE_MAIN = 1,
    STACK_TYPE_SORT = 3,

    CONTEXT_SIZE = 104,
    CONTEXT_TYPE = 0,
    CONTEXT_CALLER = 16, // the statement that entered it
    CONTEXT_RETURN = 48, // the op to go on with; none if C code waits for it
    CONTEXT_REQUIRED_NAME = 64,
    CONTEXT_SUB = 72,
    CONTEXT_KIND_MASK = 15,
    CONTEXT_KIND_SORT = 0,
    CONTEXT_KIND_SUB = 9,
    CONTEXT_KIND_FORMAT = 10,
    CONTEXT_KIND_EVAL = 11,
    CONTEXT_KIND_DEFER = 13,
    CONTEXT_IS_BLOCK = 0x40, // for an eval, `eval {}` or `try`; for a sub, `(?{})`

    OP_HANDLER = 16,
    OP_SLAB_DISTANCE = -6, // in words, from the op's slot
    SLOT_OF_OP = -8,
    STATEMENT_LINE = 36,
    STATEMENT_FILE = 48, // a string with threads, and else a glob that is named "_<" and the file

    VALUE_BODY = 0,
    VALUE_FLAGS = 12, // with the type in their low byte
    VALUE_ARRAY = 16,
    VALUE_TYPE_GLOB = 9,
    VALUE_TYPE_SUB = 13,
    VALUE_TYPE_FORMAT = 14,

    SUB_PACKAGE = 32,
    SUB_ROOT = 48,
    SUB_NAME = 56, // a glob, or a key
    SUB_FILE = 64,
    SUB_FLAGS = 92,
    SUB_IS_NATIVE = 0x8,
    SUB_HAS_KEY = 0x8000,
    SUB_IS_LEXICAL = 0x10000,

    GLOB_NAME = 32,
    HASH_HAS_EXTRAS = 0x2000000,
    HASH_LAST_BUCKET = 24,
    EXTRAS_NAME = 0, // a key, or an array of them if there is a count
    EXTRAS_NAME_COUNT = 28,
    KEY_LENGTH = 4,
    KEY_BYTES = 8, // then a NUL, and the flags
    KEY_IS_UTF8 = 1,

    TRAP_PREVIOUS = 0, // a JMPENV, which is a variable of the C function that catches `die`
};

#define OLDEST_PERL 32
#define NEWEST_PERL 44

struct perl_layout {
    uint16_t statement, stack, trap; // in the interpreter
    int16_t slab_head;               // from where an op's distance leads
    uint16_t hash_extras;            // in its body; 0 if they follow its buckets
    uint16_t glob_package;
};

// For 5.MINOR. False for a version that is not known.
bool perl_layout_find(unsigned minor, bool has_long_floats, struct perl_layout *layout);
