#include "daemon/collector.h"

#include "base/thread.h"
#include "profile/merge.h"

// Each holds a profile in memory, and makes the recorder name its samples twice more.
#define MAX_CAPTURES 4
// A capture that has grown to this ends early, and its duration says so.
#define MAX_CAPTURE_MEMORY (24 * MIB)

struct capture {
    bool is_active;
    struct merger *merger;
};

struct collector {
    // Held while a profile is taken, which may be slow. It comes before `mutex`.
    pthread_mutex_t cutting;
    struct merger *interval; // the pieces that captures have cut off the present interval
    struct capture captures[MAX_CAPTURES];

    pthread_mutex_t mutex;
    struct recorder *recorder; // changes under both mutexes
    struct recorder_stats earlier;
};

struct collector *collector_new(void)
{
    struct collector *collector = NEW(struct collector);
    pthread_mutex_init(&collector->cutting, NULL);
    pthread_mutex_init(&collector->mutex, NULL);
    return collector;
}

void collector_free(struct collector *collector)
{
    recorder_freep(&collector->recorder);
    merger_freep(&collector->interval);
    free(collector);
}

static void add_piece(struct merger **merger, const struct profile *piece)
{
    if (!*merger)
        *merger = merger_new(NULL);
    merger_add(*merger, piece, NULL);
}

static struct profile *finish(struct merger **merger)
{
    CLEANUP(merger_freep) struct merger *taken = TAKE_PTR(*merger);
    return taken ? merger_finish(taken) : NULL;
}

static struct profile *cut(struct collector *collector)
{
    if (!collector->recorder)
        return NULL;
    struct profile *piece = recorder_take_profile(collector->recorder);
    for (size_t i = 0; i < MAX_CAPTURES; i++) {
        struct capture *capture = &collector->captures[i];
        if (capture->is_active &&
            (!capture->merger || merger_memory(capture->merger) < MAX_CAPTURE_MEMORY))
            add_piece(&capture->merger, piece);
    }
    return piece;
}

static void cut_within_interval(struct collector *collector)
{
    CLEANUP(profile_freep) struct profile *piece = cut(collector);
    if (piece)
        add_piece(&collector->interval, piece);
}

static struct profile *end_interval(struct collector *collector)
{
    if (!collector->interval)
        return cut(collector);
    cut_within_interval(collector);
    return finish(&collector->interval);
}

struct profile *collector_take_interval(struct collector *collector)
{
    LOCK_SCOPE(&collector->cutting);
    return end_interval(collector);
}

static void add_counts(struct recorder_stats *sum, const struct recorder_stats *more)
{
    sum->samples += more->samples;
    for (int i = 0; i < STACK_ENDING_COUNT; i++)
        sum->endings[i] += more->endings[i];
    for (int i = 0; i < LOSS_COUNT; i++)
        sum->losses[i] += more->losses[i];
    sum->sideband_overflows += more->sideband_overflows;
    sum->files_set_aside += more->files_set_aside;
    sum->bpf_nanoseconds += more->bpf_nanoseconds;
}

static struct recorder *swap_recorder(struct collector *collector, struct recorder *recorder)
{
    LOCK_SCOPE(&collector->mutex);
    struct recorder *old = collector->recorder;
    if (old) {
        struct recorder_stats stats = recorder_stats(old);
        add_counts(&collector->earlier, &stats);
    }
    collector->recorder = recorder;
    return old;
}

struct profile *collector_replace_recorder(struct collector *collector, struct recorder *recorder)
{
    // At once, since until then both take the same samples. Only this function changes the field.
    if (collector->recorder)
        recorder_stop(collector->recorder);
    LOCK_SCOPE(&collector->cutting);
    struct profile *last = end_interval(collector);
    struct recorder *old = swap_recorder(collector, recorder);
    recorder_freep(&old);
    return last;
}

void collector_stop(struct collector *collector, uint64_t deadline)
{
    LOCK_SCOPE(&collector->mutex);
    if (collector->recorder) {
        recorder_set_deadline(collector->recorder, deadline);
        recorder_stop(collector->recorder);
    }
}

bool collector_stats(struct collector *collector, struct recorder_stats *out)
{
    LOCK_SCOPE(&collector->mutex);
    if (!collector->recorder)
        return false;
    *out = recorder_stats(collector->recorder);
    add_counts(out, &collector->earlier);
    return true;
}

struct capture *capture_begin(struct collector *collector)
{
    LOCK_SCOPE(&collector->cutting);
    for (size_t i = 0; i < MAX_CAPTURES; i++) {
        if (!collector->captures[i].is_active) {
            cut_within_interval(collector);
            collector->captures[i].is_active = true;
            return &collector->captures[i];
        }
    }
    return NULL;
}

struct profile *capture_end(struct collector *collector, struct capture *capture)
{
    LOCK_SCOPE(&collector->cutting);
    cut_within_interval(collector);
    capture->is_active = false;
    return finish(&capture->merger);
}
