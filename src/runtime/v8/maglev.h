// In V8 13.6, Maglev's code has no positions. But for each call it has a translation, which tells
// the deoptimizer what frames the interpreter would have there.
#pragma once

#include "base/reader.h"
#include "base/vec.h"

struct maglev_call {
    uint32_t return_offset;
    uint32_t entry; // in the code's data for the deoptimizer
};
typedef VEC(struct maglev_call) maglev_calls;

struct maglev_frame {
    int32_t bytecode_offset;
    int32_t literal; // its function
};

// The table of safepoints follows the instructions. Its head tells its whole size.
#define MAGLEV_TABLE_HEAD 16
uint64_t maglev_table_size(struct reader head);
// In the order of their offsets.
void maglev_calls_decode(maglev_calls *calls, struct reader table);
// Those of the translation at the reader's position, outermost first. 0 if they do not fit.
size_t maglev_frames_decode(struct reader translations, struct maglev_frame *frames, size_t room,
                            size_t *operations);
