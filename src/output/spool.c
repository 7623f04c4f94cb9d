#include "output/spool.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "base/thread.h"
#include "output/upload/courier.h"

// Hosts that end their intervals together spread their uploads over half of one, or this.
#define MAX_SPREAD (30 * SECOND)
// Holds the work on a backlog to a tenth of a CPU.
#define BACKLOG_PAUSE_FACTOR 9

struct spool {
    uint64_t chance; // decides how long this host lets a fresh profile wait
    pthread_t thread;
    bool is_running;

    // The thread's own.
    struct courier courier;
    bool has_said_move_error;

    pthread_mutex_t lock; // of the rest
    pthread_cond_t changed;
    // The thread takes new settings up between two attempts. Only it frees what it may be using.
    bool is_reconfigured;
    struct uploader *uploader, *next_uploader;
    VEC(struct store *) stores; // the present one is last
    uint64_t interval;
    uint64_t wake_at; // UINT64_MAX unless a fresh profile waits for its moment
    bool is_stopping;
    uint64_t deadline;
    struct spool_stats stats;
};

static bool keeps_backend(const struct spool *spool)
{
    return spool->uploader && spool->next_uploader &&
           uploader_has_same_backend(spool->uploader, spool->next_uploader);
}

// Gives the uploader to free, which can take a while.
static struct uploader *take_up_settings(struct spool *spool)
{
    // What had failed is tried again at once, as the new settings may be the cure.
    uint64_t hold_until = keeps_backend(spool) ? spool->courier.schedule.hold_until : 0;
    struct uploader *old = spool->uploader;
    spool->uploader = TAKE_PTR(spool->next_uploader);
    spool->is_reconfigured = false;
    courier_free(&spool->courier);
    spool->courier = (struct courier){.store = spool->stores.items[spool->stores.count - 1],
                                      .uploader = spool->uploader,
                                      .schedule = schedule_of(spool->interval),
                                      .owes_recovery = spool->courier.owes_recovery};
    spool->courier.schedule.not_before = spool->courier.schedule.hold_until = hold_until;
    return old;
}

// Gives a store that is to be given up, or NULL.
static struct store *catch_up(struct spool *spool)
{
    UNUSED CLEANUP(uploader_freep) struct uploader *old = NULL;
    LOCK_SCOPE(&spool->lock);
    if (spool->is_reconfigured)
        old = take_up_settings(spool);
    return spool->stores.count > 1 ? spool->stores.items[0] : NULL;
}

static void let_go(struct spool *spool, struct store *former)
{
    LOCK_SCOPE(&spool->lock);
    // A reload may have gone back to it meanwhile.
    if (spool->stores.items[0] != former)
        return;
    store_free(former);
    vec_splice(&spool->stores, 0, 1, NULL, 0);
}

// False if that cannot go on for now.
static bool move_backlog(struct spool *spool, struct store *former)
{
    struct error error;
    int result = store_take_over(spool->courier.store, former, &error);
    if (result < 0)
        log_once(&spool->has_said_move_error, "%s; the backlog waits in %s until that is mended",
                 error.text, store_directory(former));
    if (result == 0)
        let_go(spool, former);
    return result >= 0;
}

static void count(struct spool *spool, const struct upload_attempt *attempt)
{
    LOCK_SCOPE(&spool->lock);
    spool->stats.results[attempt->result]++;
    spool->stats.requests += attempt->requests;
    spool->stats.sent_bytes += attempt->sent_bytes;
    if (attempt->result == UPLOAD_DELIVERED && attempt->accepted)
        spool->stats.last_delivery = clock_realtime();
}

// Gives the time at which there is more to do, which may be 0.
static uint64_t take_turn(struct spool *spool, bool hurried)
{
    // Moving comes first, since after a restart nothing would lead to the former store.
    struct store *former = catch_up(spool);
    if (former && move_backlog(spool, former))
        return 0;
    if (!spool->courier.uploader)
        return UINT64_MAX;
    struct upload_attempt done = {.result = UPLOAD_RESULT_COUNT};
    uint64_t next = courier_take_turn(&spool->courier, hurried, &done);
    if (done.result != UPLOAD_RESULT_COUNT)
        count(spool, &done);
    return next;
}

// False once the spool is to stop.
static bool wait_for_turn(struct spool *spool, uint64_t until, uint64_t cpu_time)
{
    LOCK_SCOPE(&spool->lock);
    spool->stats.cpu_time = cpu_time;
    while (!spool->is_stopping && clock_monotonic() < MIN(until, spool->wake_at))
        condition_wait_until(&spool->changed, &spool->lock,
                             MIN(MIN(until, spool->wake_at), clock_monotonic() + DAY));
    spool->wake_at = UINT64_MAX;
    return !spool->is_stopping;
}

static void *run(void *argument)
{
    struct spool *spool = argument;
    uint64_t until = UINT64_MAX, cpu_time = 0;
    while (wait_for_turn(spool, until, cpu_time)) {
        until = take_turn(spool, false);
        uint64_t spent = clock_thread_lap(&cpu_time);
        until = until ?: clock_monotonic() + spent * BACKLOG_PAUSE_FACTOR;
    }
    // The deadline was set along with `is_stopping`, and does not change again.
    while (clock_monotonic() < spool->deadline && take_turn(spool, true) == 0)
        continue;
    return NULL;
}

struct spool *spool_new(struct error *error)
{
    CLEANUP(spool_freep) struct spool *spool = NEW(struct spool);
    spool->chance = random_u64();
    pthread_mutex_init(&spool->lock, NULL);
    pthread_cond_init(&spool->changed, NULL);
    spool->wake_at = UINT64_MAX;
    if (thread_start(&spool->thread, "upload", run, spool, error) < 0)
        return NULL;
    spool->is_running = true;
    return TAKE_PTR(spool);
}

static void wake(struct spool *spool, bool at_once)
{
    uint64_t phase = at_once ? 0 : spool->chance % (MIN(spool->interval / 2, MAX_SPREAD) + 1);
    spool->wake_at = MIN(spool->wake_at, clock_monotonic() + phase);
    pthread_cond_signal(&spool->changed);
}

void spool_configure(struct spool *spool, struct uploader *uploader, struct store *store,
                     uint64_t interval)
{
    LOCK_SCOPE(&spool->lock);
    uploader_free(spool->next_uploader);
    spool->next_uploader = uploader;
    if (spool->uploader && !keeps_backend(spool))
        uploader_set_deadline(spool->uploader, 0);
    store_ref(store);
    for (size_t i = 0; i < spool->stores.count; i++) {
        if (spool->stores.items[i] == store) {
            store_free(store);
            vec_splice(&spool->stores, i, 1, NULL, 0);
            break;
        }
    }
    vec_push(&spool->stores, store);
    spool->interval = interval;
    spool->is_reconfigured = true;
    wake(spool, spool->stores.count > 1);
}

struct store *spool_find_store(struct spool *spool, const char *directory)
{
    LOCK_SCOPE(&spool->lock);
    VEC_FOREACH (store, &spool->stores) {
        if (store_is_at(*store, directory))
            return store_ref(*store);
    }
    return NULL;
}

void spool_wake(struct spool *spool)
{
    LOCK_SCOPE(&spool->lock);
    if (spool->uploader || spool->is_reconfigured || spool->stores.count > 1)
        wake(spool, false);
}

struct spool_stats spool_stats(struct spool *spool)
{
    LOCK_SCOPE(&spool->lock);
    return spool->stats;
}

static void ask_to_stop(struct spool *spool, uint64_t deadline)
{
    LOCK_SCOPE(&spool->lock);
    if (spool->uploader && (!spool->is_reconfigured || keeps_backend(spool)))
        uploader_set_deadline(spool->uploader, deadline);
    if (spool->next_uploader)
        uploader_set_deadline(spool->next_uploader, deadline);
    spool->is_stopping = true;
    spool->deadline = deadline;
    pthread_cond_signal(&spool->changed);
}

void spool_stop(struct spool *spool, uint64_t deadline)
{
    if (!spool->is_running)
        return;
    ask_to_stop(spool, deadline);
    pthread_join(spool->thread, NULL);
    spool->is_running = false;
    for (size_t i = 0; i + 1 < spool->stores.count; i++) {
        const char *directory = store_directory(spool->stores.items[i]);
        if (store_stats(spool->stores.items[i]).waiting_files)
            log_message("profiles still wait for upload in %s (profd upload %s/v1/waiting/* sends "
                        "them)",
                        directory, directory);
    }
}

void spool_free(struct spool *spool)
{
    if (!spool)
        return;
    spool_stop(spool, 0);
    courier_free(&spool->courier);
    uploader_free(spool->uploader);
    uploader_free(spool->next_uploader);
    VEC_FOREACH (store, &spool->stores)
        store_free(*store);
    vec_free(&spool->stores);
    free(spool);
}
