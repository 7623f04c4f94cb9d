// Code that the kernel generates: BPF programs and trampolines. It is remembered for a while after
// it is gone, since samples are named later than they are taken. The caller does the locking.
#pragma once

#include <pthread.h>

#include "base/vec.h"
#include "symbol/level.h"

struct kernel_jit_line {
    uint32_t offset; // in the function
    uint32_t line, column;
    const char *file;
};

struct kernel_jit_function {
    uint64_t start, size;
    uint64_t removed; // realtime; 0 while it is there
    uint32_t serial;  // 0 unless a record announced it
    bool is_pinned;
    uint32_t program; // the ID of the BPF program, or 0
    char *symbol;     // as in kallsyms
    char *name;       // "program" or "program:subprogram"; NULL if only `symbol` is known
    VEC(struct kernel_jit_line) lines; // by offset
    string_list files;
};

struct kernel_jit;

struct kernel_jit *kernel_jit_new(enum symbols_level level);
void kernel_jit_free(struct kernel_jit *jit);

// Takes in a KSYMBOL record; `time` is realtime. A new program is read at once, while it is there.
void kernel_jit_note(struct kernel_jit *jit, uint64_t start, uint64_t size, const char *symbol,
                     bool is_removed, uint64_t time);
// Adds code that is no BPF program and was there before the records began.
void kernel_jit_add_earlier(struct kernel_jit *jit, uint64_t start, uint64_t size,
                            const char *symbol);
// Adds the programs that no record told of, unless that has been done. There can be thousands, so
// the caller's `mutex` is let go while they are read.
void kernel_jit_list(struct kernel_jit *jit, pthread_mutex_t *mutex);
// Records were lost, so the programs must be listed again.
void kernel_jit_invalidate(struct kernel_jit *jit);
// Forgets the code that was removed before this time.
void kernel_jit_expire(struct kernel_jit *jit, uint64_t time);

// The kernel reuses this memory at once, so an address in announced code is replaced by one that
// stands for that very function. Any other is returned as it is.
uint64_t kernel_jit_pin(struct kernel_jit *jit, uint64_t address);
// The function at what kernel_jit_pin() gave, until the next call, and the offset in it. NULL if
// there is none, or if lost records leave several.
const struct kernel_jit_function *kernel_jit_find(struct kernel_jit *jit, uint64_t address,
                                                  uint32_t *offset);
const struct kernel_jit_line *kernel_jit_find_line(const struct kernel_jit_function *function,
                                                   uint32_t offset);
