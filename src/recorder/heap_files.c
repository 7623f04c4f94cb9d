#include "recorder/heap_files.h"

#include <sys/inotify.h>

#include "base/clock.h"
#include "base/file.h"
#include "worker/client/heap_reader.h"
#include "worker/client/ledger.h"

// A probe keeps its file system from being unmounted. A program that starts again sooner than this
// is sampled from its first allocation.
#define MAX_IDLE_TIME MINUTE
#define IDLE_CHECK_PERIOD (15 * SECOND)
#define WORKER_IDLE_TIME (10 * SECOND)
// In the daemon, for the files of one user other than root. Attaching holds up every fork on the
// host for a moment, so after a first few it happens twice a minute.
#define MAX_FILES_OF_A_USER 8
#define ATTACHING_DEBT (30 * SECOND)
#define MAX_ATTACHING_DEBT (2 * MAX_FILES_OF_A_USER * ATTACHING_DEBT)

struct attachment {
    struct real_file file; // zeros if the slot is free
    uid_t owner;
    int watch;
    bool is_wanted;
    uint64_t used_at;
};

struct heap_files {
    struct heap_source *source;
    bool is_continuous;
    struct worker *worker;
    int writes; // inotify; -1 until a file is attached
    uint64_t asked_at, next_check;
    struct ledger owners;
    _Atomic size_t count;
    struct attachment slots[MAX_HEAP_FILES];
};

#define FOR_EACH_SLOT(slot, files)                                                                 \
    for (struct attachment * (slot) = (files)->slots; (slot) < (files)->slots + MAX_HEAP_FILES;    \
         (slot)++)

struct heap_files *heap_files_new(struct heap_source *source, bool continuous)
{
    struct heap_files *files = NEW(struct heap_files);
    files->source = source;
    files->is_continuous = continuous;
    files->worker = worker_new("heap");
    files->writes = -1;
    return files;
}

void heap_files_free(struct heap_files *files)
{
    if (!files)
        return;
    worker_free(files->worker);
    closep(&files->writes);
    ledger_free(&files->owners);
    free(files);
}

// A free one for an inode of 0.
static struct attachment *find_slot(struct heap_files *files, uint64_t inode)
{
    FOR_EACH_SLOT(slot, files)
    {
        if (slot->file.inode == inode)
            return slot;
    }
    return NULL;
}

static int charge_owner(struct heap_files *files, uid_t owner, struct error *error)
{
    if (!files->is_continuous || !owner)
        return 0;
    size_t count = 0;
    FOR_EACH_SLOT(slot, files)
    count += slot->file.inode && slot->owner == owner;
    uint64_t now = clock_monotonic();
    if (count == MAX_FILES_OF_A_USER ||
        ledger_exceeds(&files->owners, owner, MAX_ATTACHING_DEBT, now))
        return error_set(error, EDQUOT, "user %u has too many such files", owner);
    ledger_add(&files->owners, owner, ATTACHING_DEBT, now);
    return 0;
}

// The kernel would put the old breakpoints into a file's new code.
static int watch_for_writes(struct heap_files *files, const struct open_file *file,
                            struct error *error)
{
    if (files->writes < 0)
        files->writes = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", file->fd);
    int watch = files->writes < 0 ? -1 : inotify_add_watch(files->writes, path, IN_MODIFY);
    if (watch < 0)
        return error_sys(error, errno, "cannot watch it with inotify");
    if (file_stamp_holds(file->fd, &file->stamp))
        return watch;
    inotify_rm_watch(files->writes, watch);
    return error_set(error, ESTALE, "it is being written to");
}

static int attach(struct heap_files *files, const struct open_file *file,
                  const struct heap_traits *traits, struct attachment added, struct error *error)
{
    struct attachment *slot = find_slot(files, 0);
    if (!slot)
        return error_set(error, ENOSPC, "those of %d files are in use", MAX_HEAP_FILES);
    int result = charge_owner(files, file->owner, error);
    result = result ?: (added.watch = watch_for_writes(files, file, error));
    if (result < 0)
        return result;
    result = heap_source_attach(files->source, slot - files->slots, file->fd, traits, error);
    if (result < 0) {
        inotify_rm_watch(files->writes, added.watch);
        return result;
    }
    *slot = added;
    files->count++;
    return 0;
}

enum heap_verdict heap_files_offer(struct heap_files *files, const struct open_file *file,
                                   bool is_wanted, struct error *error)
{
    struct attachment added = {
        .owner = file->owner, .is_wanted = is_wanted, .used_at = clock_monotonic()};
    error->code = 0;
    if (!file->is_elf)
        return HEAP_NO_PROBES;
    if (!heap_source_identify(files->source, file->fd, &added.file) || !added.file.inode)
        return HEAP_NOT_NOW;
    // The kernel reads the file while it holds up every fork on the host.
    if (added.file.has_user_server && !is_wanted)
        return HEAP_NO_PROBES;
    struct attachment *known = find_slot(files, added.file.inode);
    if (known) {
        known->used_at = added.used_at;
        return HEAP_ATTACHED;
    }
    struct heap_traits traits;
    files->asked_at = added.used_at;
    if (!heap_read_traits(files->worker, file->fd, &traits))
        return HEAP_NOT_NOW;
    if (traits.is_unusable)
        error_format(error, EINVAL, false,
                     "there are over %d, or one is no nop or has an argument that cannot be read",
                     MAX_HEAP_SITES);
    if (!traits.site_count)
        return HEAP_NO_PROBES;
    return attach(files, file, &traits, added, error) < 0 ? HEAP_NOT_NOW : HEAP_ATTACHED;
}

static void let_go(struct heap_files *files, struct attachment *slot)
{
    heap_source_detach(files->source, slot - files->slots);
    inotify_rm_watch(files->writes, slot->watch);
    *slot = (struct attachment){0};
    files->count--;
}

static void let_go_of_written(struct heap_files *files)
{
    // Events about a file have no name after them.
    struct inotify_event event;
    while (files->writes >= 0 && read(files->writes, &event, sizeof(event)) > 0) {
        FOR_EACH_SLOT(slot, files)
        {
            if (slot->file.inode && (slot->watch == event.wd || event.mask & IN_Q_OVERFLOW))
                let_go(files, slot);
        }
    }
}

uint64_t heap_files_tend(struct heap_files *files)
{
    let_go_of_written(files);
    uint64_t now = clock_monotonic(), next = UINT64_MAX;
    bool is_check_due = now >= files->next_check;
    if (is_check_due)
        files->next_check = now + IDLE_CHECK_PERIOD;
    FOR_EACH_SLOT(slot, files)
    {
        if (!slot->file.inode || slot->is_wanted)
            continue;
        next = files->next_check;
        if (is_check_due && heap_source_is_mapped(files->source, &slot->file))
            slot->used_at = now;
        else if (is_check_due && now >= slot->used_at + MAX_IDLE_TIME)
            let_go(files, slot);
    }
    if (worker_pid(files->worker) && now >= files->asked_at + WORKER_IDLE_TIME)
        worker_stop(files->worker);
    return worker_pid(files->worker) ? MIN(next, files->asked_at + WORKER_IDLE_TIME) : next;
}

int heap_files_fd(const struct heap_files *files)
{
    return files->writes;
}

uint64_t heap_files_take_cpu_time(struct heap_files *files)
{
    return worker_take_cpu_time(files->worker);
}

size_t heap_files_count(const struct heap_files *files)
{
    return files->count;
}
