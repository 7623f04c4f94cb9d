// Code that a program has copied from its file to other memory at the same address, most often to
// get huge pages. Reading it can hang with the process or the file system.
#pragma once

#include "process/snapshot.h"

// In a snapshot of the process, puts the file in the place of the pages that match it. `maps` is
// the descriptor that the snapshot was read from.
void moved_code_restore(struct snapshot *snapshot, pid_t thread, int maps, enum maps_source source);
