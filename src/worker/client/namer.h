// Names the locations of a profile, through the names worker and a bounded cache of its answers.
// A namer belongs to one thread at a time; its calls block.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "object/debug_file.h"
#include "object/stamp.h"
#include "profile/profile.h"
#include "symbol/level.h"
#include "symbol/name_memo.h"

struct namer;

struct namer_options {
    enum symbols_level level; // not SYMBOLS_NONE
    const string_list *debug_dirs;
    const string_list *debuginfod_urls; // may be NULL
    bool waits_for_downloads;           // otherwise names improve once a download has come
    size_t scale;                       // multiplies the bound of the cache; 0 counts as 1
};

// The file behind a mapping.
struct naming_file {
    uint64_t id; // the same for as long as the contents are, and never reused
    int fd;      // -1 if it is closed by now: only cached names are given
    struct file_stamp stamp;
    pid_t pid;      // a process that mapped it, whose root is searched for debug files; 0 for none
    bool is_kernel; // so offsets count from the start of its .text
    int root;       // as in `debug_place`
    uid_t owner;    // likewise
    const char *debug_path; // where its debug file is known to be; may be NULL
};

// The options are copied.
struct namer *namer_new(const struct namer_options *options);
void namer_free(struct namer *namer);
DEFINE_CLEANUP(struct namer *, namer_free)

// Sets the lines of these locations, which all lie in `mapping`, and that mapping's flags. The path
// and build ID are the mapping's. Where no name is known, a location gets a stand-in for its
// function (profile/display.h), or else is left as it is.
// `memos` is NULL, or has one for each location.
void namer_name(struct namer *namer, struct profile *profile, uint32_t mapping,
                const struct naming_file *file, const uint32_t *locations, struct name_memo *memos,
                size_t count);

// Has the worker tell what a file is. False if it is no ELF file.
bool namer_identify(struct namer *namer, int fd, struct debug_contents *contents);
// The path of a debug file from debuginfod, until the next call; or NULL.
const char *namer_download(struct namer *namer, const struct build_id *id);

// From this monotonic time on, only cached names are given, and a call under way returns within a
// tenth of a second. Any thread may set it.
void namer_set_deadline(struct namer *namer, uint64_t deadline);

struct namer_stats {
    uint64_t cached_addresses; // a whole function counts as one where there are no lines
    uint64_t files_set_aside;  // because they killed or hung the worker
    uint64_t worker_cpu_time;
    pid_t worker;
};
// Any thread may ask.
struct namer_stats namer_stats(const struct namer *namer);
