// arm64 instructions are four bytes each and fall into classes by a few bits. Going by those, as
// the kernel does, also covers the extensions that a version of Capstone does not know.
#pragma once

#include "probe/decoder.h"

// `out` has its address already.
bool decoder_read_arm64(struct reader code, struct instruction *out);
