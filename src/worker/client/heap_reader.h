// Asks a worker of the kind "heap" about a file.
#pragma once

#include "site/heap_traits.h"
#include "worker/client/worker.h"

// Waits for the answer. False, with zeros for the traits, if none came.
bool heap_read_traits(struct worker *worker, int fd, struct heap_traits *traits);
