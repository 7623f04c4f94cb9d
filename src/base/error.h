// An error on its way up. A function that can fail takes a `struct error *` last, fills it, and
// returns a negative errno or NULL. Only the caller that handles the error prints it.
#pragma once

#include <errno.h>

#include "base/macros.h"

struct error {
    int code; // a positive errno
    char text[768];
};

// All of these accept a NULL error.
void error_format(struct error *error, int code, bool add_strerror, const char *format, ...)
    PRINTF_LIKE(4, 5);
// Puts "CONTEXT: " before the text.
void error_wrap(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
// Puts " (CURE)" after the text.
void error_cure(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

#define ERROR_RESULT(error, code, add_strerror, ...)                                               \
    ({                                                                                             \
        int code_ = (code);                                                                        \
        error_format(error, code_, add_strerror, __VA_ARGS__);                                     \
        code_ > 0 ? -code_ : -EIO;                                                                 \
    })
// Sets the text and yields -code.
#define error_set(error, code, ...) ERROR_RESULT(error, code, false, __VA_ARGS__)
// The same, followed by ": " and the system's words for the code.
#define error_sys(error, code, ...) ERROR_RESULT(error, code, true, __VA_ARGS__)
