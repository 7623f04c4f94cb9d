#include "output/uploader.h"

#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "base/units.h"
#include "output/upload/retry.h"
#include "output/upload/series.h"
#include "output/upload/verdict.h"
#include "profile/display.h"
#include "profile/pprof.h"

// How much a person is kept waiting.
#define DELIVER_MAX_FAILURES 3
#define DELIVER_MAX_DELAY (30 * SECOND)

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
};

struct uploader *uploader_new(const struct upload_settings *settings, struct error *error)
{
    if (upload_settings_check(settings, error) < 0)
        return NULL;
    CLEANUP(uploader_freep) struct uploader *uploader = NEW(struct uploader);
    upload_settings_copy(&uploader->settings, settings);
    uploader->protocol = PROTOCOLS[settings->protocol];
    uploader->shown_url = upload_hide_secrets("upload", settings->url);
    uploader->http = http_new(&uploader->settings, uploader->protocol->route,
                              uploader->protocol->headers, error);
    return uploader->http ? TAKE_PTR(uploader) : NULL;
}

void uploader_free(struct uploader *uploader)
{
    if (uploader->http)
        http_free(uploader->http);
    upload_settings_free(&uploader->settings);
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

// True if the answer is final, so that the next batch may go.
static bool post(struct uploader *uploader, const struct buffer *body,
                 struct upload_progress *progress, struct upload_attempt *attempt)
{
    CLEANUP(http_response_free) struct http_response response = {0};
    int result = http_post(uploader->http, body->data, body->size, &response, &attempt->error);
    attempt->requests++;
    if (result < 0) {
        attempt->result = result == -EACCES ? UPLOAD_DENIED : UPLOAD_FAILED;
        return false;
    }
    attempt->sent_bytes += body->size;
    attempt->result = verdict_of(uploader->protocol, uploader->http, &response, &attempt->error);
    if (attempt->result != UPLOAD_DELIVERED && attempt->result != UPLOAD_REFUSED) {
        attempt->retry_after = response.retry_after;
        return false;
    }
    attempt->has_advanced = true;
    progress->batches_done++;
    progress->is_partly_refused |= attempt->result == UPLOAD_REFUSED;
    return true;
}

static void prepare(const struct uploader *uploader, struct profile *profile)
{
    struct series_rules rules = {
        .extra_labels = &uploader->settings.labels,
        .plain_keys = uploader->protocol->plain_keys,
        .max_depth = uploader->protocol->max_depth,
    };
    series_shape(profile, &rules);
    if (uploader->protocol->hides_unnamed_frames)
        profile_name_addresses(profile);
    // Backends name a kind of profile after its period type, so it must be there and stay the same.
    // Only CPU samples have a period that a reader needs.
    const char *metric = series_metric_name(profile);
    if (!text_equal(metric, SERIES_CPU_METRIC)) {
        profile->period_type.type = profile_add_string(profile, metric);
        profile->period_type.unit = profile_add_string(profile, "count");
        profile->period = 1;
    }
}

static void post_batches(struct uploader *uploader, const struct buffer *pprof,
                         struct upload_progress *progress, struct upload_attempt *attempt)
{
    CLEANUP(profile_freep)
    struct profile *profile = pprof_decode(pprof->data, pprof->size, &attempt->error);
    if (!profile) {
        attempt->result = UPLOAD_REFUSED;
        return;
    }
    prepare(uploader, profile);
    struct split_limits limits = {PROTOCOL_MAX_SAMPLES, PROTOCOL_MAX_BYTES};
    CLEANUP(split_free) struct split split = split_plan(profile, limits);
    while (progress->batches_done < split.batch_count) {
        AUTO_BUFFER body = {0};
        struct profile *batch = split_batch(&split, progress->batches_done);
        uploader->protocol->encode(batch, &body);
        profile_free(batch);
        if (!post(uploader, &body, progress, attempt))
            return;
    }
}

struct upload_attempt uploader_send(struct uploader *uploader, const struct buffer *pprof,
                                    struct upload_progress *progress)
{
    struct upload_attempt attempt = {.result = UPLOAD_DELIVERED};
    if (uploader->protocol->encode)
        post_batches(uploader, pprof, progress, &attempt);
    else
        post(uploader, pprof, progress, &attempt);
    if (attempt.result == UPLOAD_DELIVERED && progress->is_partly_refused) {
        attempt.result = UPLOAD_REFUSED;
        if (!attempt.error.code)
            error_set(&attempt.error, EPROTO, "the server refused a part of the profile");
    }
    return attempt;
}

int uploader_deliver(struct uploader *uploader, const struct buffer *pprof, struct error *error)
{
    struct upload_progress progress = {0};
    for (unsigned failures = 0;;) {
        struct upload_attempt attempt = uploader_send(uploader, pprof, &progress);
        if (attempt.result == UPLOAD_DELIVERED)
            return progress.batches_done > 0;
        failures = attempt.has_advanced ? 1 : failures + 1;
        uint64_t delay =
            retry_delay(failures, DELIVER_MAX_DELAY, attempt.retry_after, random_u64());
        if (attempt.result != UPLOAD_FAILED || failures == DELIVER_MAX_FAILURES ||
            delay > DELIVER_MAX_DELAY)
            return error_set(error, attempt.error.code, "cannot upload to %s: %s",
                             uploader->shown_url, attempt.error.text);
        log_message("%s; trying again in %s", attempt.error.text,
                    format_rough_duration(delay).text);
        struct timespec pause = clock_to_timespec(delay);
        nanosleep(&pause, NULL);
    }
}
