#pragma once

#include "worker/sandboxed/serve.h"

// NULL for an unknown name.
const struct worker_kind *worker_kind_find(const char *name);
