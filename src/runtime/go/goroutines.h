// Polls the goroutines of a Go process. Stacks are not unwound here. Two that have the same words
// of code in the same places have the same frames, so only the first of them is copied.
#pragma once

#include "object/go_heap_layout.h"
#include "runtime/task_reader.h"

struct go_process {
    struct go_heap_layout layout;
    uint64_t code_start, code_size, code_offset; // of the program's mapping
};

// Its key holds only for frames in the program's mapping.
struct goroutine_stack {
    uint64_t key;
    uint64_t pc, sp, link_register;
    size_t position, chunks; // of its bytes from `sp` on, in chunks of STACK_CHUNK_SIZE
};

// The stacks whose keys the last poll was the first to use.
struct goroutine_stacks {
    VEC(struct goroutine_stack) list;
    VEC(uint8_t) bytes;
};

struct task_reader *goroutine_reader_new(pid_t pid, const struct go_process *process);
const struct goroutine_stacks *goroutine_reader_stacks(const struct task_reader *reader);
