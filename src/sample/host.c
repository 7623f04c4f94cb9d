#include "sample/host.h"

#include <bpf/libbpf.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/capability.h"
#include "base/file.h"
#include "base/text.h"

#define VERSION(major, minor, patch) ((major)*1000000L + (minor)*1000L + (patch))
#define INITIAL_PID_NAMESPACE_INODE 0xeffffffcU

static long parse_version(const char *text)
{
    char *end;
    long major = strtol(text, &end, 10);
    long minor = *end == '.' ? strtol(end + 1, &end, 10) : 0;
    long patch = *end == '.' ? strtol(end + 1, &end, 10) : 0;
    return VERSION(major % 1000, minor % 1000, MIN(patch, 999));
}

// With hardened usercopy these kernels take a lock that the interrupted code may hold.
bool kernel_can_freeze(const char *release, const char *version)
{
    // Debian's release stays at X.Y.0, and its version has the real number.
    const char *debian = strstr(version, "Debian ");
    long number = parse_version(release);
    long real = debian ? parse_version(debian + strlen("Debian ")) : 0;
    if (real / 1000 == number / 1000)
        number = real;
    return (number >= VERSION(5, 19, 0) && number <= VERSION(6, 1, 35)) ||
           (number >= VERSION(6, 2, 0) && number <= VERSION(6, 3, 9));
}

int host_check_kernel(struct error *error)
{
    struct utsname name;
    if (uname(&name) < 0 || !kernel_can_freeze(name.release, name.version))
        return 0;
    error_set(error, ENOTSUP, "Linux %s can freeze when BPF reads a stack", name.release);
    error_cure(error, "upgrade to 6.1.36, 6.3.10 or later; if this kernel has commit d319f344561d, "
                      "pass --allow-unsafe-kernel");
    return -ENOTSUP;
}

int host_pid_namespace(uint32_t *inode, struct error *error)
{
    char self[32] = {0};
    if (readlink("/proc/self", self, sizeof(self) - 1) < 0 || strtol(self, NULL, 10) != getpid())
        return error_set(error, ENOENT,
                         "/proc does not show profd's PID namespace (mount a new one, as "
                         "unshare --mount-proc does)");
    struct stat status;
    bool is_private =
        stat("/proc/self/ns/pid", &status) == 0 && status.st_ino != INITIAL_PID_NAMESPACE_INODE;
    *inode = is_private ? status.st_ino : 0;
    return 0;
}

static bool may_load_bpf(void)
{
    return capability_is_effective(CAP_SYS_ADMIN) ||
           (capability_is_effective(CAP_BPF) && capability_is_effective(CAP_PERFMON));
}

int host_mark_unsupported(struct error *error)
{
    static const int shortages[] = {ENOMEM, EMFILE, ENFILE, ENOSPC, EAGAIN, EINTR, EBUSY};
    for (size_t i = 0; i < ARRAY_SIZE(shortages); i++) {
        if (error->code == shortages[i])
            return -error->code;
    }
    error->code = ENOTSUP;
    return -ENOTSUP;
}

int host_explain_load_failure(int code, struct error *error)
{
    if (!may_load_bpf())
        return error_set(error, ENOTSUP,
                         "not permitted to load BPF programs (run profd with sudo, or grant it "
                         "CAP_BPF and CAP_PERFMON)");
    error_sys(error, code, "cannot load the BPF programs");
    if (code == EPERM)
        error_cure(error, "a container, a seccomp filter or lockdown forbids it; run on the host");
    else if (code == ENOMEM)
        error_cure(error, "raise the memory limit, or lower --frequency");
    else if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
        error_cure(error, "profd needs a kernel with CONFIG_DEBUG_INFO_BTF");
    else if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_ringbuf_reserve_dynptr,
                                     NULL) == 0)
        error_cure(error, "this kernel lacks BPF dynamic pointers; use Linux 6.1 or later, or a "
                          "kernel with its BPF backported, as in RHEL 9.2");
    else
        error_cure(error, "lockdown=confidentiality forbids them; else PROFD_DEBUG=1 shows why");
    return host_mark_unsupported(error);
}

void host_quiet_libbpf(void)
{
    if (text_is_empty(getenv("PROFD_DEBUG")))
        libbpf_set_print(NULL);
}
