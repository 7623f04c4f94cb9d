// Decides which services keep their `service_name` and which read "other", because a backend keeps
// a series for each name. A table belongs to one thread.
#pragma once

#include "base/quota.h"
#include "recorder/batch.h"

// So many get their names at first sight. Units and containers are counted apart from executables,
// so that a flood of one-off programs does not make a quiet service wait.
#define FREE_UNIT_NAMES 300
#define FREE_EXECUTABLE_NAMES 200

struct service_names;

struct service_names *service_names_new(void);
void service_names_free(struct service_names *names);

// Counts a batch, whose samples then all get the same answer.
void service_names_count(struct service_names *names, const struct batch *batch, uint64_t now);
// The name itself, or "other".
const char *service_names_shown(const struct service_names *names, const char *name);
