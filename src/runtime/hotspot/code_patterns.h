// Sequences of x86-64 instructions that C1 and C2 emit.
#pragma once

#include "base/reader.h"

#define LONGEST_CALL_SIZE 13

// For a reader that is at a debug point.
bool is_safepoint_poll(struct reader code);
// Where the call that ends at the reader's end leads, or 0. That end is at `return_address`.
uint64_t call_target_before(struct reader code, uint64_t return_address);
// If the reader is at a jump that C1 will replace once a class is loaded, the size of the
// instruction that it stands for; or else 0.
size_t patch_site_size(struct reader code);
// When a method is retired, a jump overwrites its first instruction. This puts one back that has
// the same effect on the stack.
void restore_method_entry(uint8_t *entry, size_t size, uint32_t frame_size);
