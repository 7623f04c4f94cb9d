// The worker that finds a function's probe sites.
#include "base/clock.h"
#include "probe/finder.h"
#include "worker/protocol/probe_protocol.h"
#include "worker/sandboxed/debug_request.h"
#include "worker/sandboxed/serve.h"

static int find(const struct buffer *request, int fd, struct probe_sites *sites,
                struct error *error)
{
    struct reader input = reader_of(request->data, request->size);
    struct build_id expected;
    reader_copy(&input, &expected, sizeof(expected));
    CLEANUP(elf_file_freep) struct elf_file *file = elf_file_open(fd, error);
    if (!file)
        return -error->code;
    if (expected.size && memcmp(&expected, &file->build_id, sizeof(expected)) != 0)
        return error_set(error, ESTALE, "it is not the running kernel's");
    struct debug_source source = debug_request_source();
    return probe_find_sites(file, &source, reader_string(&input), sites, error);
}

static void answer(UNUSED void *state, const struct buffer *request, int fd, struct buffer *reply)
{
    CLEANUP(probe_sites_free) struct probe_sites sites = {0};
    struct error error;
    uint8_t code = -find(request, fd, &sites, &error);
    buffer_append(reply, &code, sizeof(code));
    if (code)
        buffer_puts(reply, error.text);
    else
        probe_sites_encode(&sites, reply);
}

const struct worker_kind probe_worker = {
    .name = "probe",
    .memory_limit = PROBE_SEARCH_MEMORY,
    .time_limit = PROBE_SEARCH_TIMEOUT / SECOND + 10,
    .answer = answer,
};
