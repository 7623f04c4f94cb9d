#include "worker/client/unwind_pool.h"

#include "base/clock.h"
#include "base/thread.h"
#include "worker/client/debug_relay.h"
#include "worker/protocol/unwind_protocol.h"

// Indexing the CFI of the largest static programs takes under a second.
#define ANSWER_TIMEOUT (3 * SECOND)
// Starting a worker costs as much as dozens of answers, so a shorter wait is put up with.
#define PATIENCE (100 * MILLISECOND)
#define SPARE_WORKER_LIFETIME (5 * SECOND)
#define NEVER UINT64_MAX

struct seat {
    struct unwind_pool *pool;
    struct worker *worker;
    struct debug_supply *supply;
    pthread_t thread;
    pthread_cond_t bell;
    bool has_thread;
    bool is_busy;
    bool is_timing; // a turn's wait, so it need not be woken for another
    uint64_t since; // busy or idle
};

struct unwind_pool {
    struct inbox *inbox;
    _Atomic uint64_t cpu_time;
    pthread_mutex_t mutex; // for all that follows
    struct fair_queue queue;
    struct seat seats[FAIR_QUEUE_WORKERS];
    bool is_closing;
};

static struct unwind_job *job_of(struct turn *turn)
{
    return (struct unwind_job *)((char *)turn - offsetof(struct unwind_job, turn));
}

static void fail(struct unwind_pool *pool, struct turn *turn, int result)
{
    job_of(turn)->result = result;
    inbox_post(pool->inbox, &job_of(turn)->letter);
}

// Of one file, or all for 0.
static void fail_waiting(struct unwind_pool *pool, uint64_t file, int result)
{
    for (struct turn *turn; (turn = fair_queue_withdraw(&pool->queue, file));)
        fail(pool, turn, result);
}

static void ask_worker(struct seat *seat, struct unwind_job *job)
{
    struct debug_errand errand = {
        .supply = seat->supply,
        .fd = job->file->fd,
        .path = job->path,
        .pid = job->pid,
        .root = job->file->root,
        .owner = job->file->owner,
        .has_hung = job->search_has_hung,
    };
    job->result = debug_relay_call(seat->worker, job->request.data, job->request.size, &errand,
                                   &job->reply, MAX_UNWIND_REPLY_SIZE, ANSWER_TIMEOUT);
    job->search_has_hung = errand.has_hung;
    job->cpu_time = worker_take_cpu_time(seat->worker);
    seat->pool->cpu_time += job->cpu_time;
}

static void *serve_seat(void *argument);

// The first free seat takes the next turn, or times its wait.
static void ring_free_seat(struct unwind_pool *pool)
{
    struct seat *seat = pool->seats;
    while (seat < pool->seats + FAIR_QUEUE_WORKERS && seat->is_busy)
        seat++;
    if (seat == pool->seats + FAIR_QUEUE_WORKERS || seat->is_timing ||
        !fair_queue_next(&pool->queue, clock_monotonic(), &(uint64_t){0}))
        return;
    if (seat->has_thread)
        pthread_cond_signal(&seat->bell);
    else
        seat->has_thread = thread_start(&seat->thread, "profd-rules", serve_seat, seat, NULL) == 0;
    if (!pool->seats[0].has_thread)
        fail_waiting(pool, 0, -ECHILD);
}

// The first seat starts at once. Another starts when all before it are stuck, or when they are busy
// and a turn has waited too long.
static uint64_t start_time(const struct seat *seat, uint64_t oldest)
{
    const struct seat *first = seat->pool->seats;
    uint64_t all_busy_since = 0;
    for (const struct seat *other = first; other < seat; other++) {
        if (!other->is_busy)
            return NEVER;
        all_busy_since = MAX(all_busy_since, other->since);
    }
    return seat == first ? 0 : MIN(oldest, all_busy_since) + PATIENCE;
}

static void take_turn(struct seat *seat, struct turn *turn, uint64_t now)
{
    struct unwind_pool *pool = seat->pool;
    struct unwind_job *job = job_of(turn);
    fair_queue_start(&pool->queue, turn, now);
    seat->is_busy = true;
    seat->since = now;
    ring_free_seat(pool);
    pthread_mutex_unlock(&pool->mutex);
    ask_worker(seat, job);
    pthread_mutex_lock(&pool->mutex);
    seat->is_busy = false;
    seat->since = clock_monotonic();
    fair_queue_finish(&pool->queue, turn, seat->since);
    // An earlier seat may have found nothing that it could start while this turn ran.
    if (seat != pool->seats)
        ring_free_seat(pool);
    uint64_t file = turn->file;
    if (job->result < 0) {
        inbox_post(pool->inbox, &job->letter);
        fail_waiting(pool, file, -ECANCELED);
        return;
    }
    // Whoever the letter wakes may run at once, and submit more.
    pthread_mutex_unlock(&pool->mutex);
    inbox_post(pool->inbox, &job->letter);
    pthread_mutex_lock(&pool->mutex);
}

static void *serve_seat(void *argument)
{
    struct seat *seat = argument;
    struct unwind_pool *pool = seat->pool;
    LOCK_SCOPE(&pool->mutex);
    while (!pool->is_closing) {
        uint64_t oldest, now = clock_monotonic();
        struct turn *turn = fair_queue_next(&pool->queue, now, &oldest);
        uint64_t start = turn ? start_time(seat, oldest) : NEVER;
        bool is_spare = seat != pool->seats && worker_pid(seat->worker);
        uint64_t retirement = is_spare ? seat->since + SPARE_WORKER_LIFETIME : NEVER;
        seat->is_timing = start > now && start != NEVER;
        if (start <= now) {
            take_turn(seat, turn, now);
        } else if (retirement <= now) {
            pthread_mutex_unlock(&pool->mutex);
            worker_stop(seat->worker);
            pthread_mutex_lock(&pool->mutex);
        } else if (MIN(start, retirement) == NEVER) {
            pthread_cond_wait(&seat->bell, &pool->mutex);
        } else {
            condition_wait_until(&seat->bell, &pool->mutex, MIN(start, retirement));
        }
    }
    return NULL;
}

struct unwind_pool *unwind_pool_new(const string_list *debug_dirs, struct inbox *inbox,
                                    struct error *error)
{
    struct unwind_pool *pool = NEW(struct unwind_pool);
    pool->inbox = inbox;
    pthread_mutex_init(&pool->mutex, NULL);
    struct debug_supply_options options = {.directories = debug_dirs, .is_quiet = true};
    for (struct seat *seat = pool->seats; seat < pool->seats + FAIR_QUEUE_WORKERS; seat++) {
        seat->pool = pool;
        seat->worker = worker_new("unwind");
        seat->supply = debug_supply_new(&options);
        pthread_cond_init(&seat->bell, NULL);
    }
    if (worker_start(pool->seats[0].worker, error) < 0) {
        unwind_pool_free(pool);
        return NULL;
    }
    return pool;
}

void unwind_pool_free(struct unwind_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->mutex);
    pool->is_closing = true;
    fail_waiting(pool, 0, -ECANCELED);
    for (struct seat *seat = pool->seats; seat < pool->seats + FAIR_QUEUE_WORKERS; seat++) {
        debug_supply_set_deadline(seat->supply, 0);
        pthread_cond_signal(&seat->bell);
    }
    pthread_mutex_unlock(&pool->mutex);
    for (struct seat *seat = pool->seats; seat < pool->seats + FAIR_QUEUE_WORKERS; seat++) {
        if (seat->has_thread)
            pthread_join(seat->thread, NULL);
        worker_free(seat->worker);
        debug_supply_free(seat->supply);
        pthread_cond_destroy(&seat->bell);
    }
    fair_queue_free(&pool->queue);
    pthread_mutex_destroy(&pool->mutex);
    free(pool);
}

void unwind_pool_submit(struct unwind_pool *pool, struct unwind_job *job)
{
    LOCK_SCOPE(&pool->mutex);
    fair_queue_add(&pool->queue, &job->turn, clock_monotonic());
    ring_free_seat(pool);
}

void unwind_pool_cancel(struct unwind_pool *pool, uint64_t account)
{
    LOCK_SCOPE(&pool->mutex);
    for (struct turn *turn; (turn = fair_queue_withdraw_account(&pool->queue, account));)
        fail(pool, turn, -ECANCELED);
}

void unwind_pool_pids(const struct unwind_pool *pool, pid_t pids[FAIR_QUEUE_WORKERS])
{
    for (size_t i = 0; i < FAIR_QUEUE_WORKERS; i++)
        pids[i] = worker_pid(pool->seats[i].worker);
}

uint64_t unwind_pool_cpu_time(const struct unwind_pool *pool)
{
    return pool->cpu_time;
}
