// Searches for debug files on other threads, so that a file system that hangs costs only a wait.
#pragma once

#include "base/clock.h"
#include "symbol/debug_search.h"

// How soon a wait notices a deadline that another thread sets.
#define DEADLINE_CHECK_PERIOD (100 * MILLISECOND)

struct debug_finder;

// The directories are copied.
struct debug_finder *debug_finder_new(const string_list *directories);
void debug_finder_free(struct debug_finder *finder);

// As debug_search_next(), with the finder's directories; -ETIMEDOUT past `timeout`, or as soon as
// the monotonic time `*deadline` comes.
int debug_finder_next(struct debug_finder *finder, const struct debug_place *place,
                      struct debug_query *query, char **path, uint64_t timeout,
                      const _Atomic uint64_t *deadline);
// Closes a descriptor, which can hang too.
void debug_finder_close(int fd);
