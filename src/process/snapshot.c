#include "process/snapshot.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"
#include "process/moved_code.h"

// Long enough for the text of 50,000 mappings on a host that starves profd of CPU.
#define READ_TIMEOUT (2 * SECOND)
// Paths are chosen by the process, and each may be 4 KiB long.
#define MAX_PATH_BYTES (16 * MIB)
// In /proc/PID/stat, counted from the field after the name.
#define PARENT_FIELD 1
#define START_CODE_FIELD 23
#define END_CODE_FIELD 24
#define START_STACK_FIELD 25

struct reading {
    struct snapshot snapshot; // first, so that freeing it frees this
    pid_t thread;
    enum maps_source source;
    size_t path_bytes;
};

void snapshot_free(struct snapshot *snapshot)
{
    VEC_FOREACH (entry, &snapshot->mappings)
        free((char *)entry->path);
    vec_free(&snapshot->mappings);
    free(snapshot->exe);
    free(snapshot);
}

static bool keep_entry(void *context, const struct maps_entry *entry)
{
    struct reading *reading = context;
    struct maps_entry copy = *entry;
    copy.path = xstrdup(entry->path);
    vec_push(&reading->snapshot.mappings, copy);
    reading->path_bytes += strlen(entry->path) + sizeof(copy);
    return reading->path_bytes < MAX_PATH_BYTES;
}

static void read_status(pid_t thread, struct snapshot *snapshot)
{
    // The thread's own file, since the process's would add up all its threads.
    AUTO_FREE char *path = xasprintf("/proc/%d/task/%d/stat", thread, thread);
    AUTO_BUFFER text = {0};
    const char *field =
        file_read_all(AT_FDCWD, path, 4 * KIB, &text) ? NULL : strrchr(text.data, ')');
    for (int i = 0; field && (field = strchr(field + 1, ' ')); i++) {
        if (i == PARENT_FIELD)
            snapshot->parent = strtol(field, NULL, 10);
        else if (i == START_CODE_FIELD)
            snapshot->start_code = strtoull(field, NULL, 10);
        else if (i == END_CODE_FIELD)
            snapshot->end_code = strtoull(field, NULL, 10);
        else if (i == START_STACK_FIELD)
            snapshot->start_stack = strtoull(field, NULL, 10);
    }
}

static void read_process(void *data)
{
    struct reading *reading = data;
    struct snapshot *snapshot = &reading->snapshot;
    snapshot->time = clock_monotonic();
    AUTO_CLOSE int fd = maps_open(reading->thread);
    snapshot->error = fd < 0 ? fd : maps_read(fd, reading->source, true, keep_entry, reading);
    if (snapshot->error < 0)
        return;
    char target[PATH_MAX];
    AUTO_FREE char *link = xasprintf("/proc/%d/exe", reading->thread);
    ssize_t length = readlink(link, target, sizeof(target));
    snapshot->exe = length > 0 ? xstrndup(target, length) : NULL;
    // Last, so that an exec in between shows.
    read_status(reading->thread, snapshot);
    snapshot->finished_at = clock_monotonic();
    if (!snapshot->skips_search)
        moved_code_restore(snapshot, reading->thread, fd, reading->source);
}

static void discard(void *data)
{
    snapshot_free(data);
}

struct errand snapshot_errand(pid_t thread, enum maps_source source)
{
    struct reading *reading = NEW(struct reading);
    *reading = (struct reading){.thread = thread, .source = source};
    return (struct errand){.run = read_process,
                           .discard = discard,
                           .data = reading,
                           .resource = ~(uint64_t)thread,
                           .timeout = READ_TIMEOUT};
}
