// The pprof format.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "profile/profile.h"

// Of a profile that is read, compressed or not. Far above real ones, and quick to reach.
#define PPROF_MAX_SIZE (256 * MIB)
// Of each table in it, since a few bytes of input can make an entry of dozens.
#define PPROF_MAX_ENTRIES (8 * MIB)
#define PPROF_MAX_SAMPLE_TYPES 256

// Writes the profile to a descriptor, gzipped.
int pprof_write(const struct profile *profile, int fd, struct error *error);
// Appends the profile to `out`.
void pprof_encode(const struct profile *profile, bool gzip, struct buffer *out);
// The same with gzip, a little slower and smaller: for a file that is kept for long.
void pprof_encode_compact(const struct profile *profile, struct buffer *out);

// All take gzipped and plain input. The error's code is EFBIG past a limit, and EINVAL for damage.
struct profile *pprof_decode(const void *bytes, size_t size, struct error *error);
struct profile *pprof_read_file(const char *path, struct error *error);
// With a limit of the caller's in place of PPROF_MAX_SIZE.
struct profile *pprof_read_small_file(const char *path, size_t limit, struct error *error);
