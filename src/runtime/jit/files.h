// Finds and reads a process's perf map and jitdump, within a deadline.
#pragma once

#include "base/buffer.h"
#include "runtime/target.h"

enum jit_format {
    JIT_PERF_MAP,
    JIT_DUMP,
    JIT_FORMAT_COUNT
};

// Who a process is. It is kept, so that its map can still be found just after it has gone.
struct jit_owner {
    pid_t own_pid; // in its own namespace; 0 until it is known
    uid_t user;
    pid_t root_keeper;   // a lasting process with the same root, for root_open(); or 0
    uint64_t started_at; // by the wall clock
    bool said_distrust;
};

// Fills those of `files` that are NULL, if the process's user owns such a file. `dump` is the
// mapping by which a JIT announces its jitdump, or NULL. Returns false if it cannot look now.
bool jit_files_open(struct target *target, const struct mapping *dump, struct jit_owner *owner,
                    struct open_file *files[JIT_FORMAT_COUNT]);
// Replaces `out` with up to `size` bytes. Returns false if the file cannot be read now.
bool jit_file_read(struct target *target, struct open_file *file, uint64_t offset, size_t size,
                   struct buffer *out, bool *is_deleted);
