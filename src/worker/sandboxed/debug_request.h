#pragma once

#include "object/debug_file.h"

// A source of debug files that asks profd for them.
struct debug_source debug_request_source(void);
