// Cuts a profile's samples into pieces, each of which makes one request that a backend takes, and
// keeps track of what has been sent. The rest of a profile is cut as the whole would have been.
#pragma once

#include "output/upload/links.h"

struct split;

struct split_limits {
    size_t max_samples; // of one series in a piece
    size_t max_bytes;   // of a piece, as one uncompressed pprof file for each series
    // No series is then cut in two. One that is past the limits by itself is folded.
    bool keeps_series_whole;
};

// A run of samples, in the split's own order.
struct piece {
    size_t first, end;
    size_t bytes;          // at most
    size_t folded_samples; // unless 0, the most that are left of them
};

// Borrows the profile.
struct split *split_new(const struct profile *profile);
void split_free(struct split *split);
DEFINE_CLEANUP(struct split *, split_free)

// Of all the samples as one piece.
size_t split_bytes(struct split *split);
// As many samples from `first` on as fit, and one in any case.
struct piece split_cut(struct split *split, size_t first, struct split_limits limits);
void split_note_sent(struct split *split, struct piece piece);
// New profiles: a piece, and all that has not been sent. They start a millisecond later for each
// piece sent, since a backend may take two profiles with the same labels and time for copies of
// one. Levels keep their time, which is what makes them parts of one sum.
struct profile *split_copy(const struct split *split, struct piece piece);
struct profile *split_rest(const struct split *split);
// A new profile with the samples of one series, which keep only their links.
struct profile *split_series(const struct profile *piece, const struct series_index *index,
                             uint32_t series);
