// A profile's moments as a field of its pprof file, which other readers skip. docs/record.md has
// the format.
#pragma once

#include "base/buffer.h"
#include "base/reader.h"
#include "profile/profile.h"

// The field carries a check of what its times refer to: the file's Sample messages, which this adds
// one by one to a check that starts as 0, and the profile's start and duration.
uint32_t pprof_moments_check(uint32_t check, const void *sample_message, size_t size);
// Appends the field's contents. `places` has, for each sample, its position in the file.
void pprof_moments_encode(const struct profile *profile, const uint32_t *places, uint32_t check,
                          struct buffer *out);
// `samples` has the profile's index for each of the file's. Contents that are damaged, or that
// belong to other samples, leave the profile without moments.
void pprof_moments_decode(struct profile *profile, struct reader contents, const uint32_t *samples,
                          size_t sample_count, uint32_t check);
