// Decides which services keep their `service_name` and which read "other", because a backend keeps
// a series for each name. A table belongs to one thread.
#pragma once

#include "base/clock.h"
#include "recorder/batch.h"

// So many get their names at first sight. Units and containers are counted apart from executables,
// so that a flood of one-off programs does not make a quiet service wait.
#define FREE_UNIT_NAMES 300
#define FREE_EXECUTABLE_NAMES 200
// A further one gets it once its samples add up to this time. The price doubles with each step of
// further names, so their number grows only with the logarithm of the time that is spent.
#define NAME_PRICE (250 * MILLISECOND)
#define NAMES_PER_PRICE_STEP 200
// A name without a sample for this long is given up.
#define NAME_IDLE_TIME HOUR

struct service_names;

struct service_names *service_names_new(void);
void service_names_free(struct service_names *names);

// Counts a batch, whose samples then all get the same answer.
void service_names_count(struct service_names *names, const struct batch *batch, uint64_t now);
// The name itself, or "other".
const char *service_names_shown(const struct service_names *names, const char *name);
