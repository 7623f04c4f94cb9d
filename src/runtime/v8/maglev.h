// In V8 13.6, Maglev's code has no positions. But for each call it has a translation, which tells
// the deoptimizer what frames the interpreter would have there.
#pragma once

#include "base/reader.h"

struct maglev_frame {
    int32_t bytecode_offset;
    int32_t literal; // its function
};

// Those of the translation at the reader's position, outermost first. 0 if they do not fit.
size_t maglev_frames_decode(struct reader translations, struct maglev_frame *frames, size_t room,
                            size_t *operations);
