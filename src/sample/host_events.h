// Which events this host can sample. Only the kernel knows, so each is tried.
#pragma once

#include "sample/event_spec.h"

struct host_event {
    struct event_spec spec; // its parts are ready to be opened
    pmu_list pmus;
};

// Says on which cores the event cannot be had, unless that is all of them.
int host_event_find(const char *name, uint64_t frequency, struct host_event *event,
                    struct error *error);
void host_event_free(struct host_event *event);
// Adds the names of all. Fails if that leaves the tracepoints out.
int host_events_list(string_list *names, struct error *error);
