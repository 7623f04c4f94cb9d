#include "runtime/jit/files.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/root.h"
#include "process/mapped_file.h"

#define MAX_STATUS_SIZE MIB
// File times are coarse, and so is the time at which a process started.
#define CLOCK_SLACK (2 * SECOND)
#define START_TIME_FIELD 22

struct search {
    pid_t pid, thread;
    struct jit_owner owner;
    bool wants[JIT_FORMAT_COUNT];
    bool has_met_stranger;
    struct open_file *files[JIT_FORMAT_COUNT];
    struct mapped_file_request dump;
    char dump_path[];
};

static uint64_t start_time_of(int process)
{
    AUTO_BUFFER text = {0};
    const char *field = file_read_all(process, "stat", MAX_STATUS_SIZE, &text) == 0 && text.size
                            ? strrchr(text.data, ')')
                            : NULL;
    for (int i = 2; field && i < START_TIME_FIELD; i++)
        field = strchr(field + 1, ' ');
    uint64_t ticks = field ? strtoull(field, NULL, 10) : 0;
    return clock_realtime() - clock_read(CLOCK_BOOTTIME) + ticks * (SECOND / sysconf(_SC_CLK_TCK));
}

// The last number in a line of /proc/PID/status.
static bool last_number(const struct buffer *status, const char *key, unsigned long *value)
{
    const char *line = status->size ? strstr(status->data, key) : NULL;
    const char *end = line ? strchr(line + 1, '\n') : NULL;
    const char *tab = end ? memrchr(line, '\t', end - line) : NULL;
    *value = tab ? strtoul(tab, NULL, 10) : 0;
    return tab;
}

// As a service, profd has mounts of its own, and it is init that has the host's.
static pid_t find_root_keeper(int root)
{
    const pid_t init = 1;
    if (root_is_that_of(root, ROOT_OF_SELF))
        return ROOT_OF_SELF;
    return root_is_that_of(root, init) ? init : 0;
}

// Returns the process's root directory, or -1.
static int identify(struct search *search)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d", search->pid);
    AUTO_CLOSE int process = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int root = root_open(search->pid);
    if (root < 0)
        root = root_open(search->thread);
    AUTO_BUFFER status = {0};
    unsigned long pid, user;
    if (root < 0 || file_read_all(process, "status", MAX_STATUS_SIZE, &status) < 0 ||
        !last_number(&status, "\nUid:", &user))
        return search->owner.root_keeper ? root_open(search->owner.root_keeper) : -1;
    search->owner.own_pid = last_number(&status, "\nNStgid:", &pid) ? (pid_t)pid : search->pid;
    search->owner.user = user;
    search->owner.root_keeper = find_root_keeper(root);
    search->owner.started_at = start_time_of(process);
    return TAKE_FD(root);
}

// A file that was last written before the process began is that of an earlier one with its PID.
static bool is_trusted(struct search *search, const struct stat *status)
{
    if (!S_ISREG(status->st_mode) ||
        clock_from_timespec(status->st_mtim) + CLOCK_SLACK < search->owner.started_at)
        return false;
    search->has_met_stranger |= status->st_uid != search->owner.user;
    return status->st_uid == search->owner.user;
}

static struct open_file *open_perf_map(struct search *search, int root)
{
    char path[64];
    snprintf(path, sizeof(path), "tmp/perf-%d.map", search->owner.own_pid);
    AUTO_CLOSE int found = root_locate(root, path, O_NOFOLLOW);
    struct stat status;
    if (found < 0 || fstat(found, &status) < 0 || !is_trusted(search, &status))
        return NULL;
    snprintf(path, sizeof(path), "/proc/self/fd/%d", found);
    return open_file_new(open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

static void search_now(void *data)
{
    struct search *search = data;
    AUTO_CLOSE int root = identify(search);
    if (root >= 0 && search->wants[JIT_PERF_MAP])
        search->files[JIT_PERF_MAP] = open_perf_map(search, root);
    struct stat status;
    AUTO_CLOSE int dump = search->owner.own_pid && search->wants[JIT_DUMP]
                              ? mapped_file_open(&search->dump, &status)
                              : -1;
    if (dump >= 0 && is_trusted(search, &status))
        search->files[JIT_DUMP] = open_file_new(TAKE_FD(dump));
}

static void free_search(void *data)
{
    for (size_t i = 0; i < JIT_FORMAT_COUNT; i++)
        open_file_unref(((struct search *)data)->files[i]);
    free(data);
}

bool jit_files_open(struct target *target, const struct mapping *dump, struct jit_owner *owner,
                    struct open_file *files[JIT_FORMAT_COUNT])
{
    const struct process *process = target->process;
    const char *path = dump ? dump->backing->path : "";
    struct search *search = xcalloc(1, sizeof(*search) + strlen(path) + 1);
    *search = (struct search){.pid = process->pid,
                              .thread = process->thread,
                              .owner = *owner,
                              .wants = {!files[JIT_PERF_MAP], dump && !files[JIT_DUMP]}};
    if (dump) {
        search->dump = (struct mapped_file_request){
            .mapping = {.start = dump->start,
                        .end = dump->end,
                        .device = dump->backing->device,
                        .inode = dump->backing->inode,
                        .path = memcpy(search->dump_path, path, strlen(path) + 1)},
            .thread = process->thread,
            .neighbours = {process->parent},
        };
    }
    if (!target_run(target, search_now, free_search, search))
        return false;
    *owner = search->owner;
    for (size_t i = 0; i < JIT_FORMAT_COUNT; i++)
        files[i] = files[i] ? files[i] : search->files[i];
    if (search->has_met_stranger)
        log_once(&owner->said_distrust,
                 "ignoring the JIT map of process %d, as another user owns the file", process->pid);
    free(search);
    return true;
}

struct reading {
    struct open_file *file;
    uint64_t offset;
    size_t size;
    bool is_done, is_deleted;
    struct buffer bytes;
};

static void read_now(void *data)
{
    struct reading *reading = data;
    struct stat status;
    if (fstat(reading->file->fd, &status) < 0)
        return;
    uint64_t left = (uint64_t)status.st_size - MIN(reading->offset, (uint64_t)status.st_size);
    size_t size = MIN(left, reading->size);
    ssize_t done = size ? pread(reading->file->fd, buffer_extend(&reading->bytes, size), size,
                                (off_t)reading->offset)
                        : 0;
    buffer_truncate(&reading->bytes, MAX(done, 0));
    reading->is_done = done >= 0;
    reading->is_deleted = !status.st_nlink;
}

static void free_reading(void *data)
{
    struct reading *reading = data;
    open_file_unref(reading->file);
    buffer_free(&reading->bytes);
    free(reading);
}

bool jit_file_read(struct target *target, struct open_file *file, uint64_t offset, size_t size,
                   struct buffer *out, bool *is_deleted)
{
    struct reading *reading = NEW(struct reading);
    *reading = (struct reading){.file = open_file_ref(file), .offset = offset, .size = size};
    buffer_free(out);
    if (!target_run(target, read_now, free_reading, reading))
        return false;
    bool is_done = reading->is_done;
    *is_deleted = reading->is_deleted;
    *out = reading->bytes;
    reading->bytes = (struct buffer){0};
    free_reading(reading);
    return is_done;
}
