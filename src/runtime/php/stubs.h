// The routines that PHP's JIT writes once, at the start of its buffer. No other code there moves
// the stack pointer, except to push the number of a trace's exit.
#pragma once

#include "unwind/arch.h"

struct php_stubs {
    const struct arch *arch;
    struct reader code;
    uint64_t address;
};

// The place between two addresses that a stub jumps to with the stack as it has it, or 0.
uint64_t php_stubs_find_jump(const struct php_stubs *stubs, uint64_t start, uint64_t end);
// By how much the stack pointer rises on x86-64, from an address until the stubs are left by a
// return or a jump. False if the code does not tell.
bool php_stubs_find_rise(const struct php_stubs *stubs, uint64_t address, int64_t *rise);
