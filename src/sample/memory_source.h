// The anonymous memory that processes are given, sampled by its size, and what becomes of it.
#pragma once

#include "sample/source.h"

struct source *memory_source_new(bool continuous, bool is_for_command, struct error *error);
