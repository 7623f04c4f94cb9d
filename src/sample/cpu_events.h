// One perf event on each of a set of CPUs, kept open as they go offline and come back.
#pragma once

#include <linux/perf_event.h>

#include "base/error.h"
#include "base/vec.h"

// The most that a kernel can be built for.
#define MAX_CPUS 8192

struct cpu_list {
    uint64_t bits[MAX_CPUS / 64];
};

// Reads a list such as "0-3,8".
int cpu_list_parse(const char *text, struct cpu_list *list, struct error *error);
// Reads a list from /sys/devices/system/cpu: "online", "isolated". A missing one is empty.
void cpu_list_read(const char *name, struct cpu_list *list);
size_t cpu_list_count(const struct cpu_list *list);

static inline bool cpu_list_has(const struct cpu_list *list, unsigned cpu)
{
    return list->bits[cpu / 64] >> cpu % 64 & 1;
}

struct cpu_event {
    unsigned cpu;
    int fd;
    uint64_t time_enabled; // at the last refresh
    void *state;           // the owner's
};

// The owner fills the first fields, and leaves `open` zeroed.
struct cpu_events {
    struct perf_event_attr attributes;
    struct cpu_list wanted;
    struct cpu_list undisturbed; // never interrupted to see whether their events still live
    int (*opened)(void *owner, struct cpu_event *event, struct error *error);
    void (*closing)(void *owner, struct cpu_event *event); // may be NULL
    void *owner;

    VEC(struct cpu_event) open;
};

// Closes the events that a CPU took offline with it, and opens those that are missing. Returns how
// many it opened. It interrupts each CPU, so call it every few seconds at most.
int cpu_events_refresh(struct cpu_events *events, struct error *error);
void cpu_events_close(struct cpu_events *events);
