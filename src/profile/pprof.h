// The pprof format.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "profile/profile.h"

// Streams the profile into a descriptor, gzipped.
int pprof_write(const struct profile *profile, int fd, struct error *error);
// Appends the profile to `out`.
void pprof_encode(const struct profile *profile, bool gzip, struct buffer *out);

// Both take gzipped and plain input.
struct profile *pprof_decode(const void *bytes, size_t size, struct error *error);
struct profile *pprof_read_file(const char *path, struct error *error);
