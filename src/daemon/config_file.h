// An INI file, as people and their editors save it, read into the settings of an option table.
#pragma once

#include "base/options.h"

// Errors name the file and the line, and never repeat a line that could not be understood, since
// it may hold a secret. Only a missing file gives -ENOENT.
int config_file_read(const char *path, const struct option_spec *keys, void *settings,
                     struct error *error);
// A string to free: the value as it must be written to be read back.
char *config_file_quote(const struct option_spec *key, const char *value);
