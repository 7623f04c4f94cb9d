// Sends profiles to one backend, in as many requests as its limits call for. It belongs to one
// thread, which waits for the network.
#pragma once

#include "base/buffer.h"
#include "output/upload_result.h"
#include "output/upload_settings.h"

struct uploader;

struct upload_job {
    struct buffer pprof; // a gzipped file; if the backend takes only a part, it becomes the rest
    // Unless NULL, this gets the rest after each request that is taken, to outlast a crash.
    void (*keep_rest)(const struct buffer *rest, void *context);
    void *context;
    bool was_tried;
};

static inline void upload_job_free(struct upload_job *job)
{
    buffer_free(&job->pprof);
}

struct upload_attempt {
    enum upload_result result;
    uint64_t accepted;      // requests that the backend took; 0 for an empty profile
    bool is_final;          // a refusal that must not or cannot be overcome by trying again
    bool discourages_retry; // the protocol says not to try again after such an answer
    uint64_t retry_after;   // what the server asked for, or 0
    uint64_t requests, sent_bytes;
    struct error error; // unless it was delivered; it holds no secret
};

// Checks and copies the settings. Nothing is sent yet.
struct uploader *uploader_new(const struct upload_settings *settings, struct error *error);
void uploader_free(struct uploader *uploader);
DEFINE_CLEANUP(struct uploader *, uploader_free)
// Without its secrets.
const char *uploader_url(const struct uploader *uploader);
// Whether both send to one URL in one protocol.
bool uploader_has_same_backend(const struct uploader *a, const struct uploader *b);

// Makes one attempt. Only on the last try does it go on past a part that is refused.
struct upload_attempt uploader_send(struct uploader *uploader, struct upload_job *job,
                                    bool is_last_try);
// For a person who waits: retries for a few seconds while the backend is in trouble. 1 if the
// profile was delivered, 0 if it is empty and needed no request, -EBADMSG if the backend objects to
// it, or another error.
int uploader_deliver(struct uploader *uploader, struct upload_job *job, struct error *error);
// Any thread may call this. Attempts fail from this monotonic time on, the one under way too.
void uploader_set_deadline(struct uploader *uploader, uint64_t deadline);
