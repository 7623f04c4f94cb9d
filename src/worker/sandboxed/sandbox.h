// Takes from this process all but memory and the descriptors that it is handed: no privileges, no
// paths, no network, no other processes.
#pragma once

#include "base/error.h"

int sandbox_enter(size_t memory_limit, struct error *error);
