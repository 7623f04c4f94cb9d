// Reads build IDs from mapped files, and remembers them for as long as a file is unchanged.
#pragma once

#include "base/intern.h"
#include "library/batch.h"

// Tells one version of a file from every other.
struct file_version {
    uint64_t device, inode, size, changed;
};

struct file_version file_version_of(const struct stat *status);

// Leaves `id` alone if the file has none.
void build_id_read(int fd, struct build_id *id);

// A zeroed cache is empty.
struct build_id_cache {
    struct intern keys;
    VEC(struct build_id) ids;
};

void build_id_cache_free(struct build_id_cache *cache);

// `cache` may be NULL. Returns false if the file could not be opened; an ID may be empty either
// way.
bool build_id_of_file(struct build_id_cache *cache, const struct batch_file *file,
                      struct build_id *id);
