#include "runtime/luajit/traces.h"

#include "base/clock.h"

// A trace's number has 16 bits.
#define MAX_TRACES 65536
// It has 256 slots of 4 bytes, and the arguments of a call.
#define MAX_SPILL_SIZE (2 * KIB)
#define STACK_ALIGNMENT 16

// These are parts of jit_State and GCtrace in lj_jit.h.
struct remote_table {
    uint64_t pointers;
    uint32_t first_free, size;
};

struct remote_trace {
    uint32_t first_instruction, code_size;
    uint64_t code;
    uint32_t loop;
    uint16_t child_count, spill_size, number;
};

void trace_table_free(struct trace_table *table)
{
    vec_free(&table->traces);
    vec_free(&table->spill_sizes);
}

static void add_trace(struct trace_table *table, const struct remote_trace *trace)
{
    if (!trace->code_size || trace->spill_size > MAX_SPILL_SIZE ||
        trace->spill_size % STACK_ALIGNMENT)
        return;
    vec_push(&table->traces, {.start = trace->code,
                              .size = trace->code_size,
                              .loop = trace->loop,
                              .spill_size = trace->spill_size});
    VEC_FOREACH (size, &table->spill_sizes) {
        if (*size == trace->spill_size)
            return;
    }
    vec_push(&table->spill_sizes, trace->spill_size);
}

static bool read_traces(struct trace_table *table, struct target *target,
                        const struct luajit_layout *layout, const uint64_t *pointers, size_t count)
{
    AUTO_FREE struct remote_trace *traces = xcalloc(MAX_TARGET_RANGES, sizeof(*traces));
    AUTO_FREE struct target_range *ranges = xcalloc(MAX_TARGET_RANGES, sizeof(*ranges));
    for (size_t next = 0; next < count;) {
        size_t used = 0;
        for (; next < count && used < MAX_TARGET_RANGES; next++) {
            ranges[used] = (struct target_range){.address = pointers[next] + layout->code_field -
                                                            offsetof(struct remote_trace, code),
                                                 .size = sizeof(*traces),
                                                 .out = &traces[used]};
            used += pointers[next] != 0;
        }
        if (used && !target_read_ranges(target, ranges, used))
            return false;
        // One that was freed meanwhile is no longer the table's entry of its number.
        for (size_t i = 0; i < used; i++) {
            uint64_t pointer =
                ranges[i].address + offsetof(struct remote_trace, code) - layout->code_field;
            if (traces[i].number < count && pointers[traces[i].number] == pointer)
                add_trace(table, &traces[i]);
        }
    }
    return true;
}

static int compare_starts(const void *a, const void *b)
{
    return COMPARE(((const struct trace *)a)->start, ((const struct trace *)b)->start);
}

size_t trace_table_read(struct trace_table *table, struct target *target,
                        const struct luajit_layout *layout)
{
    CLEANUP(trace_table_free)
    struct trace_table read = {.dispatch = table->dispatch, .read_at = clock_monotonic()};
    struct remote_table remote;
    if (!target_read(target, table->dispatch + layout->traces, &remote, sizeof(remote)) ||
        !remote.size || remote.size > MAX_TRACES)
        return 0;
    vec_append(&read.spill_sizes, table->spill_sizes.items, table->spill_sizes.count);
    AUTO_FREE uint64_t *pointers = xcalloc(remote.size, sizeof(*pointers));
    if (target_read(target, remote.pointers, pointers, remote.size * sizeof(*pointers)) &&
        read_traces(&read, target, layout, pointers, remote.size) && read.traces.count) {
        vec_sort(&read.traces, compare_starts);
        struct trace_table old = *table;
        *table = read;
        read = old;
    }
    return remote.size;
}

const struct trace *trace_table_from(const struct trace_table *table, uint64_t address)
{
    const struct trace *traces = table->traces.items;
    size_t before =
        COUNT_LEADING(i, table->traces.count, traces[i].start + traces[i].size <= address);
    return before < table->traces.count ? &traces[before] : NULL;
}
