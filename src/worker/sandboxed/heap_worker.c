// The worker that finds a file's heap probes. A request is the descriptor alone, and the reply is a
// `struct heap_traits`.
#include "probe/heap_finder.h"
#include "worker/sandboxed/serve.h"

static void answer(UNUSED void *state, UNUSED const struct buffer *request, int fd,
                   struct buffer *reply)
{
    struct heap_traits traits = {0};
    CLEANUP(elf_file_freep) struct elf_file *file = elf_file_open(fd, NULL);
    if (file)
        heap_find_traits(file, &traits);
    buffer_append(reply, &traits, sizeof(traits));
}

const struct worker_kind heap_worker = {
    .name = "heap",
    .memory_limit = 64 * MIB,
    .time_limit = 10,
    .answer = answer,
};
