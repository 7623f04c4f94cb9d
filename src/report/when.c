#include "report/when.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

// Nanoseconds in 63 bits last until 2262.
#define LAST_YEAR 2200
#define LAST_SECOND (INT64_MAX / SECOND)

static bool skip(const char **text, const char *word)
{
    if (strncasecmp(*text, word, strlen(word)) != 0)
        return false;
    *text += strlen(word);
    return true;
}

static bool read_number(const char **text, int max_digits, int min, int max, int *out)
{
    const char *start = *text;
    for (*out = 0; *text - start < max_digits && isdigit((uint8_t) * *text); ++*text)
        *out = *out * 10 + (**text - '0');
    return *text != start && *out >= min && *out <= max;
}

static bool read_date(const char **text, struct tm *parts)
{
    const char *rest = *text;
    int year, month, day;
    if (!read_number(&rest, 4, 1970, LAST_YEAR, &year) || !skip(&rest, "-") ||
        !read_number(&rest, 2, 1, 12, &month) || !skip(&rest, "-") ||
        !read_number(&rest, 2, 1, 31, &day))
        return false;
    struct tm date = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    timegm(&date); // turns 30 February into March
    if (date.tm_mday != day)
        return false;
    *parts = date;
    *text = rest;
    return true;
}

static bool read_clock(const char **text, struct tm *parts, uint64_t *fraction)
{
    if (!read_number(text, 2, 0, 24, &parts->tm_hour) || !skip(text, ":") ||
        !read_number(text, 2, 0, 59, &parts->tm_min))
        return false;
    if (skip(text, ":") && !read_number(text, 2, 0, 60, &parts->tm_sec))
        return false;
    if (skip(text, ".")) {
        for (uint64_t scale = SECOND / 10; isdigit((uint8_t) * *text); ++*text, scale /= 10)
            *fraction += (**text - '0') * scale;
    }
    return parts->tm_hour < 24 || (!parts->tm_min && !parts->tm_sec);
}

static bool read_zone(const char **text, int *seconds_east)
{
    int hours = 0, minutes = 0;
    skip(text, " ");
    int sign = **text == '-' ? -1 : 1;
    if (!skip(text, "Z") && !skip(text, "UTC")) {
        if ((!skip(text, "+") && !skip(text, "-")) || !read_number(text, 2, 0, 23, &hours))
            return false;
        if ((skip(text, ":") || **text) && !read_number(text, 2, 0, 59, &minutes))
            return false;
    }
    *seconds_east = sign * (hours * 3600 + minutes * 60);
    return true;
}

// `zone` is NULL for local time.
static int64_t seconds_of(struct tm parts, int later_days, const int *zone)
{
    parts.tm_mday += later_days;
    parts.tm_isdst = -1;
    return zone ? timegm(&parts) - *zone : mktime(&parts);
}

static bool read_calendar_time(const char *text, uint64_t now, uint64_t after, uint64_t *out)
{
    struct tm parts;
    localtime_r(&(time_t){now / SECOND}, &parts);
    bool has_day = true;
    if (skip(&text, "yesterday"))
        parts.tm_mday--;
    else if (!skip(&text, "today") && !read_date(&text, &parts))
        has_day = false;
    if (!has_day && after)
        localtime_r(&(time_t){after / SECOND}, &parts);
    parts.tm_hour = parts.tm_min = parts.tm_sec = 0;

    uint64_t fraction = 0;
    bool has_clock = *text || !has_day;
    if (has_day && *text && !skip(&text, " ") && !skip(&text, "T"))
        return false;
    if (has_clock && !read_clock(&text, &parts, &fraction))
        return false;
    int seconds_east;
    const int *zone = *text ? &seconds_east : NULL;
    if (zone && (!read_zone(&text, &seconds_east) || *text))
        return false;

    // Another zone may already be in tomorrow, or still in yesterday.
    int days = has_day ? 0 : after ? -2 : 2;
    while (!has_day && after && seconds_of(parts, days, zone) <= (int64_t)(after / SECOND))
        days++;
    while (!has_day && !after && seconds_of(parts, days, zone) > (int64_t)(now / SECOND))
        days--;
    *out = MAX(seconds_of(parts, days, zone), 0) * SECOND + fraction;
    return true;
}

static int read_time_ago(const char *text, uint64_t now, uint64_t *out, struct error *error)
{
    skip(&text, "-");
    AUTO_FREE char *length = xstrndup(text, strlen(text) - (text_ends_with(text, " ago") ? 4 : 0));
    // A bare number could as well be an hour of the day.
    if (!length[strspn(length, "0123456789.")])
        return -EINVAL;
    uint64_t ago;
    int result = parse_duration(length, &ago, error);
    if (result == 0)
        *out = now - MIN(ago, now);
    return result;
}

int parse_when(const char *text, uint64_t now, uint64_t after, uint64_t *out, struct error *error)
{
    uint64_t seconds;
    int result = 0;
    if (text_equal(text, "now"))
        *out = now;
    else if (*text == '@' && parse_number(text + 1, 0, LAST_SECOND, &seconds, NULL) == 0)
        *out = seconds * SECOND;
    else if (!read_calendar_time(text, now, after, out))
        result = read_time_ago(text, now, out, error);
    if (result == -EINVAL)
        return error_set(error, EINVAL,
                         "'%.80s' is not a time: write 1h, 03:10, '2026-12-24 03:10' or "
                         "2026-12-24T03:10:00Z",
                         text);
    return result;
}

bool when_is_time_of_day(const char *text)
{
    return text[strspn(text, "0123456789")] == ':';
}
