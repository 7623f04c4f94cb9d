#include "cli/record_heap.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/notices.h"
#include "recorder/go_advice.h"
#include "recorder/heap_library.h"
#include "worker/client/heap_reader.h"

#define OTHER_WAY "use --memory, which works for any program"
// For the first reading of the Go processes that run already.
#define MAX_SURVEY_TIME (10 * SECOND)
#define SURVEY_CHECK_PERIOD (5 * MILLISECOND)

// Zeros for a script, or a file that cannot be read.
static struct heap_traits traits_of(const char *path)
{
    struct heap_traits traits = {0};
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct worker *worker = worker_new("heap");
    if (fd >= 0)
        heap_read_traits(worker, fd, &traits);
    worker_free(worker);
    return traits;
}

// Why the sampler would see nothing of a program, or NULL.
static const char *obstacle_in(const struct heap_traits *traits)
{
    if (traits->go_samples == GO_SAMPLES_OFF)
        return GO_UNSAMPLED_ADVICE;
    if (traits->go_samples == GO_SAMPLES_UNKNOWN_FORMAT)
        return GO_UNREADABLE_ADVICE;
    if (traits->is_foreign)
        return "is 32-bit or for another architecture, so it cannot load the heap sampler";
    if (traits->is_static)
        return "is linked statically, so it cannot load the heap sampler";
    if (traits->has_malloc && !traits->is_library)
        return "has its own malloc, which the heap sampler cannot stand in front of";
    return NULL;
}

// The loader then ignores LD_PRELOAD.
static bool gains_privileges(const char *path, const struct account *account)
{
    uid_t user = account ? account->uid : getuid();
    gid_t group = account ? account->gid : getgid();
    struct stat status;
    return stat(path, &status) == 0 &&
           ((status.st_mode & S_ISUID && status.st_uid != user) ||
            (status.st_mode & S_ISGID && status.st_gid != group) ||
            (user && getxattr(path, "security.capability", NULL, 0) > 0));
}

static int add_library(struct launch *launch, string_list *files, struct error *error)
{
    char *library = heap_library_find();
    if (!library)
        return error_set(error, ENOENT,
                         HEAP_LIBRARY_NAME " is not installed with this profd (install it again, "
                                           "or " OTHER_WAY ")");
    vec_push(files, library);
    launch->preload = library;
    if (strpbrk(library, ": \t\n$"))
        return error_set(error, EINVAL,
                         "LD_PRELOAD cannot name %s (move profd to a path without spaces, ':' and "
                         "'$', or " OTHER_WAY ")",
                         library);
    return 0;
}

int record_heap_prepare(struct launch *launch, string_list *files, struct error *error)
{
    AUTO_FREE char *path = file_find_program(launch->argv[0]);
    struct heap_traits traits = traits_of(path);
    // The sampler would count its allocations a second time.
    if (traits.site_count) {
        vec_push(files, TAKE_PTR(path));
        return 0;
    }
    const char *obstacle = obstacle_in(&traits);
    if (!obstacle && gains_privileges(path, launch->account))
        obstacle = "gains privileges, so it does not load the heap sampler";
    // The sampler would only have added what its C code allocates.
    if (obstacle && traits.go_samples == GO_SAMPLES_TAKEN)
        return 0;
    if (obstacle)
        return error_set(error, ENOTSUP, "%s %s (" OTHER_WAY ")", path, obstacle);
    return add_library(launch, files, error);
}

static bool has_go_heaps(struct recorder *recorder)
{
    uint64_t deadline = clock_monotonic() + MAX_SURVEY_TIME;
    struct recorder_stats stats;
    while (!(stats = recorder_stats(recorder)).has_surveyed && clock_monotonic() < deadline)
        usleep(SURVEY_CHECK_PERIOD / MICROSECOND);
    return stats.go_heaps;
}

int record_heap_check(struct recorder *recorder, const struct targets *targets, struct error *error)
{
    if (recorder_stats(recorder).heap_files || targets->command || has_go_heaps(recorder))
        return 0;
    AUTO_FREE char *library = heap_library_find() ?: xstrdup(HEAP_LIBRARY_NAME);
    if (!targets->pids.count) {
        log_message("no process has heap probes so far (start one with LD_PRELOAD=%s, or " OTHER_WAY
                    ")",
                    library);
        return 0;
    }
    pid_t pid = targets->pids.items[0];
    AUTO_FREE char *program = xasprintf("/proc/%d/exe", pid);
    struct heap_traits traits = traits_of(program);
    const char *obstacle =
        traits.go_samples == GO_SAMPLES_TAKEN
            ? "is a Go program that has set runtime.MemProfileRate to 0, or whose "
              "heap samples cannot be read"
            : obstacle_in(&traits);
    notices_release();
    if (obstacle)
        return error_set(error, ENOTSUP, "process %d %s (" OTHER_WAY ")", pid, obstacle);
    return error_set(
        error, ENOTSUP,
        "process %d has no heap probes (restart it with LD_PRELOAD=%s, or use --memory, "
        "which needs no restart)",
        pid, library);
}
