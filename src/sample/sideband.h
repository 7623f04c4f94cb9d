// The kernel's records of mmap, exec, fork and exit, from all CPUs, in time order.
#pragma once

#include "sample/cpu_events.h"
#include "sample/event.h"

struct sideband;

typedef void change_visitor(void *context, const struct change *change);

struct sideband_options {
    size_t ring_size;               // for each CPU; a power of two
    const struct cpu_list *sampled; // records come from the others too
    int epoll;                      // is told when a ring starts to fill
};

struct sideband *sideband_new(const struct sideband_options *options, struct error *error);
void sideband_free(struct sideband *sideband);

// Hands over, and forgets, the changes up to this time.
void sideband_deliver(struct sideband *sideband, uint64_t until, change_visitor *visit,
                      void *context);
// Shows the changes to a process that have happened by now, but have not been delivered.
void sideband_peek(struct sideband *sideband, pid_t pid, change_visitor *visit, void *context);
// Empties the rings into the queue.
void sideband_fetch(struct sideband *sideband);
// Follows CPU hotplug.
int sideband_refresh(struct sideband *sideband, struct error *error);
size_t sideband_ring_bytes(const struct sideband *sideband);
