#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// A long path must leave room for the cause and the cure that follow it.
#define MAX_PART_LENGTH 400

static void append(struct error *error, const char *text)
{
    strncat(error->text, text, sizeof(error->text) - strlen(error->text) - 1);
}

PRINTF_LIKE(2, 0)
static void append_formatted(struct error *error, const char *format, va_list list)
{
    char part[MAX_PART_LENGTH];
    vsnprintf(part, sizeof(part), format, list);
    append(error, part);
}

void error_format(struct error *error, int code, bool add_strerror, const char *format, ...)
{
    if (!error)
        return;
    struct error fresh = {.code = code};
    va_list arguments;
    va_start(arguments, format);
    append_formatted(&fresh, format, arguments);
    va_end(arguments);
    if (add_strerror) {
        char words[128];
        append(&fresh, ": ");
        append(&fresh, strerror_r(code, words, sizeof(words)));
    }
    *error = fresh;
}

void error_wrap(struct error *error, const char *format, ...)
{
    if (!error)
        return;
    struct error wrapped = {.code = error->code};
    va_list arguments;
    va_start(arguments, format);
    append_formatted(&wrapped, format, arguments);
    va_end(arguments);
    append(&wrapped, ": ");
    append(&wrapped, error->text);
    *error = wrapped;
}

void error_cure(struct error *error, const char *format, ...)
{
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    append(error, " (");
    append_formatted(error, format, arguments);
    append(error, ")");
    va_end(arguments);
}
