// A thread that delivers the store's backlog to the backend, each profile at least once. No call
// here waits for the network.
#pragma once

#include "output/upload_result.h"
#include "output/upload_settings.h"

struct store;
struct spool;

struct spool_stats {
    uint64_t results[UPLOAD_RESULT_COUNT];
    uint64_t requests, sent_bytes;
    uint64_t last_delivery; // wall-clock time; 0 before the first
};

// Starts the thread. The settings are copied, and the store must outlive the spool. A fresh profile
// goes out within `interval`, at a moment that differs from host to host. To change the settings,
// free the spool and make a new one; `earlier`, unless NULL, carries the counts over.
struct spool *spool_new(const struct upload_settings *settings, struct store *store,
                        uint64_t interval, const struct spool_stats *earlier, struct error *error);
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
