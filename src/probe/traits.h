// What probes need to know of an instruction beyond its flow. `out` has the rest already.
#pragma once

#include "probe/decoder.h"

void add_x86_traits(struct reader code, bool is_32_bit, struct instruction *out);
void add_arm64_traits(uint32_t word, struct instruction *out);
