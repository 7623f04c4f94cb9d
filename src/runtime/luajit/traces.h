// The compiled traces of one Lua universe, as LuaJIT's own table lists them.
#pragma once

#include "runtime/luajit/layout.h"
#include "runtime/target.h"

struct trace {
    uint64_t start;
    uint32_t size;
    uint32_t loop;       // the offset at which its loop begins, or 0
    uint32_t spill_size; // how far it lowers the stack, with what its parents did
};

// Zeroed but for `dispatch`, it is empty.
struct trace_table {
    uint64_t dispatch;         // the address that the VM and its traces keep in %r14
    uint64_t read_at;          // 0 until it could be read
    VEC(struct trace) traces;  // by address
    VEC(uint32_t) spill_sizes; // each one once, also of traces that are gone
};

void trace_table_free(struct trace_table *table);
// Leaves the table as it is if the process's cannot be read. Returns how many entries it looked at.
size_t trace_table_read(struct trace_table *table, struct target *target,
                        const struct luajit_layout *layout);
// The first trace that ends after the address, or NULL.
const struct trace *trace_table_from(const struct trace_table *table, uint64_t address);
