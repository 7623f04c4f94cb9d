#include "worker/sandboxed/sandbox.h"

#include <fcntl.h>
#include <grp.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/capability.h"
#include "base/file.h"
#include "base/oom.h"
#include "base/text.h"

#define NOBODY 65534

// None of these may take a path: a filter cannot read one, and AT_EMPTY_PATH only permits an empty
// one. sendmsg takes no address on a stream, which is the only kind of socket that a worker has.
static const int allowed_calls[] = {
    SCMP_SYS(read),         SCMP_SYS(pread64),      SCMP_SYS(write),
    SCMP_SYS(lseek),        SCMP_SYS(close),        SCMP_SYS(fstat),
    SCMP_SYS(dup),          SCMP_SYS(recvmsg),      SCMP_SYS(sendmsg),
    SCMP_SYS(poll),         SCMP_SYS(ppoll),        SCMP_SYS(mmap),
    SCMP_SYS(munmap),       SCMP_SYS(mremap),       SCMP_SYS(mprotect),
    SCMP_SYS(madvise),      SCMP_SYS(brk),          SCMP_SYS(futex),
    SCMP_SYS(alarm),        SCMP_SYS(setitimer),    SCMP_SYS(clock_gettime),
    SCMP_SYS(getrandom),    SCMP_SYS(getpid),       SCMP_SYS(gettid),
    SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigreturn), SCMP_SYS(rt_sigprocmask),
    SCMP_SYS(sigaltstack),  SCMP_SYS(sysinfo),      SCMP_SYS(restart_syscall),
    SCMP_SYS(exit),         SCMP_SYS(exit_group),   SCMP_SYS(getrusage),
};

static int drop_privileges(struct error *error)
{
    // Root may lack CAP_SETUID, or a mapping for the user; the filter confines it all the same.
    if (geteuid() == 0 && setgroups(0, NULL) == 0 && setresgid(NOBODY, NOBODY, NOBODY) == 0)
        (void)!setresuid(NOBODY, NOBODY, NOBODY);
    if (!capability_drop_all() || prctl(PR_SET_DUMPABLE, 0) < 0)
        return error_sys(error, errno, "cannot drop privileges");
    return 0;
}

// Debian 12's fstat() is newfstatat(fd, "", status, AT_EMPTY_PATH). The filter turns that call into
// a signal, and this answers it with the call that takes no path.
static void answer_newfstatat(UNUSED int number, UNUSED siginfo_t *info, void *context)
{
    mcontext_t *cpu = &((ucontext_t *)context)->uc_mcontext;
#ifdef __aarch64__
    const uint64_t fd = cpu->regs[0], path = cpu->regs[1], status = cpu->regs[2];
    unsigned long long *result = &cpu->regs[0];
#else
    const uint64_t fd = cpu->gregs[REG_RDI], path = cpu->gregs[REG_RSI],
                   status = cpu->gregs[REG_RDX];
    greg_t *result = &cpu->gregs[REG_RAX];
#endif
    int saved = errno;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the call's argument
    if (!text_is_empty((const char *)path))
        *result = -EPERM;
    else
        *result = syscall(SYS_fstat, fd, status) < 0 ? -errno : 0;
    errno = saved;
}

static int filter_system_calls(struct error *error)
{
    sigaction(SIGSYS,
              &(struct sigaction){.sa_sigaction = answer_newfstatat, .sa_flags = SA_SIGINFO}, NULL);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int result = filter ? 0 : -ENOMEM;
    for (size_t i = 0; i < ARRAY_SIZE(allowed_calls) && result == 0; i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_calls[i], 0);
    if (result == 0)
        result = seccomp_rule_add(filter, SCMP_ACT_TRAP, SCMP_SYS(newfstatat), 1,
                                  SCMP_A3(SCMP_CMP_EQ, AT_EMPTY_PATH, 0));
    if (result == 0)
        result = seccomp_load(filter);
    seccomp_release(filter);
    return result < 0 ? error_sys(error, -result, "cannot install a seccomp filter") : 0;
}

int sandbox_enter(size_t memory_limit, struct error *error)
{
#ifdef PROFD_SANITIZED
    // The sanitizers reserve terabytes, and open files to report what they find.
    const bool confine = false;
#else
    const bool confine = true;
#endif
    volunteer_for_oom_kill();
    (void)!chdir("/");
    if (confine)
        setrlimit(RLIMIT_DATA, &(struct rlimit){memory_limit, memory_limit});
    int result = drop_privileges(error);
    return result == 0 && confine ? filter_system_calls(error) : result;
}
