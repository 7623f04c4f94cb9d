// Settings from the environment: the key some-key is the variable PROFD_SOME_KEY.
#pragma once

#include "daemon/config_file.h"

// Sets the key from its variable, unless that is unset or among the first `used_by_files` of the
// target's used variables: a file that says label = x=${PROFD_LABEL} gives it a meaning of its own.
// Errors name the variable.
int config_environment_read(const struct option_spec *key, size_t used_by_files,
                            struct config_target *target, struct error *error);
// Logs each variable that looks like a setting and has had no effect. That is no error, since the
// environment is also that of scripts and of the container's platform.
void config_environment_log_unknown(const struct config_target *target);
