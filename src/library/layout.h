// What a normalizer knows of one process's mappings, and how it learns more.
#pragma once

#include "base/intern.h"
#include "library/batch.h"

#define NO_FILE UINT32_MAX

struct layout_mapping {
    uint64_t start, end, offset;
    uint32_t file; // in `files`, or NO_FILE
};

struct layout_file {
    dev_t device;
    uint64_t inode;
    const char *path;
    uint64_t seen_at; // by the wall clock
    bool has_build_id;
    struct build_id build_id;
    // Its record in the batch with this number.
    uint64_t batch_number;
    struct batch_file *in_batch;
};

// Zero it, and set both IDs.
struct layout {
    pid_t pid, thread;                   // the thread is one that still has the mappings
    VEC(struct layout_mapping) mappings; // by address
    VEC(struct layout_file) files;
    struct intern file_keys;
    uint64_t last_batch;
};

// Forgets the mappings, and leaves the layout usable.
void layout_clear(struct layout *layout);
const struct layout_mapping *layout_find(const struct layout *layout, uint64_t address);

enum layout_method {
    LAYOUT_QUERY,     // asks for each address that is not known
    LAYOUT_TEXT,      // reads as far as the last address, and keeps what covers one
    LAYOUT_WHOLE_TEXT // reads and keeps everything
};

// Learns the mappings at these addresses, unless all are known. `*maps` is a descriptor of the
// process's maps or -1; it is opened when it is needed, and the caller closes it.
int layout_cover(struct layout *layout, enum layout_method method, const uint64_t *addresses,
                 size_t count, int *maps);
