#include "output/upload/courier.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"

// A trouble that lasts is logged again after this.
#define REMINDER_PERIOD (10 * MINUTE)

void courier_free(struct courier *courier)
{
    schedule_free(&courier->schedule);
    vec_free(&courier->waiting);
}

static void complain(struct courier *courier, const struct store_entry *entry,
                     const struct upload_attempt *attempt)
{
    const char *url = uploader_url(courier->uploader), *directory = store_directory(courier->store);
    if (attempt->result == UPLOAD_DELIVERED) {
        if (attempt->accepted && courier->owes_recovery) {
            log_message("uploading to %s works again", url);
            courier->owes_recovery = false;
        }
        return;
    }
    uint64_t now = clock_monotonic();
    if (now < courier->next_complaint[attempt->result])
        return;
    courier->next_complaint[attempt->result] = now + REMINDER_PERIOD;
    if (attempt->result == UPLOAD_REFUSED) {
        AUTO_FREE char *path = store_entry_path(directory, entry);
        log_message("gave up uploading %s to %s: %s; profd upload --dir %s --refused tries again",
                    text_basename(path), url, attempt->error.text, directory);
    } else {
        log_message("cannot upload to %s: %s; profiles wait on disk", url, attempt->error.text);
        courier->owes_recovery = true;
    }
}

static void settle(struct courier *courier, const struct store_entry *entry,
                   const struct buffer *refused)
{
    struct error error;
    if (store_settle(courier->store, entry, refused, &error) < 0)
        log_once(&courier->has_said_store_error,
                 "%s; until that is mended, a restart will upload it again", error.text);
}

struct origin {
    struct store *store;
    const struct store_entry *entry;
};

static void keep_rest(const struct buffer *rest, void *context)
{
    const struct origin *origin = context;
    store_keep_unsent(origin->store, origin->entry, rest);
}

static uint64_t deliver(struct courier *courier, const struct store_entry *entry,
                        struct upload_attempt *done)
{
    struct origin origin = {.store = courier->store, .entry = entry};
    CLEANUP(upload_job_free) struct upload_job job = {.keep_rest = keep_rest, .context = &origin};
    job.was_tried = schedule_was_tried(&courier->schedule, entry->first);
    int result = store_load_unsent(courier->store, entry, &job.pprof);
    if (result == -ENOENT) { // retention was quicker
        settle(courier, entry, NULL);
        return 0;
    }
    struct upload_attempt attempt = {.result = UPLOAD_FAILED, .is_final = result == -EFBIG};
    if (result < 0) {
        AUTO_FREE char *path = store_entry_path(store_directory(courier->store), entry);
        error_sys(&attempt.error, -result, "cannot read %s", path);
    } else {
        attempt = uploader_send(courier->uploader, &job,
                                schedule_is_last_try(&courier->schedule, entry->first));
    }

    bool was_refused = attempt.result == UPLOAD_REFUSED;
    bool is_over =
        schedule_note(&courier->schedule, entry->first, &attempt, clock_monotonic(), random_u64());
    if (attempt.result != UPLOAD_DELIVERED && (is_over || was_refused))
        attempt.result = is_over ? UPLOAD_REFUSED : UPLOAD_FAILED;
    if (is_over)
        settle(courier, entry, attempt.result == UPLOAD_REFUSED && result == 0 ? &job.pprof : NULL);
    if (attempt.error.code != ECANCELED) {
        *done = attempt;
        complain(courier, entry, &attempt);
    }
    return is_over || was_refused ? 0 : courier->schedule.not_before;
}

uint64_t courier_take_turn(struct courier *courier, bool hurried, struct upload_attempt *done)
{
    uint64_t ask_again;
    store_list_waiting(courier->store, &courier->waiting);
    const struct store_entry *entry = schedule_next(&courier->schedule, &courier->waiting,
                                                    clock_monotonic(), hurried, &ask_again);
    return entry ? deliver(courier, entry, done) : ask_again;
}
