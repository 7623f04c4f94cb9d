// Decodes the parts of a code object.
#pragma once

#include "base/reader.h"

// The line of the instruction at a byte offset in the bytecode of Python 3.MINOR. It is 0 if the
// instruction has none, or the table ends before it.
uint32_t python_line_at(unsigned minor, struct reader table, uint32_t first_line,
                        int32_t instruction);
