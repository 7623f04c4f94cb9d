// Whoever ran profd through sudo.
#pragma once

#include "base/macros.h"

// Reads SUDO_UID or SUDO_GID. False, with `id` left alone, unless profd runs as root and the
// variable holds an id.
bool sudo_read_id(const char *variable, uint32_t *id);
