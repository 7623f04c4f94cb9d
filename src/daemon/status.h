// What the endpoint may know of the running daemon. Any thread may call these.
#pragma once

#include "daemon/feed.h"
#include "daemon/token.h"
#include "output/spool.h"
#include "output/store.h"

struct daemon;

struct daemon_status {
    uint64_t start_time; // real time
    uint64_t reloads, failed_reloads;
    uint64_t oom_profiles;
    uint64_t storing_time, merging_time; // CPU time
    bool last_reload_failed;
    bool last_write_failed;
    bool is_sampling;
    bool is_uploading;
    struct store_stats store;
    struct spool_stats spool;
};

struct daemon_status daemon_status(struct daemon *daemon);
// The highest of the workers' CPU times that this was given. One that is ending is missed for an
// instant, and a counter that falls is taken for a restart.
uint64_t daemon_most_worker_time(struct daemon *daemon, uint64_t seen);
// It lasts as long as the daemon.
struct feed *daemon_feed(struct daemon *daemon);
// A string to free: the store's directory, for store_read.h.
char *daemon_directory(struct daemon *daemon);
// A string to free: the value of the label `host`.
char *daemon_host(struct daemon *daemon);
struct token daemon_token(struct daemon *daemon);
