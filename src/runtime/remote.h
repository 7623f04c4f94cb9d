// Direct reads of a process's memory. They can hang, so they are for use in target_run(), where one
// round trip can follow a whole chain of pointers.
#pragma once

#include <sys/types.h>

#include "base/reader.h"

struct remote {
    pid_t thread, pid;
    uint64_t work; // reads and pages so far
    bool is_gone;  // or not to be read by profd
};

struct remote_piece {
    uint64_t address;
    size_t size;
    void *out;
};

// Reads many pieces in few system calls. One that cannot be read whole becomes zeros.
void remote_gather(struct remote *remote, const struct remote_piece *pieces, size_t count);
// Returns how many bytes could be read.
size_t remote_read_some(struct remote *remote, uint64_t address, void *out, size_t size);
// A reader of `out`, which is a failed one unless all was read.
struct reader remote_read(struct remote *remote, uint64_t address, void *out, size_t size);
// 0 if it cannot be read.
uint64_t remote_number(struct remote *remote, uint64_t address, size_t size);
// As much of a C string as fits, or "".
const char *remote_string(struct remote *remote, uint64_t address, char *out, size_t size);

static inline uint64_t remote_pointer(struct remote *remote, uint64_t address)
{
    return remote_number(remote, address, sizeof(uint64_t));
}
