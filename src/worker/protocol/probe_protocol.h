// What profd and its probe worker say to each other.
//
// A request is the build ID that the file must have, or an empty one, and then a function's name.
// A reply is an errno in one byte, and then the sites or the error's text.
#pragma once

#include "base/clock.h"
#include "site/sites.h"

// All of the DWARF is read, and a large program's takes gigabytes once it is decompressed.
#define PROBE_SEARCH_MEMORY (4 * GIB)
#define PROBE_SEARCH_TIMEOUT (5 * MINUTE)
