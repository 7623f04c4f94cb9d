// What daemon.c shares with configure.c, storing.c, last_words.c and status.c.
#pragma once

#include "base/pacing.h"
#include "base/thread.h"
#include "daemon/cut_log.h"
#include "daemon/daemon.h"
#include "daemon/endpoint.h"
#include "daemon/status.h"

struct daemon {
    char **argv;
    struct feed *feed;
    struct spool *spool; // from before the endpoint starts

    int wakeup;          // an eventfd
    int reload_listener; // or -1
    _Atomic bool wants_reload, has_stored_all;
    _Atomic bool is_querying;       // the store, for the page
    _Atomic uint64_t stop_deadline; // 0 until it is asked to stop

    // For the loop's thread alone.
    struct endpoint *endpoint;
    uint64_t next_interval, next_compaction;
    uint64_t watchdog_period, next_watchdog;
    struct error write_error;
    struct cut_log cut_log;
    struct debt last_words;
    int64_t largest_victim; // bytes, since that debt was last paid
    bool is_heap_empty;     // as the last interval showed
    bool said_backlog_expired, said_folding, said_max_size, said_min_free, said_short_disk;
    int64_t clock_offset; // of real time from the time since boot; 0 before the first look

    // The loop's thread changes these under the mutex, and others read them under it.
    pthread_mutex_t mutex;
    struct daemon_settings *settings;
    struct store *store;
    struct token token;
    struct daemon_status status;
    uint64_t most_worker_time; // any thread may change it
};

// Takes the settings over. Either all of them come into force, or none.
int daemon_configure(struct daemon *daemon, struct daemon_settings *settings, struct error *error);
// Stores the profiles that are not NULL, and frees them.
void daemon_keep_profiles(struct daemon *daemon, struct profile *profiles[KIND_COUNT]);
// Stores and logs what each process held that the OOM killer has ended since the last call.
void daemon_keep_last_words(struct daemon *daemon);
void daemon_prune(struct daemon *daemon);
// Makes one merge, if any is due, and sets the time of the next.
void daemon_compact(struct daemon *daemon);
bool daemon_is_sampling(struct daemon *daemon);
