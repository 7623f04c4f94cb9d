#include "sample/breakpoints.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/file.h"

// Linux 6.6 has these; Debian 12's headers and libbpf do not.
#define ATTACH_UPROBE_MULTI 48
struct uprobe_multi_attributes {
    uint32_t program, target, attach_type, flags;
    uint64_t path, offsets, reference_counters, cookies;
    uint32_t count, multi_flags, pid, zero;
};

// What the kernel answers for an instruction that it cannot probe; it has no name in userspace.
#define ENOTSUPP 524

static int read_event_type(bool in_kernel, long *type, struct error *error)
{
    const char *path = in_kernel ? "/sys/bus/event_source/devices/kprobe/type"
                                 : "/sys/bus/event_source/devices/uprobe/type";
    if (file_read_number(path, type) == 0)
        return 0;
    return error_set(error, ENOTSUP, "this kernel has no %s (boot one that is built with %s)",
                     in_kernel ? "kprobes" : "uprobes",
                     in_kernel ? "CONFIG_KPROBE_EVENTS" : "CONFIG_UPROBE_EVENTS");
}

int breakpoints_check(bool in_kernel, struct error *error)
{
    return read_event_type(in_kernel, &(long){0}, error);
}

static int link_many(int program, const char *path, const struct breakpoint *list, size_t count)
{
    AUTO_FREE uint64_t *offsets = xcalloc(count, sizeof(*offsets));
    AUTO_FREE uint64_t *cookies = xcalloc(count, sizeof(*cookies));
    AUTO_FREE uint64_t *semaphores = xcalloc(count, sizeof(*semaphores));
    for (size_t i = 0; i < count; i++) {
        offsets[i] = list[i].offset;
        semaphores[i] = list[i].semaphore;
        cookies[i] = list[i].cookie;
    }
    struct uprobe_multi_attributes attributes = {.program = program,
                                                 .attach_type = ATTACH_UPROBE_MULTI,
                                                 .path = (uintptr_t)path,
                                                 .offsets = (uintptr_t)offsets,
                                                 .reference_counters = (uintptr_t)semaphores,
                                                 .cookies = (uintptr_t)cookies,
                                                 .count = count};
    int link = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));
    return link < 0 ? -errno : link;
}

// A kernel that knows the link gets as far as finding that "/" is no regular file.
static bool has_multi_attach(void)
{
    const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                       {.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = ATTACH_UPROBE_MULTI);
    AUTO_CLOSE int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual MIT/GPL", nothing,
                                           ARRAY_SIZE(nothing), &options);
    return program >= 0 && link_many(program, "/", &(struct breakpoint){0}, 1) == -EBADF;
}

int breakpoints_prepare(struct breakpoints *breakpoints, struct bpf_object *programs,
                        struct error *error)
{
    breakpoints->is_multi = breakpoints->file >= 0 && has_multi_attach();
    struct bpf_program *program;
    bpf_object__for_each_program(program, programs)
    {
        // The targets of its tail calls must be declared alike.
        if (breakpoints->is_multi && bpf_program__type(program) == BPF_PROG_TYPE_KPROBE)
            bpf_program__set_expected_attach_type(program, ATTACH_UPROBE_MULTI);
    }
    return breakpoints_check(breakpoints->file < 0, error);
}

static int link_one(int program, long type, const char *path, const struct breakpoint *breakpoint)
{
    struct perf_event_attr attributes = {.type = type,
                                         .size = sizeof(attributes),
                                         .config = (uint64_t)breakpoint->semaphore << 32,
                                         .config1 = (uintptr_t)path,
                                         .config2 = breakpoint->offset};
    // An event on one CPU runs its program on all of them.
    AUTO_CLOSE int event =
        (int)syscall(SYS_perf_event_open, &attributes, -1, 0, -1, PERF_FLAG_FD_CLOEXEC);
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = breakpoint->cookie);
    return event < 0 ? -errno : bpf_link_create(program, event, BPF_PERF_EVENT, &options);
}

static bool is_refusal(int code)
{
    return code == ENOTSUPP || code == EOPNOTSUPP || code == ENOEXEC || code == EINVAL ||
           code == EILSEQ || code == EBUSY;
}

// Halves the list until the instructions that the kernel refuses stand alone.
static int attach_range(struct breakpoints *breakpoints, int program, long type, const char *path,
                        struct breakpoint *list, size_t count)
{
    int link = breakpoints->is_multi ? link_many(program, path, list, count)
               : count == 1          ? link_one(program, type, path, list)
                                     : -EINVAL;
    if (link >= 0) {
        vec_push(&breakpoints->links, link);
        return 0;
    }
    if (!is_refusal(-link))
        return link;
    list->is_refused = count == 1;
    if (count == 1)
        return 0;
    size_t half = count / 2;
    int result = attach_range(breakpoints, program, type, path, list, half);
    return result < 0 ? result
                      : attach_range(breakpoints, program, type, path, list + half, count - half);
}

int breakpoints_attach(struct breakpoints *breakpoints, int program, struct error *error)
{
    long type;
    if (read_event_type(breakpoints->file < 0, &type, error) < 0)
        return -ENOTSUP;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && !breakpoints->is_multi)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    AUTO_FREE char *path = breakpoints->file < 0 ? xstrdup("_stext")
                                                 : xasprintf("/proc/self/fd/%d", breakpoints->file);
    int result = attach_range(breakpoints, program, type, path, breakpoints->list.items,
                              breakpoints->list.count);
    if (result < 0) {
        error_sys(error, -result, "cannot attach %zu probes", breakpoints->list.count);
        if (result == -EPERM || result == -EACCES)
            error_cure(error, "run as root, on a kernel that is not locked down");
        else if (result == -EMFILE)
            error_cure(error, "raise ulimit -Hn");
        return result;
    }
    if (!breakpoints->links.count)
        return error_set(error, ENOTSUP, "the kernel allows no probe in this function");
    return 0;
}

void breakpoints_detach(struct breakpoints *breakpoints)
{
    VEC_FOREACH (link, &breakpoints->links)
        close(*link);
    vec_free(&breakpoints->links);
}
