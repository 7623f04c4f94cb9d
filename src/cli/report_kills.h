// `profd report --oom --list`.
#pragma once

#include "cli/report_input.h"

// Writes a line for each stored OOM profile with a sample that the filter keeps. That may be NULL.
int report_list_kills(const struct report_input *input, struct filter *filter, int fd,
                      struct error *error);
