// An INI file, as people and their editors save it, read into the settings of an option table.
#pragma once

#include "base/options.h"

struct config_target {
    const struct option_spec *keys;
    void *settings;
    string_list used_variables; // each ${NAME} that has been replaced so far
};
void config_target_free(struct config_target *target);

// Errors name the file and the line, and never repeat a line that could not be understood, since
// it may hold a secret. Only a missing file gives -ENOENT.
int config_file_read(const char *path, struct config_target *target, struct error *error);
// Takes `text` as the key's whole value, written as in a file. A list may have several lines.
int config_file_replace(const struct option_spec *key, const char *text,
                        struct config_target *target, struct error *error);
// A string to free: the value as it must be written to be read back.
char *config_file_quote(const struct option_spec *key, const char *value);
