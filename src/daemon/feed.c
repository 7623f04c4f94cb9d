#include "daemon/feed.h"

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

struct feed {
    // Held while a profile is taken, which may be slow. It comes before `mutex`.
    pthread_mutex_t cutting;
    struct merger *interval; // the pieces that captures have cut off the present interval
    struct capture captures[MAX_CAPTURES];

    pthread_mutex_t mutex;
    struct recorder *recorder; // changes under both mutexes
    struct recorder_stats earlier;
};

struct feed *feed_new(void)
{
    struct feed *feed = NEW(struct feed);
    pthread_mutex_init(&feed->cutting, NULL);
    pthread_mutex_init(&feed->mutex, NULL);
    return feed;
}

void feed_free(struct feed *feed)
{
    recorder_freep(&feed->recorder);
    merger_freep(&feed->interval);
    free(feed);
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

static struct profile *cut(struct feed *feed)
{
    if (!feed->recorder)
        return NULL;
    struct profile *piece = recorder_take_profile(feed->recorder);
    for (size_t i = 0; i < MAX_CAPTURES; i++) {
        struct capture *capture = &feed->captures[i];
        if (capture->is_active &&
            (!capture->merger || merger_memory(capture->merger) < MAX_CAPTURE_MEMORY))
            add_piece(&capture->merger, piece);
    }
    return piece;
}

static void cut_within_interval(struct feed *feed)
{
    CLEANUP(profile_freep) struct profile *piece = cut(feed);
    if (piece)
        add_piece(&feed->interval, piece);
}

static struct profile *end_interval(struct feed *feed)
{
    if (!feed->interval)
        return cut(feed);
    cut_within_interval(feed);
    return finish(&feed->interval);
}

struct profile *feed_take_interval(struct feed *feed)
{
    LOCK_SCOPE(&feed->cutting);
    return end_interval(feed);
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

static struct recorder *swap_recorder(struct feed *feed, struct recorder *recorder)
{
    LOCK_SCOPE(&feed->mutex);
    struct recorder *old = feed->recorder;
    if (old) {
        struct recorder_stats stats = recorder_stats(old);
        add_counts(&feed->earlier, &stats);
    }
    feed->recorder = recorder;
    return old;
}

struct profile *feed_replace_recorder(struct feed *feed, struct recorder *recorder)
{
    feed_stop(feed); // at once, since until then both take the same samples
    LOCK_SCOPE(&feed->cutting);
    struct profile *last = end_interval(feed);
    struct recorder *old = swap_recorder(feed, recorder);
    recorder_freep(&old);
    return last;
}

void feed_stop(struct feed *feed)
{
    if (feed->recorder)
        recorder_stop(feed->recorder);
}

void feed_hurry(struct feed *feed, uint64_t deadline)
{
    LOCK_SCOPE(&feed->mutex);
    if (feed->recorder)
        recorder_set_deadline(feed->recorder, deadline);
}

bool feed_stats(struct feed *feed, struct recorder_stats *out)
{
    LOCK_SCOPE(&feed->mutex);
    if (!feed->recorder)
        return false;
    *out = recorder_stats(feed->recorder);
    add_counts(out, &feed->earlier);
    return true;
}

struct capture *capture_begin(struct feed *feed)
{
    LOCK_SCOPE(&feed->cutting);
    for (size_t i = 0; i < MAX_CAPTURES; i++) {
        if (!feed->captures[i].is_active) {
            cut_within_interval(feed);
            feed->captures[i].is_active = true;
            return &feed->captures[i];
        }
    }
    return NULL;
}

struct profile *capture_end(struct feed *feed, struct capture *capture)
{
    LOCK_SCOPE(&feed->cutting);
    cut_within_interval(feed);
    capture->is_active = false;
    return finish(&capture->merger);
}
