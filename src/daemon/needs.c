#include "daemon/needs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/root.h"
#include "base/text.h"
#include "process/maps.h"
#include "sample/cgroup_filter.h"
#include "symbol/kernel_namer.h"

struct need {
    const char *name;
    const char *call;
    // Returns 0 or an errno. `stranger` is as closed to profd as another user's process is.
    int (*try)(pid_t stranger);
    const char *loss, *cure;
};

static int errno_of(ssize_t result)
{
    return result < 0 ? errno : 0;
}

static int try_openat2(UNUSED pid_t stranger)
{
    AUTO_CLOSE int fd = root_locate(AT_FDCWD, "/", 0);
    return errno_of(fd);
}

static int try_statx(UNUSED pid_t stranger)
{
    // After ENOSYS glibc answers with stat, which has no mount's id.
    struct statx status;
    return errno_of(statx(AT_FDCWD, "/", 0, STATX_MNT_ID, &status))
               ?: (status.stx_mask & STATX_MNT_ID ? 0 : ENOSYS);
}

static int try_copy(UNUSED pid_t stranger)
{
    AUTO_CLOSE int fd = memfd_create("profd-copy", MFD_CLOEXEC);
    return errno_of(fd) ?: errno_of(sendfile(fd, fd, NULL, 0));
}

static int try_memory(pid_t stranger)
{
    char byte = 0;
    struct iovec place = {&byte, 1};
    return errno_of(process_vm_readv(stranger, &place, 1, &place, 1, 0));
}

static int try_handle(UNUSED pid_t stranger)
{
    if (!cgroup_v2_root())
        return 0;
    AUTO_FREE struct file_handle *handle = xcalloc(1, sizeof(*handle) + MAX_HANDLE_SZ);
    handle->handle_bytes = MAX_HANDLE_SZ;
    AUTO_CLOSE int mount = open(cgroup_v2_root(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (mount < 0 || name_to_handle_at(mount, "", handle, &(int){0}, AT_EMPTY_PATH) < 0)
        return errno;
    AUTO_CLOSE int fd = open_by_handle_at(mount, handle, O_PATH | O_CLOEXEC);
    return errno_of(fd);
}

static bool note_first_mapping(void *context, const struct maps_entry *entry)
{
    *(struct maps_entry *)context = *entry;
    return false;
}

static int try_map_files(pid_t stranger)
{
    struct maps_entry first = {0};
    AUTO_CLOSE int maps = maps_open(getpid());
    maps_read(maps, MAPS_AUTO, true, note_first_mapping, &first);
    AUTO_FREE char *path =
        xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, stranger, first.start, first.end);
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    return errno_of(fd);
}

static int read_kernel_address(void)
{
    CLEANUP(fclosep) FILE *file = fopen("/proc/kallsyms", "re");
    if (!file)
        return errno;
    for (char line[1024]; fgets(line, sizeof(line), file);) {
        char *rest;
        if (strtoull(line, &rest, 16) && text_after(rest, " T "))
            return 0;
    }
    return EACCES; // every address reads 0
}

static int try_kallsyms(UNUSED pid_t stranger)
{
    int code = read_kernel_address();
    if (code)
        kernel_namer_skip_warning();
    return code;
}

#define ALLOW "allow it in the seccomp filter"

static const struct need needs[] = {
    {"files by path", "openat2", try_openat2,
     "short-lived programs get cut stacks, and perf maps and debug files are not read",
     ALLOW "; under systemd, take RestrictSUIDSGID= out of the unit"},
    {"mounts", "statx", try_statx, "the perf map of a process that has just ended is not read",
     ALLOW},
    {"file copies", "memfd_create or sendfile", try_copy,
     "the vdso and programs that are overwritten get no names", ALLOW},
    {"memory", "process_vm_readv", try_memory, "Python, Java and vdso frames get no names",
     "grant CAP_SYS_PTRACE, " ALLOW ", and keep kernel.yama.ptrace_scope below 3"},
    {"cgroup names", "open_by_handle_at", try_handle,
     "short-lived processes can lack their service's labels",
     "grant CAP_DAC_READ_SEARCH, and " ALLOW},
    {"deleted files", "opening /proc/PID/map_files", try_map_files,
     "programs that were deleted or replaced get no names",
     "run as root, or grant CAP_CHECKPOINT_RESTORE, CAP_DAC_READ_SEARCH and CAP_SYS_PTRACE"},
    {"kernel names", "reading addresses in /proc/kallsyms", try_kallsyms,
     "kernel frames get no names",
     "run as root or grant CAP_SYSLOG, and set kernel.kptr_restrict to 0 or 1"},
};

// Only a capability opens an undumpable process, even to its own user.
static pid_t start_stranger(void)
{
    prctl(PR_SET_DUMPABLE, 0);
    pid_t parent = getpid(), child = fork();
    if (child != 0)
        return child;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent)
        pause();
    _exit(0);
}

void needs_try_all(need_fn *report)
{
    pid_t stranger = start_stranger();
    for (const struct need *need = needs; need < needs + ARRAY_SIZE(needs); need++) {
        int code = need->try(stranger > 0 ? stranger : getpid());
        AUTO_FREE char *finding = code ? xasprintf("%s is refused: %s, so %s (%s)", need->call,
                                                   strerror(code), need->loss, need->cure)
                                       : xasprintf("%s is allowed", need->call);
        report(need->name, !code, finding);
    }
    if (stranger > 0 && kill(stranger, SIGKILL) == 0)
        waitpid(stranger, NULL, 0);
}
