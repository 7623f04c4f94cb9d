#include "output/uploader.h"

#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "base/units.h"
#include "output/upload/instances.h"
#include "output/upload/retry.h"
#include "output/upload/series.h"
#include "output/upload/snapshot.h"
#include "output/upload/verdict.h"
#include "profile/display.h"
#include "profile/pprof.h"
#include "profile/private_labels.h"

// How much a person is kept waiting.
#define DELIVER_MAX_FAILURES 3
#define DELIVER_MAX_DELAY (30 * SECOND)
// No backend has so low a limit, so one that calls this too large says it of everything.
#define MIN_PIECE_BYTES KIB
// After so many, the backend is taken to refuse the other pieces too.
#define MAX_REFUSALS_IN_A_ROW 8
// A profile this long may have begun too long ago for Pyroscope on the day that it ended.
#define LONG_PROFILE (10 * MINUTE)

static const struct protocol *const PROTOCOLS[] = {
    [UPLOAD_PYROSCOPE] = &PYROSCOPE_PROTOCOL,
    [UPLOAD_PARCA] = &PARCA_PROTOCOL,
    [UPLOAD_OTLP] = &OTLP_PROTOCOL,
    [UPLOAD_HTTP] = &PLAIN_PROTOCOL,
};

struct uploader {
    struct upload_settings settings;
    const struct protocol *protocol;
    struct http *http;
    char *shown_url;
    struct quota instances;
};

struct uploader *uploader_new(const struct upload_settings *settings, struct error *error)
{
    if (upload_settings_check(settings, error) < 0)
        return NULL;
    CLEANUP(uploader_freep) struct uploader *uploader = NEW(struct uploader);
    upload_settings_copy(&uploader->settings, settings);
    uploader->protocol = PROTOCOLS[settings->protocol];
    uploader->instances.free_keys = FREE_INSTANCES;
    uploader->shown_url = upload_hide_secrets("upload", settings->url);
    uploader->http = http_new(&uploader->settings, uploader->protocol->route,
                              uploader->protocol->headers, error);
    return uploader->http ? TAKE_PTR(uploader) : NULL;
}

void uploader_free(struct uploader *uploader)
{
    if (!uploader)
        return;
    if (uploader->http)
        http_free(uploader->http);
    upload_settings_free(&uploader->settings);
    quota_free(&uploader->instances);
    free(uploader->shown_url);
    free(uploader);
}

const char *uploader_url(const struct uploader *uploader)
{
    return uploader->shown_url;
}

void uploader_set_deadline(struct uploader *uploader, uint64_t deadline)
{
    http_set_deadline(uploader->http, deadline);
}

bool uploader_has_same_backend(const struct uploader *a, const struct uploader *b)
{
    return a->protocol == b->protocol && text_equal(a->shown_url, b->shown_url);
}

static struct verdict post(struct uploader *uploader, const struct buffer *body,
                           struct upload_attempt *attempt, struct error *error)
{
    CLEANUP(http_response_free) struct http_response response = {0};
    int result = http_post(uploader->http, body->data, body->size, &response, error);
    attempt->requests++;
    if (result < 0)
        return (struct verdict){.result = result == -EACCES ? UPLOAD_DENIED : UPLOAD_FAILED};
    attempt->sent_bytes += body->size;
    struct verdict verdict = verdict_of(uploader->protocol, uploader->http, &response, error);
    if (verdict.result == UPLOAD_DELIVERED)
        attempt->accepted++;
    else
        attempt->retry_after = response.retry_after;
    return verdict;
}

static void note_trouble(struct upload_attempt *attempt, struct verdict verdict,
                         const struct error *error)
{
    // What is left cannot be tried again without the part that must not be.
    if (attempt->is_final)
        return;
    attempt->result = verdict.result;
    attempt->is_final = verdict.is_final;
    attempt->discourages_retry = verdict.discourages_retry;
    attempt->error = *error;
}

static void prepare(struct uploader *uploader, struct profile *profile, bool is_repeat)
{
    struct series_rules rules = {
        .extra_labels = &uploader->settings.labels,
        .link_ids = uploader->protocol->link_ids,
        .plain_keys = uploader->protocol->plain_keys,
        .max_depth = uploader->protocol->max_depth,
        .instances = &uploader->instances,
        .is_repeat = is_repeat,
    };
    snapshot_settle_time(profile);
    series_shape(profile, &rules);
    if (uploader->protocol->names_addresses)
        profile_drop_stand_ins(profile);
    else
        profile_name_addresses(profile);
    series_settle_period(profile);
}

static struct verdict post_piece(struct uploader *uploader, const struct split *split,
                                 struct piece piece, struct upload_attempt *attempt,
                                 struct error *error)
{
    AUTO_BUFFER body = {0};
    struct profile *copy = split_copy(split, piece);
    if (uploader->protocol->encode)
        uploader->protocol->encode(copy, &body);
    else
        pprof_encode(copy, true, &body);
    profile_free(copy);
    return post(uploader, &body, attempt, error);
}

// Pyroscope judges a profile by its start, and shows all of it at that one moment.
static bool move_to_its_end(struct profile *profile)
{
    int64_t now = (int64_t)clock_realtime();
    if (profile->duration_nanos < (int64_t)LONG_PROFILE || profile->time_nanos <= 0 ||
        profile->duration_nanos > now - profile->time_nanos)
        return false;
    profile->time_nanos += profile->duration_nanos;
    // Levels are dated by the end already, which must stay where it is.
    if (snapshot_is_in(profile))
        profile->duration_nanos = 0;
    return true;
}

static void shrink_to_rest(struct upload_job *job, const struct split *split)
{
    CLEANUP(profile_freep) struct profile *rest = split_rest(split);
    buffer_truncate(&job->pprof, 0);
    pprof_encode(rest, true, &job->pprof);
    if (job->keep_rest)
        job->keep_rest(&job->pprof, job->context);
}

static struct split_limits limits_for(const struct protocol *protocol,
                                      const struct profile *profile, struct split *split)
{
    // The whole file has already proved too large for a protocol that sends it as it is.
    if (!protocol->encode)
        return (struct split_limits){.max_samples = SIZE_MAX, .max_bytes = split_bytes(split) / 2};
    size_t copies = protocol->has_profile_per_type ? profile->sample_types.count : 1;
    return (struct split_limits){
        .max_samples = PROTOCOL_MAX_SAMPLES,
        .max_bytes = MIN(PROTOCOL_MAX_BYTES, PROTOCOL_MAX_BURST / MAX(copies, 1)),
        .keeps_series_whole = !protocol->adds_up_levels && snapshot_is_in(profile),
    };
}

static void post_pieces(struct uploader *uploader, struct upload_job *job, struct profile *profile,
                        bool is_last_try, struct upload_attempt *attempt)
{
    CLEANUP(split_freep) struct split *split = split_new(profile);
    struct split_limits first_limits = limits_for(uploader->protocol, profile, split);
    struct split_limits limits = first_limits;
    size_t count = profile_sample_count(profile);
    bool has_moved = false;
    for (size_t next = 0, refusals = 0; next < count && refusals < MAX_REFUSALS_IN_A_ROW;) {
        struct error error;
        struct piece piece = split_cut(split, next, limits);
        struct verdict verdict = post_piece(uploader, split, piece, attempt, &error);
        if (verdict.is_too_large && piece.end - piece.first > 1 && piece.bytes > MIN_PIECE_BYTES) {
            limits.max_bytes = piece.bytes / 2;
            continue;
        }
        if (verdict.is_out_of_time && !has_moved && (has_moved = move_to_its_end(profile)))
            continue;
        next = piece.end;
        if (verdict.result == UPLOAD_DELIVERED) {
            split_note_sent(split, piece);
            if (job->keep_rest && (next < count || attempt->result != UPLOAD_DELIVERED))
                shrink_to_rest(job, split);
            refusals = 0;
            continue;
        }
        note_trouble(attempt, verdict, &error);
        if (verdict.result != UPLOAD_REFUSED || !(is_last_try || attempt->is_final))
            break;
        refusals++;
        // One huge sample says nothing of the others.
        limits = first_limits;
    }
    if (!job->keep_rest && attempt->accepted && attempt->result != UPLOAD_DELIVERED)
        shrink_to_rest(job, split);
}

struct upload_attempt uploader_send(struct uploader *uploader, struct upload_job *job,
                                    bool is_last_try)
{
    struct upload_attempt attempt = {.result = UPLOAD_DELIVERED};
    struct error error;
    CLEANUP(profile_freep)
    struct profile *profile = pprof_decode(job->pprof.data, job->pprof.size, &error);
    if (!profile) {
        note_trouble(&attempt, (struct verdict){.result = UPLOAD_REFUSED, .is_final = true},
                     &error);
        return attempt;
    }
    // No backend reads the times, which are in a field of profd's own.
    bool had_moments = profile->has_moments;
    profile_drop_moments(profile);
    if (uploader->protocol->encode) {
        prepare(uploader, profile, job->was_tried);
        job->was_tried = true;
    } else {
        if (private_labels_drop(&profile, &uploader->settings.labels) || had_moments) {
            buffer_truncate(&job->pprof, 0);
            pprof_encode(profile, true, &job->pprof);
        }
        struct verdict verdict = post(uploader, &job->pprof, &attempt, &error);
        if (verdict.result == UPLOAD_DELIVERED)
            return attempt;
        if (!verdict.is_too_large || profile_sample_count(profile) < 2) {
            note_trouble(&attempt, verdict, &error);
            return attempt;
        }
    }
    post_pieces(uploader, job, profile, is_last_try, &attempt);
    return attempt;
}

int uploader_deliver(struct uploader *uploader, struct upload_job *job, struct error *error)
{
    for (unsigned failures = 0;;) {
        struct upload_attempt attempt = uploader_send(uploader, job, true);
        if (attempt.result == UPLOAD_DELIVERED)
            return attempt.accepted > 0;
        failures = attempt.accepted ? 1 : failures + 1;
        uint64_t delay =
            retry_delay(failures, DELIVER_MAX_DELAY, attempt.retry_after, random_u64());
        bool is_its_fault = attempt.result == UPLOAD_REFUSED || attempt.discourages_retry;
        if (is_its_fault || attempt.result == UPLOAD_DENIED || failures == DELIVER_MAX_FAILURES ||
            delay > DELIVER_MAX_DELAY)
            return error_set(error, is_its_fault ? EBADMSG : attempt.error.code,
                             "cannot upload to %s: %s", uploader->shown_url, attempt.error.text);
        log_message("%s; trying again in %s", attempt.error.text,
                    format_rough_duration(delay).text);
        struct timespec pause = clock_to_timespec(delay);
        nanosleep(&pause, NULL);
    }
}
