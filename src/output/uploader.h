// Sends profiles to one backend, in as many requests as its limits call for. It belongs to one
// thread, which waits for the network.
#pragma once

#include "base/buffer.h"
#include "output/upload_result.h"
#include "output/upload_settings.h"

struct uploader;

// How far one profile has come. Zero it before the first attempt and keep it for the next, which
// then sends only what is left.
struct upload_progress {
    size_t batches_done;
    bool is_partly_refused;
};

struct upload_attempt {
    enum upload_result result;
    bool has_advanced;    // some request had its final answer; never so for an empty profile
    uint64_t retry_after; // what the server asked for, or 0
    uint64_t requests, sent_bytes;
    struct error error; // unless it was delivered; it holds no secret
};

// Checks and copies the settings. Nothing is sent yet.
struct uploader *uploader_new(const struct upload_settings *settings, struct error *error);
void uploader_free(struct uploader *uploader);
DEFINE_CLEANUP(struct uploader *, uploader_free)
// Without its secrets.
const char *uploader_url(const struct uploader *uploader);

// Makes one attempt to deliver a gzipped pprof file.
struct upload_attempt uploader_send(struct uploader *uploader, const struct buffer *pprof,
                                    struct upload_progress *progress);
// For a person who waits: retries for a few seconds while the backend is in trouble. 1 if the
// profile was delivered, 0 if it is empty and needed no request, or an error.
int uploader_deliver(struct uploader *uploader, const struct buffer *pprof, struct error *error);
// Any thread may call this. Attempts fail from this monotonic time on, the one under way too.
void uploader_set_deadline(struct uploader *uploader, uint64_t deadline);
