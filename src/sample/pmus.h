// The performance monitoring units that sysfs describes, and the events that they name. `devices`
// is PMU_DEVICES, but for tests.
#pragma once

#include "sample/cpu_events.h"

#define PMU_DEVICES "/sys/bus/event_source/devices"

struct pmu {
    char *name, *path;
    uint32_t type;
    bool is_core;         // it counts what a CPU does; a hybrid CPU has one for each kind of core
    struct cpu_list cpus; // all, unless it serves only some
};

typedef VEC(struct pmu) pmu_list;

// In the order of their names.
void pmu_list_read(const char *devices, pmu_list *pmus);
void pmu_list_free(pmu_list *pmus);
// Adds the names of its events.
void pmu_list_events(const struct pmu *pmu, string_list *names);
// The unit's own spelling of an event's name, to be freed, or NULL.
char *pmu_find_event(const struct pmu *pmu, const char *name);
// Sets the fields that terms such as "event=0x3c,umask=1,edge" or the name of an event stand for.
int pmu_apply_terms(const struct pmu *pmu, const char *terms, struct perf_event_attr *attributes,
                    struct error *error);
