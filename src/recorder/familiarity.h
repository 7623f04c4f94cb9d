// Which programs are familiar: profd has seen their files, those are there to stay, and it needs
// nothing from their processes while they live. BPF does not wake profd for a new process of such a
// program. This belongs to the drain thread.
#pragma once

#include "recorder/listing.h"
#include "sample/stream.h"

struct program_verdict {
    uint64_t key, until;
    bool is_familiar;
};

// A zeroed one knows no program.
struct familiarity {
    struct program_verdict verdicts[FAMILIAR_SLOTS]; // in the same slots as in BPF
};

// Judges the program of a finished sample, and tells the stream of a new verdict.
void familiarity_learn(struct familiarity *familiarity, const struct sample_stream *stream,
                       const struct unwound_sample *unwound);
