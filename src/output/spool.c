#include "output/spool.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "base/thread.h"
#include "output/store.h"
#include "output/upload/schedule.h"
#include "profile/pprof.h"

// Hosts that end their intervals together spread their uploads over half of one, or this.
#define MAX_SPREAD (30 * SECOND)
// Holds the work on a backlog to a tenth of a CPU.
#define BACKLOG_PAUSE_FACTOR 9
// A trouble that lasts is logged again after this.
#define REMINDER_PERIOD (10 * MINUTE)

// Keeps an outage from filling the log.
struct complaints {
    uint64_t next_allowed[UPLOAD_RESULT_COUNT];
    bool owes_recovery;
};

struct spool {
    struct store *store;
    struct uploader *uploader;
    uint64_t phase; // how long this host lets a fresh profile wait
    pthread_t thread;
    bool is_running;

    // The thread's own.
    struct schedule schedule;
    store_entries waiting;
    struct complaints complaints;
    bool has_said_store_error;

    pthread_mutex_t lock; // of the rest
    pthread_cond_t changed;
    uint64_t wake_at; // UINT64_MAX unless a fresh profile waits for its moment
    bool is_stopping;
    uint64_t deadline;
    struct spool_stats stats;
};

static void complain(struct spool *spool, const char *path, const struct upload_attempt *attempt)
{
    struct complaints *complaints = &spool->complaints;
    const char *url = uploader_url(spool->uploader);
    if (attempt->result == UPLOAD_DELIVERED) {
        if (attempt->has_advanced && complaints->owes_recovery) {
            log_message("uploading to %s works again", url);
            complaints->owes_recovery = false;
        }
        return;
    }
    uint64_t now = clock_monotonic();
    if (now < complaints->next_allowed[attempt->result])
        return;
    complaints->next_allowed[attempt->result] = now + REMINDER_PERIOD;
    if (attempt->result == UPLOAD_REFUSED) {
        log_message("gave up uploading %s to %s: %s; it stays on disk", text_basename(path), url,
                    attempt->error.text);
    } else {
        log_message("cannot upload to %s: %s; profiles wait on disk", url, attempt->error.text);
        complaints->owes_recovery = true;
    }
}

static void count(struct spool *spool, const struct upload_attempt *attempt)
{
    LOCK_SCOPE(&spool->lock);
    spool->stats.results[attempt->result]++;
    spool->stats.requests += attempt->requests;
    spool->stats.sent_bytes += attempt->sent_bytes;
    if (attempt->result == UPLOAD_DELIVERED && attempt->has_advanced)
        spool->stats.last_delivery = clock_realtime();
}

static void settle(struct spool *spool, const struct store_entry *entry)
{
    struct error error;
    if (store_settle(spool->store, entry, &error) < 0)
        log_once(&spool->has_said_store_error, "%s; a restart will upload it again", error.text);
}

// False if the profile still waits.
static bool deliver(struct spool *spool, const struct store_entry *entry)
{
    AUTO_FREE char *path = store_entry_path(store_directory(spool->store), entry);
    AUTO_BUFFER pprof = {0};
    int result = file_read_all(AT_FDCWD, path, PPROF_MAX_SIZE, &pprof);
    if (result == -ENOENT) { // retention was quicker
        settle(spool, entry);
        return true;
    }
    struct upload_progress progress = schedule_progress(&spool->schedule, entry->first);
    struct upload_attempt attempt = {.result = result == -EFBIG ? UPLOAD_REFUSED : UPLOAD_FAILED};
    if (result < 0) {
        error_sys(&attempt.error, -result, "cannot read %s", path);
    } else if (!pprof.size) {
        attempt.result = UPLOAD_REFUSED;
        error_set(&attempt.error, EINVAL, "the file is empty");
    } else {
        attempt = uploader_send(spool->uploader, &pprof, &progress);
    }

    bool is_over = attempt.result == UPLOAD_DELIVERED || attempt.result == UPLOAD_REFUSED;
    if (is_over)
        settle(spool, entry);
    schedule_note(&spool->schedule, entry->first, &attempt, progress, clock_monotonic(),
                  random_u64());
    if (attempt.error.code != ECANCELED) {
        count(spool, &attempt);
        complain(spool, path, &attempt);
    }
    return is_over;
}

// Gives the time at which there is more to do, which is 0 right after a profile has left.
static uint64_t take_turn(struct spool *spool, bool hurried)
{
    uint64_t ask_again, now = clock_monotonic();
    store_list_waiting(spool->store, &spool->waiting);
    const struct store_entry *entry =
        schedule_next(&spool->schedule, &spool->waiting, now, hurried, &ask_again);
    if (!entry)
        return ask_again;
    return deliver(spool, entry) ? 0 : spool->schedule.not_before;
}

// False once the spool is to stop.
static bool wait_for_turn(struct spool *spool, uint64_t until)
{
    LOCK_SCOPE(&spool->lock);
    while (!spool->is_stopping && clock_monotonic() < MIN(until, spool->wake_at))
        condition_wait_until(&spool->changed, &spool->lock,
                             MIN(MIN(until, spool->wake_at), clock_monotonic() + DAY));
    spool->wake_at = UINT64_MAX;
    return !spool->is_stopping;
}

static void *run(void *argument)
{
    struct spool *spool = argument;
    uint64_t until = clock_monotonic() + spool->phase;
    while (wait_for_turn(spool, until)) {
        uint64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID);
        until = take_turn(spool, false);
        uint64_t spent = clock_read(CLOCK_THREAD_CPUTIME_ID) - before;
        until = until ?: clock_monotonic() + spent * BACKLOG_PAUSE_FACTOR;
    }
    // The deadline was set along with `is_stopping`, and does not change again.
    while (clock_monotonic() < spool->deadline && take_turn(spool, true) == 0)
        continue;
    return NULL;
}

struct spool *spool_new(const struct upload_settings *settings, struct store *store,
                        uint64_t interval, const struct spool_stats *earlier, struct error *error)
{
    CLEANUP(spool_freep) struct spool *spool = NEW(struct spool);
    spool->store = store;
    spool->phase = random_u64() % (MIN(interval / 2, MAX_SPREAD) + 1);
    spool->schedule = schedule_of(interval);
    pthread_mutex_init(&spool->lock, NULL);
    pthread_cond_init(&spool->changed, NULL);
    spool->wake_at = UINT64_MAX;
    if (earlier)
        spool->stats = *earlier;
    spool->uploader = uploader_new(settings, error);
    if (!spool->uploader || thread_start(&spool->thread, "upload", run, spool, error) < 0)
        return NULL;
    spool->is_running = true;
    return TAKE_PTR(spool);
}

void spool_wake(struct spool *spool)
{
    LOCK_SCOPE(&spool->lock);
    spool->wake_at = MIN(spool->wake_at, clock_monotonic() + spool->phase);
    pthread_cond_signal(&spool->changed);
}

struct spool_stats spool_stats(struct spool *spool)
{
    LOCK_SCOPE(&spool->lock);
    return spool->stats;
}

void spool_stop(struct spool *spool, uint64_t deadline)
{
    if (!spool->is_running)
        return;
    uploader_set_deadline(spool->uploader, deadline);
    {
        LOCK_SCOPE(&spool->lock);
        spool->is_stopping = true;
        spool->deadline = deadline;
        pthread_cond_signal(&spool->changed);
    }
    pthread_join(spool->thread, NULL);
    spool->is_running = false;
}

void spool_free(struct spool *spool)
{
    spool_stop(spool, 0);
    if (spool->uploader)
        uploader_free(spool->uploader);
    schedule_free(&spool->schedule);
    vec_free(&spool->waiting);
    free(spool);
}
