// What Ruby's file tells of its build, even if it is stripped. Addresses are as linked, and 0
// stands for what was not found.
#pragma once

#include "object/lookup.h"
#include "object/thread_local.h"
#include "rules/function_bounds.h"

struct ruby_build {
    uint64_t version, is_preview;
    // One of these thread-local words points to the thread's execution context.
    struct tls_place context;
    uint64_t context_words;
    struct code_piece loop, core; // vm_exec(), and the vm_exec_core() that it calls
    uint64_t symbols;             // ruby_global_symbols
    uint64_t vm_heap;             // the offset of the collector's state in the VM
    uint64_t zjit;                // a word that is set while ZJIT is on
};

// Runs in a worker.
void ruby_examine(const struct elf_file *file, struct symbol_lookup *lookup);
