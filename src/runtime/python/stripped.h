// Finds CPython in a file that has none of its symbols. This runs in a worker.
#pragma once

#include "object/lookup.h"

enum python_symbol {
    PYTHON_EVAL,
    PYTHON_RUNTIME,
    PYTHON_VERSION, // since 3.11
    PYTHON_NEW_IN_3_9,
    PYTHON_NEW_IN_3_10,
    PYTHON_TRACES_REFERENCES, // a build whose objects have a longer header
    PYTHON_MAIN,              // what a program calls that only starts the interpreter in a library
    PYTHON_TYPE_OF_TYPES,     // which is its own type, so it points to itself
    PYTHON_SYMBOL_COUNT,
};

bool python_recognize(const struct elf_file *file);
// Stands in for the first three symbols where the file lacks them, as far as it can.
void python_recover_symbols(const struct elf_file *file, struct symbol_lookup *lookup);
