// A worker cannot open paths, so in the middle of a request it asks profd for debug files.
#pragma once

#include "object/debug_file.h"

// More than any honest worker sends for one request.
#define RELAY_MAX_MESSAGES 512
#define RELAY_MAX_MESSAGE_SIZE (sizeof(uint64_t) + sizeof(struct debug_query))

// A message starts with one of these, which no reply's first word, an offset or a status, can be.
// Then a debug_query; the answer is the new cursor and perhaps a descriptor.
#define RELAY_OPEN UINT64_MAX
// Then the notice, as a word; there is no answer.
#define RELAY_NOTICE (UINT64_MAX - 1)
