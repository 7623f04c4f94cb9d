// profd's side of a worker's search for debug files: the disk, then debuginfod, and the notices.
// It belongs to one thread at a time.
#pragma once

#include <sys/types.h>

#include "object/debug_file.h"

struct debug_supply;

// The lists may be NULL, and are copied.
struct debug_supply_options {
    const string_list *directories;
    const string_list *debuginfod_urls;
    bool waits_for_downloads;
    bool is_quiet; // for a second supply, which would repeat the first one's notices
};

// The searches for one file. The caller fills the first part.
struct debug_errand {
    struct debug_supply *supply;
    int fd;
    const char *path, *debug_path; // as in `debug_place`
    pid_t pid;
    int root;
    uid_t owner;
    bool has_hung; // a file system did not answer, so no more is tried

    struct build_id awaited; // a download that has yet to come
    char *candidate;         // the file that was offered last
};

struct debug_supply *debug_supply_new(const struct debug_supply_options *options);
void debug_supply_free(struct debug_supply *supply);
// No wait goes on past this monotonic time. Any thread may set it.
void debug_supply_set_deadline(struct debug_supply *supply, uint64_t deadline);
const _Atomic uint64_t *debug_supply_deadline(const struct debug_supply *supply);

struct debug_source debug_errand_source(struct debug_errand *errand);
// The path of a download if it has come, until the next call; else NULL.
const char *debug_supply_download(struct debug_supply *supply, const struct build_id *id);
// Logs a text that it takes over, unless it has been said, or too much has.
void debug_supply_say(struct debug_supply *supply, char *text);
