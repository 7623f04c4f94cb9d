// Where a build of LuaJIT keeps its traces, and where its VM enters and leaves them. It has no
// symbols for any of that, so it is read from the VM's own code (vm_x64.dasc).
#pragma once

#include "object/lookup.h"

// The VM's C frame, with its return address.
#define VM_FRAME_SIZE 80
// Below that frame the VM keeps two more registers while a trace runs.
#define TRACE_ENTRY_SIZE 16
// The exit handler saves all general and SSE registers.
#define EXIT_STATE_SIZE 256

// All but the first three are addresses of code.
struct luajit_layout {
    int32_t traces;         // where the table's pointer is, from the dispatch table
    int32_t trace_base;     // where the base of a trace's first frame is, from there too
    uint8_t code_field;     // `mcode` in a GCtrace
    uint64_t entering;      // the stack has been lowered for a trace, up to `entered`
    uint64_t entered;       // after the jump to the trace
    uint64_t handler;       // where a failed guard's stub jumps to
    uint64_t handler_saved; // all of the exit state is on the stack
    uint64_t returning;     // where a trace that has ended jumps to
    uint64_t restoring;     // both ways meet here, with the C frame's address in %rcx
    uint64_t returned;      // the stack pointer is the C frame's again
    uint64_t helpers;       // on arm64, which has only this and `entering`: they end the VM
};

struct luajit_build {
    uint64_t is_old; // 2.0
    uint64_t has_layout;
    struct luajit_layout layout; // as linked
    uint64_t vm_start, vm_end;
};

// Both run in a worker.
bool luajit_recognize(const struct elf_file *file);
void luajit_examine(const struct elf_file *file, struct symbol_lookup *lookup);

// The position in a file's code of something that only the VM has, or SIZE_MAX.
size_t luajit_layout_find_handler(struct reader code);
// `code` lies at `address` and holds all of the VM. False for a build without GC64 or a JIT.
bool luajit_layout_find(struct reader code, uint64_t address, struct luajit_layout *layout);
// How much the exit stub and the handler have pushed, at an address in the handler.
uint64_t luajit_layout_exit_size(const struct luajit_layout *layout, uint64_t address);
