#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"

#define MAX_MESSAGE_LENGTH 2048

void log_message(const char *format, ...)
{
    char message[MAX_MESSAGE_LENGTH];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    AUTO_FREE char *printable = text_printable(message);
    // On a terminal, a progress line may be in the way.
    fprintf(stderr, "%sprofd: %s\n", isatty(STDERR_FILENO) ? "\r\033[K" : "", printable);
}

void log_error(const struct error *error)
{
    log_message("%s", error->text);
}
