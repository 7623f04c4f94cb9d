// Messages for the person or the journal: one line on standard error. Any thread may call these.
#pragma once

#include "base/error.h"

// Prints "profd: TEXT". Control characters are escaped, so arguments may hold users' text.
void log_message(const char *format, ...) PRINTF_LIKE(1, 2);
void log_error(const struct error *error);

// Prints unless `*said` is set, and sets it.
#define log_once(said, ...)                                                                        \
    do {                                                                                           \
        if (!*(said))                                                                              \
            log_message(__VA_ARGS__);                                                              \
        *(said) = true;                                                                            \
    } while (0)
