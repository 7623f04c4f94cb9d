// Where each version of CPython keeps what profd reads.
#pragma once

#include "base/reader.h"
#include "heap_record.h"

#define OLDEST_PYTHON 9
#define NEWEST_PYTHON 14

// For 3.MINOR. `table` is the start of _PyRuntime, where since 3.13 the interpreter lists its own
// offsets. Returns false for a version or a table that profd does not know.
bool python_layout_find(unsigned minor, struct reader table, struct python_layout *layout);
// Reads the mark with which such a table begins. Its next word is PY_VERSION_HEX.
bool python_table_begins(struct reader *table);
