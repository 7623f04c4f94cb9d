#include "runtime/hotspot/counters.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

// Positions in version 2 of the hsperfdata format, whose region has 32 or 64 KiB by default.
#define HEADER_USED 8
#define HEADER_FIRST_ENTRY 24
#define HEADER_ENTRIES 28
#define HEADER_SIZE 32
#define ENTRY_NAME 4
#define ENTRY_DATA 16
#define MAX_REGION_SIZE (2 * MIB)

static const char *const counter_names[PERF_COUNTER_COUNT] = {
    [PERF_FULL_COLLECTIONS] = "sun.gc.collector.1.invocations",
    [PERF_CONCURRENT_PAUSES] = "sun.gc.collector.2.invocations",
    [PERF_FULL_COLLECTION_START] = "sun.gc.collector.1.lastEntryTime",
    [PERF_CONCURRENT_PAUSE_START] = "sun.gc.collector.2.lastEntryTime",
    [PERF_UNLOADED_CLASSES] = "java.cls.unloadedClasses",
    [PERF_SAFEPOINTS] = "sun.rt.safepoints",
    [PERF_UPTIME] = "sun.os.hrt.ticks",
};

static uint32_t u32_at(const struct reader *reader, uint64_t position)
{
    struct reader at = reader_at(reader, position);
    return reader_u32(&at);
}

static void look_up(struct counter_places *places, struct remote *remote, uint64_t address,
                    const struct reader *header)
{
    size_t size = MIN(u32_at(header, HEADER_USED), MAX_REGION_SIZE);
    AUTO_FREE void *bytes = xreallocarray(NULL, 1, size + 1);
    struct reader region = remote_read(remote, address, bytes, size);
    reader_seek(&region, u32_at(header, HEADER_FIRST_ENTRY));
    // An entry is counted before it is filled in, so only those that have a name are.
    for (places->entries = 0; reader_left(&region); places->entries++) {
        uint64_t start = address + region.position;
        struct reader entry = reader_slice(&region, u32_at(&region, region.position));
        struct reader at_name = reader_at(&entry, u32_at(&entry, ENTRY_NAME));
        const char *name = reader_string(&at_name);
        if (!*name || !u32_at(&entry, ENTRY_DATA))
            break;
        for (size_t i = 0; i < PERF_COUNTER_COUNT; i++) {
            if (text_equal(name, counter_names[i]))
                places->addresses[i] = start + u32_at(&entry, ENTRY_DATA);
        }
    }
}

// They lie a few pages apart, so one read is cheaper than one for each.
static bool read_values(uint64_t values[PERF_COUNTER_COUNT], const struct counter_places *places,
                        struct remote *remote)
{
    uint64_t low = UINT64_MAX, high = 0;
    for (size_t i = 0; i < PERF_COUNTER_COUNT; i++) {
        if (places->addresses[i]) {
            low = MIN(low, places->addresses[i]);
            high = MAX(high, places->addresses[i]);
        }
    }
    if (low > high || high - low > MAX_REGION_SIZE)
        return false;
    size_t size = high - low + sizeof(*values);
    AUTO_FREE void *bytes = xreallocarray(NULL, 1, size);
    struct reader span = remote_read(remote, low, bytes, size);
    for (size_t i = 0; i < PERF_COUNTER_COUNT; i++) {
        struct reader at = reader_at(&span, places->addresses[i] - low);
        values[i] = reader_u64(&at);
    }
    return !span.failed;
}

// Returns whether the JVM keeps counters. Once all are found, they stay where they are.
static bool find_counters(struct counter_places *places, const struct jvm_layout *layout,
                          struct remote *remote)
{
    size_t found = 0;
    for (size_t i = 0; i < PERF_COUNTER_COUNT; i++)
        found += places->addresses[i] != 0;
    if (found == PERF_COUNTER_COUNT)
        return true;
    uint8_t bytes[HEADER_SIZE];
    uint64_t region = jvm_fetch(layout, remote, 0, VM_COUNTERS);
    struct reader header = remote_read(remote, region, bytes, sizeof(bytes));
    if (u32_at(&header, HEADER_ENTRIES) != places->entries)
        look_up(places, remote, region, &header);
    return region;
}

bool jvm_counters_read(struct jvm_counters *counters, struct counter_places *places,
                       const struct jvm_layout *layout, struct remote *remote)
{
    uint64_t values[PERF_COUNTER_COUNT] = {0}, now = clock_monotonic();
    bool has_region = find_counters(places, layout, remote);
    uint64_t sweeps = places->sweep_count ? remote_pointer(remote, places->sweep_count) : 0;
    bool can_redefine = jvm_fetch(layout, remote, 0, VM_CAN_REDEFINE);
    bool has_values = read_values(values, places, remote);
    *counters = (struct jvm_counters){
        .read_from = now,
        .collections = values[PERF_FULL_COLLECTIONS] + values[PERF_CONCURRENT_PAUSES],
        .unloaded_classes = values[PERF_UNLOADED_CLASSES],
        .sweeps = sweeps,
        .uptime = values[PERF_UPTIME],
        .last_collection =
            MAX(values[PERF_FULL_COLLECTION_START], values[PERF_CONCURRENT_PAUSE_START]),
        .hides_sweeps = layout->version <= 17 && !places->sweep_count,
        .hides_collections = layout->version == 8,
    };
    if (!has_region) { // -XX:-UsePerfData
        uint64_t heap = jvm_fetch(layout, remote, 0, VM_HEAP);
        counters->collections = jvm_fetch(layout, remote, heap, VM_COLLECTIONS);
        counters->unloaded_classes = counters->collections;
    }
    if (can_redefine)
        counters->safepoints = has_region ? values[PERF_SAFEPOINTS] : now / SECOND;
    counters->read_until = clock_monotonic();
    return has_values || jvm_fetch(layout, remote, 0, VM_VERSION) == layout->claimed_version;
}
