// The files whose heap probes are attached. One is let go when no process has mapped it for a
// while, or at once when it is written to. They belong to one thread, which may have to wait.
#pragma once

#include "object/open_file.h"
#include "sample/heap_source.h"

struct heap_files;

struct heap_files *heap_files_new(struct heap_source *source, bool continuous);
// Accepts NULL. The probes stay until the source is freed.
void heap_files_free(struct heap_files *files);

enum heap_verdict {
    HEAP_NO_PROBES, // or none that can ever be used
    HEAP_ATTACHED,  // now or before, perhaps by another path
    HEAP_NOT_NOW,
};

// A file that `is_wanted` is kept although nothing maps it. For any verdict but HEAP_ATTACHED,
// `error` has a code if the file has probes or may have.
enum heap_verdict heap_files_offer(struct heap_files *files, const struct open_file *file,
                                   bool is_wanted, struct error *error);
// Readable when heap_files_tend() is urgent; may be -1.
int heap_files_fd(const struct heap_files *files);
// Returns the monotonic time at which to call it again, or UINT64_MAX.
uint64_t heap_files_tend(struct heap_files *files);
// What its worker has used since the last call.
uint64_t heap_files_take_cpu_time(struct heap_files *files);
// Any thread may ask.
size_t heap_files_count(const struct heap_files *files);
