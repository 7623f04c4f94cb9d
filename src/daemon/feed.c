#include "daemon/feed.h"

#include "base/thread.h"
#include "profile/merge.h"

// Each holds a profile in memory, and makes the recorder name its samples twice more.
#define MAX_CAPTURES 4
// A capture that has grown to this ends early, and its duration says so.
#define MAX_CAPTURE_MEMORY (24 * MIB)

struct capture {
    bool is_active;
    enum profile_kind kind;
    struct merger *merger;
};

struct feed {
    // Held while a profile is taken, which may be slow. It comes before `mutex`.
    pthread_mutex_t cutting;
    struct merger
        *interval[KIND_COUNT]; // the pieces that captures have cut off the present interval
    struct capture captures[MAX_CAPTURES];

    pthread_mutex_t mutex;
    struct recorder *recorder; // changes under both mutexes
    struct recorder_counts earlier;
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
    FOR_EACH_KIND (kind, ALL_KINDS)
        merger_freep(&feed->interval[kind]);
    free(feed);
}

static void add_piece(struct merger **merger, const struct profile *piece)
{
    if (!*merger) {
        *merger = merger_new(&(struct merge_options){.keeps_moments = true});
        merger_start_series(*merger);
    }
    merger_add(*merger, piece, NULL);
}

static struct profile *finish(struct merger **merger)
{
    CLEANUP(merger_freep) struct merger *taken = TAKE_PTR(*merger);
    return taken ? merger_finish(taken) : NULL;
}

static void cut(struct feed *feed, kind_set kinds, struct profile *pieces[KIND_COUNT])
{
    FOR_EACH_KIND (kind, ALL_KINDS)
        pieces[kind] = NULL;
    if (feed->recorder)
        recorder_take_profiles(feed->recorder, kinds, pieces);
    for (size_t i = 0; i < MAX_CAPTURES; i++) {
        struct capture *capture = &feed->captures[i];
        if (capture->is_active && pieces[capture->kind] &&
            (!capture->merger || merger_memory(capture->merger) < MAX_CAPTURE_MEMORY))
            add_piece(&capture->merger, pieces[capture->kind]);
    }
}

static void keep_for_interval(struct feed *feed, enum profile_kind kind, struct profile *piece)
{
    if (!piece)
        return;
    add_piece(&feed->interval[kind], piece);
    profile_free(piece);
}

static void cut_within_interval(struct feed *feed, enum profile_kind kind)
{
    struct profile *pieces[KIND_COUNT];
    cut(feed, KIND_BIT(kind), pieces);
    keep_for_interval(feed, kind, pieces[kind]);
}

static void end_interval(struct feed *feed, struct profile *profiles[KIND_COUNT])
{
    cut(feed, ALL_KINDS, profiles);
    FOR_EACH_KIND (kind, ALL_KINDS) {
        if (feed->interval[kind]) {
            keep_for_interval(feed, kind, profiles[kind]);
            profiles[kind] = finish(&feed->interval[kind]);
        }
    }
}

void feed_take_interval(struct feed *feed, struct profile *profiles[KIND_COUNT])
{
    LOCK_SCOPE(&feed->cutting);
    end_interval(feed, profiles);
}

static struct recorder *swap_recorder(struct feed *feed, struct recorder *recorder)
{
    LOCK_SCOPE(&feed->mutex);
    struct recorder *old = feed->recorder;
    if (old) {
        struct recorder_stats stats = recorder_stats(old);
        recorder_counts_add(&feed->earlier, &stats.counts);
    }
    feed->recorder = recorder;
    return old;
}

void feed_replace_recorder(struct feed *feed, struct recorder *recorder,
                           struct profile *last[KIND_COUNT])
{
    feed_stop(feed); // at once, since until then both take the same samples
    LOCK_SCOPE(&feed->cutting);
    end_interval(feed, last);
    struct recorder *old = swap_recorder(feed, recorder);
    recorder_freep(&old);
}

struct profile *feed_take_last_words(struct feed *feed)
{
    return feed->recorder ? recorder_take_last_words(feed->recorder) : NULL;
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
    recorder_counts_add(&out->counts, &feed->earlier);
    return true;
}

struct capture *capture_begin(struct feed *feed, enum profile_kind kind)
{
    LOCK_SCOPE(&feed->cutting);
    for (size_t i = 0; i < MAX_CAPTURES; i++) {
        if (!feed->captures[i].is_active) {
            cut_within_interval(feed, kind);
            feed->captures[i] = (struct capture){.is_active = true, .kind = kind};
            return &feed->captures[i];
        }
    }
    return NULL;
}

struct profile *capture_end(struct feed *feed, struct capture *capture)
{
    LOCK_SCOPE(&feed->cutting);
    cut_within_interval(feed, capture->kind);
    capture->is_active = false;
    return finish(&capture->merger);
}
