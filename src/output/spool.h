// A thread that delivers the store's backlog to the backend, each profile at least once. No call
// here waits for the network.
#pragma once

#include "output/uploader.h"

struct store;
struct spool;

struct spool_stats {
    uint64_t results[UPLOAD_RESULT_COUNT];
    uint64_t requests, sent_bytes;
    uint64_t cpu_time;
    uint64_t last_delivery; // wall-clock time; 0 before the first
};

// Starts the thread, which has nothing to do until it is configured.
struct spool *spool_new(struct error *error);
// Takes the uploader over; NULL sends nothing. A request under way goes on, unless the backend has
// changed. What waits in the store before this one moves here. A fresh profile goes out within
// `interval`, at a moment that differs from host to host.
void spool_configure(struct spool *spool, struct uploader *uploader, struct store *store,
                     uint64_t interval);
// A new reference to an earlier store in this directory that the spool has not let go of, or NULL.
struct store *spool_find_store(struct spool *spool, const char *directory);
// Tells that the store has a fresh profile.
void spool_wake(struct spool *spool);
// Any thread may call this.
struct spool_stats spool_stats(struct spool *spool);
// Goes on delivering, fresh profiles first, until the backlog is empty, an attempt fails or the
// monotonic deadline passes. Then it stops the thread, even in the middle of a request.
void spool_stop(struct spool *spool, uint64_t deadline);
// Stops at once if the spool is still running.
void spool_free(struct spool *spool);
DEFINE_CLEANUP(struct spool *, spool_free)
