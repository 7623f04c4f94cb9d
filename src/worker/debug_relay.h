// A worker cannot open paths, so in the middle of a request it asks profd for debug files.
#pragma once

#include "base/buffer.h"
#include "object/debug_file.h"

// In a worker: a source that asks profd.
struct debug_source debug_relay_source(void);

// In profd: whether a worker's message is for the relay. No reply may start with a byte of 0xf0 or
// above.
bool debug_relay_owns(const struct buffer *message);
// Passes such a message on to `source`, and answers it. Returns 0 or a negative errno.
int debug_relay_serve(int channel, const struct buffer *message, const struct debug_source *source,
                      uint64_t deadline);
