#include "base/notices.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"

// More would bury the summary, so they are said at once.
#define MAX_HELD 8
#define MAX_NOTICE_LENGTH 1024

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *held[MAX_HELD];
static size_t held_count;
static bool is_holding;

void notice_say(const char *format, ...)
{
    char text[MAX_NOTICE_LENGTH];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&lock);
    if (is_holding && held_count < MAX_HELD)
        held[held_count++] = text_printable(text);
    else
        log_message("%s", text);
    pthread_mutex_unlock(&lock);
}

void notices_hold(void)
{
    pthread_mutex_lock(&lock);
    is_holding = true;
    pthread_mutex_unlock(&lock);
}

void notices_release(void)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < held_count; i++) {
        fprintf(stderr, "  %s\n", held[i]);
        free(held[i]);
    }
    held_count = 0;
    is_holding = false;
    pthread_mutex_unlock(&lock);
}
