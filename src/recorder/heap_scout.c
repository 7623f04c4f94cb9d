#include "recorder/heap_scout.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/file.h"
#include "base/notices.h"
#include "base/pacing.h"
#include "base/thread.h"
#include "base/u64map.h"
#include "process/mapped_file.h"
#include "process/snapshot.h"
#include "recorder/heap_files.h"
#include "recorder/heap_library.h"

// A process is looked at this long after it has mapped code. By then most have ended.
#define LOOK_DELAY (50 * MILLISECOND)
#define CONTINUOUS_LOOK_DELAY (3 * SECOND)
// Past this many, or when records of mappings were lost, all processes are looked at again.
#define MAX_WAITING 16384
#define ROUND_OF_ALL_PERIOD MINUTE
// After a first half second, the daemon's looks take at most a thousandth of a CPU.
#define COST_FACTOR 1000
#define MAX_DEBT (COST_FACTOR * SECOND / 2)
// That are opened for one look at a process. A desktop's largest programs map a few hundred.
#define MAX_OPENINGS 1024
#define OPEN_TIMEOUT SECOND
// Each takes about 80 bytes. Past this, all are forgotten.
#define MAX_PLAIN_FILES 16384
// A file that has not changed for a while is taken to stay so for this long.
#define TRUST_PERIOD (10 * MINUTE)
#define MAX_NOTICES 10

// A file without probes. Another may come to have its path and inode number.
struct plain_file {
    uint64_t changed; // its ctime
    uint64_t trusted_until;
};

struct heap_scout {
    struct heap_source *source;
    struct heap_files *files;
    bool is_continuous;
    enum maps_source maps;
    pthread_t thread;
    bool has_thread;
    int wakeup;
    _Atomic bool ends, wants_all;

    // The thread's own.
    struct inbox *inbox;
    struct errand_runner *errands;
    struct u64map plain_files;
    struct debt debt;
    uint64_t own_cpu_time, errand_cpu_time; // that is in the debt
    uint64_t next_round_of_all;
    unsigned notice_count;

    pthread_mutex_t mutex;
    struct u64map waiting; // by PID, when it last mapped code
    bool is_awake;         // it will take those without being woken
};

// Returns at the deadline, or when there is news. Files that are written to cannot wait.
static void doze(struct heap_scout *scout, uint64_t deadline)
{
    deadline = MIN(deadline, heap_files_tend(scout->files));
    struct pollfd watched[] = {{.fd = scout->wakeup, .events = POLLIN},
                               {.fd = inbox_fd(scout->inbox), .events = POLLIN},
                               {.fd = heap_files_fd(scout->files), .events = POLLIN}};
    poll(watched, ARRAY_SIZE(watched), clock_poll_timeout(deadline));
    if (watched[0].revents)
        eventfd_read(scout->wakeup, &(eventfd_t){0});
    if (watched[1].revents)
        inbox_deliver(scout->inbox, NULL, NULL);
}

static void rest_until(struct heap_scout *scout, uint64_t time)
{
    while (!scout->ends && clock_monotonic() < time)
        doze(scout, time);
}

struct outcome {
    bool has_come;
    void *data;
};

static void take_outcome(void *outcome, void *data)
{
    *(struct outcome *)outcome = (struct outcome){.has_come = true, .data = data};
}

// Gives its data, or NULL if it failed.
static void *run_errand(struct heap_scout *scout, struct errand errand)
{
    struct outcome outcome = {0};
    errand.done = take_outcome;
    errand.context = &outcome;
    errand_start(scout->errands, &errand);
    while (!outcome.has_come)
        doze(scout, errand_runner_tend(scout->errands));
    return outcome.data;
}

// ---- One file ----

struct opening {
    struct mapped_file_request request;
    struct open_file *file;
    char path[];
};

static void open_now(void *data)
{
    struct opening *opening = data;
    opening->file = open_file_new(mapped_file_open(&opening->request, &(struct stat){0}));
}

static void free_opening(void *data)
{
    open_file_unref(((struct opening *)data)->file);
    free(data);
}

static struct open_file *open_mapped(struct heap_scout *scout, pid_t thread,
                                     const struct maps_entry *mapping)
{
    size_t path_size = strlen(mapping->path) + 1;
    struct opening *planned = xcalloc(1, sizeof(*planned) + path_size);
    planned->request = (struct mapped_file_request){.mapping = *mapping, .thread = thread};
    planned->request.mapping.path = memcpy(planned->path, mapping->path, path_size);
    AUTO_FREE struct opening *opening =
        run_errand(scout, (struct errand){.run = open_now,
                                          .discard = free_opening,
                                          .data = planned,
                                          .resource = mapping->device,
                                          .account = thread,
                                          .member = thread,
                                          .timeout = OPEN_TIMEOUT});
    return opening ? opening->file : NULL;
}

static void forget_plain_files(struct heap_scout *scout)
{
    U64MAP_FOREACH (slot, &scout->plain_files)
        free(slot->value);
    u64map_free(&scout->plain_files);
}

static void remember_plain_file(struct heap_scout *scout, uint64_t key,
                                const struct file_stamp *stamp)
{
    if (scout->plain_files.count == MAX_PLAIN_FILES)
        forget_plain_files(scout);
    bool is_old = stamp->changed + TRUST_PERIOD < clock_realtime();
    struct plain_file *plain = NEW(struct plain_file);
    *plain = (struct plain_file){.changed = stamp->changed,
                                 .trusted_until = clock_monotonic() + (is_old ? TRUST_PERIOD : 0)};
    free(u64map_put(&scout->plain_files, key, plain));
}

// On btrfs the numbers may name several files.
static uint64_t key_of(const struct maps_entry *mapping)
{
    uint64_t key = mix(mapping->device, mapping->inode);
    for (const char *letter = mapping->path; *letter; letter++)
        key = mix(key, (uint8_t)*letter);
    return key;
}

// Returns whether it had to be opened.
static bool look_at_file(struct heap_scout *scout, pid_t thread, const struct maps_entry *mapping,
                         uint64_t mapped_at)
{
    uint64_t key = key_of(mapping);
    const struct plain_file *plain = u64map_get(&scout->plain_files, key);
    if (!mapping->inode || (plain && mapped_at < plain->trusted_until))
        return false;
    struct open_file *file = open_mapped(scout, thread, mapping);
    if (!file)
        return true;
    struct error error = {0};
    if ((plain && plain->changed == file->stamp.changed) ||
        heap_files_offer(scout->files, file, false, &error) == HEAP_NO_PROBES)
        remember_plain_file(scout, key, &file->stamp);
    if (error.code && scout->notice_count++ < MAX_NOTICES)
        notice_say("the heap probes of %s are not used: %s", mapping->path, error.text);
    open_file_unref(file);
    return true;
}

// ---- Processes ----

static void pay_for_looks(struct heap_scout *scout)
{
    uint64_t errands_before = scout->errand_cpu_time;
    scout->errand_cpu_time = errand_runner_cpu_time(scout->errands);
    uint64_t cost = clock_thread_lap(&scout->own_cpu_time) + scout->errand_cpu_time -
                    errands_before + heap_files_take_cpu_time(scout->files);
    uint64_t now = clock_monotonic();
    debt_add(&scout->debt, cost * COST_FACTOR, now);
    if (debt_exceeds(&scout->debt, MAX_DEBT, now))
        rest_until(scout, scout->debt.paid_at - MAX_DEBT);
}

static void look_at_process(struct heap_scout *scout, pid_t thread, uint64_t mapped_at)
{
    if (scout->ends || getpgid(thread) < 0)
        return;
    struct errand errand = snapshot_errand(thread, scout->maps);
    ((struct snapshot *)errand.data)->skips_search = true;
    errand.account = thread;
    CLEANUP(snapshot_freep) struct snapshot *snapshot = run_errand(scout, errand);
    size_t count = snapshot ? snapshot->mappings.count : 0;
    for (size_t i = 0, openings = 0; i < count && openings < MAX_OPENINGS && !scout->ends; i++)
        openings += look_at_file(scout, thread, &snapshot->mappings.items[i], mapped_at);
    if (scout->is_continuous)
        pay_for_looks(scout);
}

static void look_at_all(struct heap_scout *scout)
{
    uint64_t now = clock_monotonic();
    scout->next_round_of_all = now + ROUND_OF_ALL_PERIOD;
    AUTO_FREE pid_list threads = {0};
    heap_source_list_targets(scout->source, &threads);
    VEC_FOREACH (thread, &threads)
        look_at_process(scout, *thread, now);
}

static bool take_wish_for_all(struct heap_scout *scout)
{
    return clock_monotonic() >= scout->next_round_of_all &&
           atomic_exchange(&scout->wants_all, false);
}

static struct u64map take_waiting(struct heap_scout *scout)
{
    LOCK_SCOPE(&scout->mutex);
    struct u64map waiting = scout->waiting;
    scout->waiting = (struct u64map){0};
    scout->is_awake = waiting.count;
    return waiting;
}

static void *keep_scouting(void *argument)
{
    struct heap_scout *scout = argument;
    while (!scout->ends) {
        if (take_wish_for_all(scout))
            look_at_all(scout);
        CLEANUP(u64map_free) struct u64map waiting = take_waiting(scout);
        if (!waiting.count) {
            doze(scout, scout->wants_all ? scout->next_round_of_all : UINT64_MAX);
            continue;
        }
        rest_until(scout,
                   clock_monotonic() + (scout->is_continuous ? CONTINUOUS_LOOK_DELAY : LOOK_DELAY));
        U64MAP_FOREACH (slot, &waiting)
            look_at_process(scout, slot->key, (uintptr_t)slot->value);
    }
    return NULL;
}

// ---- Other threads ----

// A parent that ends at once leaves its files to its child.
void heap_scout_note(struct heap_scout *scout, const struct change *change)
{
    bool has_files = change->kind == CHANGE_FORK || (change->kind == CHANGE_MAP && change->inode);
    if (change->kind != CHANGE_LOST && (!has_files || change->pid <= 0))
        return;
    LOCK_SCOPE(&scout->mutex);
    if (change->kind == CHANGE_LOST || scout->waiting.count == MAX_WAITING)
        scout->wants_all = true;
    else
        u64map_put(&scout->waiting, change->pid, (void *)(uintptr_t)change->time);
    if (!scout->is_awake)
        eventfd_write(scout->wakeup, 1);
    scout->is_awake = true;
}

size_t heap_scout_file_count(const struct heap_scout *scout)
{
    return heap_files_count(scout->files);
}

static int attach_wanted(struct heap_scout *scout, const char *path, struct error *error)
{
    struct open_file *file = open_file_new(open(path, O_RDONLY | O_CLOEXEC));
    if (!file)
        return error_sys(error, errno, "cannot open %s", path);
    enum heap_verdict verdict = heap_files_offer(scout->files, file, true, error);
    open_file_unref(file);
    if (verdict == HEAP_ATTACHED)
        return 0;
    if (!error->code)
        error_format(error, EINVAL, false, "none could be read from it");
    error_wrap(error, "cannot use the heap probes of %s", path);
    return -error->code;
}

static int start(struct heap_scout *scout, const struct recorder_settings *settings,
                 struct error *error)
{
    if (scout->wakeup < 0)
        return error_sys(error, errno, "cannot look for heap probes");
    if (!(scout->inbox = inbox_new(error)))
        return -error->code;
    scout->errands = errand_runner_new(scout->inbox);
    for (size_t i = 0; settings->heap_files && i < settings->heap_files->count; i++) {
        if (attach_wanted(scout, settings->heap_files->items[i], error) < 0)
            return -error->code;
    }
    // The services that preload it are then sampled from their first allocation.
    AUTO_FREE char *library = scout->is_continuous ? heap_library_find() : NULL;
    if (library)
        attach_wanted(scout, library, error);
    scout->wants_all = scout->is_continuous;
    if (!scout->is_continuous && !settings->is_command_held)
        look_at_all(scout);
    int result = thread_start(&scout->thread, "profd-scout", keep_scouting, scout, error);
    scout->has_thread = result == 0;
    return result;
}

struct heap_scout *heap_scout_new(struct heap_source *source,
                                  const struct recorder_settings *settings, struct error *error)
{
    struct heap_scout *scout = NEW(struct heap_scout);
    *scout = (struct heap_scout){.source = source,
                                 .files = heap_files_new(source, settings->continuous),
                                 .is_continuous = settings->continuous,
                                 .maps = settings->maps,
                                 .wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                 .mutex = PTHREAD_MUTEX_INITIALIZER};
    if (start(scout, settings, error) == 0)
        return scout;
    heap_scout_free(scout);
    return NULL;
}

void heap_scout_free(struct heap_scout *scout)
{
    if (!scout)
        return;
    scout->ends = true;
    if (scout->has_thread) {
        eventfd_write(scout->wakeup, 1);
        pthread_join(scout->thread, NULL);
    }
    if (scout->inbox) {
        errand_runner_free(scout->errands);
        inbox_free(scout->inbox);
    }
    heap_files_free(scout->files);
    forget_plain_files(scout);
    u64map_free(&scout->waiting);
    closep(&scout->wakeup);
    free(scout);
}
