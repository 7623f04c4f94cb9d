// The names worker's answers, by file and range of offsets. Past its budget the cache drops the
// files that were used least recently.
#pragma once

#include "base/buffer.h"
#include "base/intern.h"
#include "base/pacing.h"
#include "base/reader.h"
#include "base/u64map.h"
#include "object/elf_file.h"
#include "profile/profile.h"
#include "symbol/name_memo.h"
#include "worker/protocol/names_protocol.h"

struct named_range {
    uint64_t start;
    uint32_t size;
    uint32_t answer; // twice its id in `pool`, or one more than twice its index in `plain`
};

struct named_file {
    uint64_t id;
    uint64_t last_use;
    uint32_t version; // for memos; it changes whenever an answer is taken back
    enum names_effort effort;
    struct backoff demotion; // how long a failure keeps the effort down
    bool was_read, has_lines, search_hung;
    struct build_id *awaited;       // a debug file that may yet be downloaded
    bool must_reopen;               // since it was
    VEC(struct named_range) ranges; // sorted, without overlaps
    struct intern pool;             // strings, and chains of frames
    // Most answers are one function without a line, and those take a quarter of the room here.
    VEC(uint32_t) plain; // where each begins in `plain_text`
    // Its name, then its system name or "" if that is the same. Of a function without a name, ""
    // and then its offset in hexadecimal.
    struct buffer plain_text;
    size_t memory;
};

struct name_cache {
    struct u64map files;
    size_t budget, memory, range_count;
    uint64_t clock;
    uint32_t last_version;
};

void name_cache_free(struct name_cache *cache);
// Finds or adds a file, and may drop others.
struct named_file *name_cache_use(struct name_cache *cache, uint64_t id);
// Drops the file's answers, and keeps what else is known of it.
void name_cache_clear(struct name_cache *cache, struct named_file *file);
// Adds the answers of a reply; false if they are malformed.
bool name_cache_add(struct name_cache *cache, struct named_file *file, struct reader answers);

const struct named_range *named_file_find(const struct named_file *file, uint64_t offset);

// Copies one file's names into one profile, each only once. Zero the rest at first.
struct name_copier {
    const struct named_file *file;
    struct profile *profile;
    uint32_t version;
    VEC(uint32_t) copies; // numbered as answers: its string, a location that has it, or 0
};

void name_copier_free(struct name_copier *copier);
// Gives a location the lines that are at an offset, and updates the memo. False if they are not
// in the cache.
bool name_copier_apply(struct name_copier *copier, uint64_t offset, struct name_memo *memo,
                       uint32_t location);
