#include "worker/client/probe_target.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "symbol/debug_search.h"
#include "worker/client/debug_relay.h"
#include "worker/client/worker.h"
#include "worker/protocol/probe_protocol.h"

#define MAX_REPLY_SIZE (256 * MIB)

static int converse(const struct buffer *request, struct debug_errand *errand, struct buffer *reply,
                    struct error *error)
{
    struct worker *worker = worker_new("probe");
    int channel = worker_start(worker, error);
    int result = channel < 0 ? channel
                             : debug_relay_call(worker, request->data, request->size, errand, reply,
                                                MAX_REPLY_SIZE, PROBE_SEARCH_TIMEOUT);
    worker_free(worker);
    if (channel < 0 || result == 0)
        return result;
    if (result == -ETIMEDOUT)
        return error_set(error, ETIMEDOUT, "reading it took more than %s",
                         format_duration(PROBE_SEARCH_TIMEOUT).text);
    return error_set(error, EIO, "it is damaged, or takes more than %s of memory to read",
                     format_size(PROBE_SEARCH_MEMORY).text);
}

static int find_sites(struct probe_target *target, const struct build_id *expected,
                      const string_list *debug_dirs, struct error *error)
{
    AUTO_FREE char *real_path = realpath(target->path, NULL);
    struct debug_errand errand = {
        .supply = debug_supply_new(&(struct debug_supply_options){.directories = debug_dirs}),
        .fd = target->fd,
        .owner = fd_owner(target->fd),
        .path = real_path ? real_path : target->path,
    };
    AUTO_BUFFER request = {0};
    AUTO_BUFFER reply = {0};
    buffer_append(&request, expected, sizeof(*expected));
    buffer_append(&request, target->spec.function, strlen(target->spec.function) + 1);
    int result = converse(&request, &errand, &reply, error);
    debug_supply_free(errand.supply);
    if (result < 0)
        return result;
    struct reader answer = reader_of(reply.data, reply.size);
    uint8_t code = reader_u8(&answer);
    if (code)
        return error_set(error, code, "%s", reply.data + 1);
    if (!probe_sites_decode(&answer, &target->sites))
        return error_set(error, EPROTO, "the probe worker's answer makes no sense");
    return 0;
}

static int open_file(struct probe_target *target, const string_list *debug_dirs,
                     struct error *error)
{
    target->path = access(target->spec.file, F_OK) == 0 ? xstrdup(target->spec.file)
                                                        : file_find_program(target->spec.file);
    target->fd = open(target->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (target->fd < 0)
        return error_sys(error, errno, "cannot open %s", target->path);
    int result = find_sites(target, &(struct build_id){0}, debug_dirs, error);
    if (result < 0)
        error_wrap(error, "%s", target->path);
    return result;
}

static int open_kernel(struct probe_target *target, const string_list *debug_dirs,
                       struct error *error)
{
    struct utsname host;
    uname(&host);
    AUTO_BUFFER notes = {0};
    struct debug_query query = {.kind = DEBUG_SEPARATE};
    if (file_read_all(AT_FDCWD, "/sys/kernel/notes", MIB, &notes) < 0 ||
        !build_id_from_notes(reader_of(notes.data, notes.size), 4, &query.build_id))
        return error_set(error, ENOENT,
                         "cannot tell which debug file is the kernel's: "
                         "/sys/kernel/notes has no build ID");
    // Debian's place, and then Fedora's, which also finds a plain "vmlinux" in a --debug-dir.
    AUTO_FREE char *in_boot = xasprintf("/boot/vmlinux-%s", host.release);
    AUTO_FREE char *in_modules = xasprintf("/lib/modules/%s/vmlinux", host.release);
    const char *const paths[] = {in_boot, in_modules};
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        struct debug_place place = {debug_dirs, .path = paths[i]};
        text_copy(query.link, sizeof(query.link), text_basename(paths[i]));
        query.cursor = 0;
        while ((target->fd = debug_search_next(&place, &query, &target->path)) >= 0) {
            int result = find_sites(target, &query.build_id, debug_dirs, error);
            if (result < 0)
                error_wrap(error, "%s", target->path);
            if (result != -ESTALE)
                return result;
            log_error(error);
            close(TAKE_FD(target->fd));
            free(TAKE_PTR(target->path));
        }
    }
    return error_set(error, ENOENT,
                     "the kernel's debug file is missing (install linux-image-%s-dbg, or give "
                     "--debug-dir the directory that holds its vmlinux)",
                     host.release);
}

struct probe_target *probe_target_open(const char *spec, const string_list *debug_dirs,
                                       struct error *error)
{
    CLEANUP(probe_target_freep) struct probe_target *target = NEW(struct probe_target);
    target->fd = -1;
    if (probe_spec_parse(spec, &target->spec, error) < 0 ||
        (target->spec.file ? open_file : open_kernel)(target, debug_dirs, error) < 0)
        return NULL;
    if (!target->sites.has_dwarf)
        log_message("%s has no debug information for this function, so calls that were inlined "
                    "are not seen (build with -g, and without split DWARF)",
                    target->path);
    return TAKE_PTR(target);
}

void probe_target_free(struct probe_target *target)
{
    probe_spec_free(&target->spec);
    probe_sites_free(&target->sites);
    closep(&target->fd);
    free(target->path);
    free(target);
}
