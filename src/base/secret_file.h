// A file that holds one token or password.
#pragma once

#include "base/error.h"

// A string to free, or NULL: the one line, without a byte order mark or the white space around it.
// `key` names the setting in errors, which never repeat what the file holds.
char *secret_file_read(const char *key, const char *path, size_t limit, struct error *error);
