#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"

// Largest first. Each table ends with the spellings that are read but never written.
struct unit {
    const char *name;
    uint64_t scale;
};

static const struct unit time_units[] = {
    {"d", DAY},          {"h", HOUR},         {"m", MINUTE},       {"s", SECOND},
    {"ms", MILLISECOND}, {"us", MICROSECOND}, {"ns", 1},           {"w", 7 * DAY},
    {"min", MINUTE},     {"sec", SECOND},     {"", SECOND},        {"second", SECOND},
    {"seconds", SECOND}, {"minute", MINUTE},  {"minutes", MINUTE}, {"hour", HOUR},
    {"hours", HOUR},     {"day", DAY},        {"days", DAY},       {"week", 7 * DAY},
    {"weeks", 7 * DAY},  {NULL, 0},
};

static const struct unit size_units[] = {
    {"T", 1024 * GIB},  {"G", GIB},   {"M", MIB},   {"K", KIB},         {"B", 1},
    {"TB", 1024 * GIB}, {"GB", GIB},  {"MB", MIB},  {"KB", KIB},        {"TiB", 1024 * GIB},
    {"GiB", GIB},       {"MiB", MIB}, {"KiB", KIB}, {"Ti", 1024 * GIB}, {"Gi", GIB},
    {"Mi", MIB},        {"Ki", KIB},  {"", 1},      {NULL, 0},
};

static bool read_digits(const char **text, uint64_t *out)
{
    const char *start = *text;
    for (*out = 0; isdigit((uint8_t) * *text); ++*text) {
        if (__builtin_mul_overflow(*out, 10, out) ||
            __builtin_add_overflow(*out, **text - '0', out))
            return false;
    }
    return *text != start;
}

int parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *out, struct error *error)
{
    const char *rest = text;
    uint64_t value;
    if (!read_digits(&rest, &value) || *rest || value < min || value > max)
        return error_set(error, EINVAL,
                         "'%.80s' is not a whole number from %" PRIu64 " to %" PRIu64, text, min,
                         max);
    *out = value;
    return 0;
}

static size_t count_letters(const char *text)
{
    size_t length = 0;
    while (isalpha((uint8_t)text[length]))
        length++;
    return length;
}

static bool is_spelt(const char *name, const char *text, size_t length)
{
    return strlen(name) == length && strncasecmp(name, text, length) == 0;
}

// Reads one "NUMBER[.FRACTION] UNIT". The unit may be missing only if `may_be_bare`.
static bool read_term(const char **text, const struct unit *unit, bool may_be_bare, uint64_t *out)
{
    uint64_t whole, fraction = 0, divisor = 1;
    if (!read_digits(text, &whole))
        return false;
    if (**text == '.') {
        const char *start = ++*text;
        if (!read_digits(text, &fraction) || *text - start > 9)
            return false;
        for (; start < *text; start++)
            divisor *= 10;
    }
    *text += strspn(*text, " ");
    size_t length = count_letters(*text);
    while (unit->name && !is_spelt(unit->name, *text, length))
        unit++;
    *text += length;
    if (!unit->name || (!length && (!may_be_bare || **text)))
        return false;
    unsigned __int128 value = (unsigned __int128)whole * unit->scale +
                              (unsigned __int128)fraction * unit->scale / divisor;
    *out = value;
    return value <= INT64_MAX;
}

// Other programs read M as months. After a larger unit, as in 1H30M, it can only be minutes.
static int check_first_unit(const char *text, struct error *error)
{
    static const char *const uneven[] = {"mo", "mon", "month", "months",
                                         "y",  "yr",  "year",  "years"};
    int digits = (int)strspn(text, "0123456789.");
    const char *unit = text + digits + strspn(text + digits, " ");
    size_t length = count_letters(unit);
    if (digits && length == 1 && *unit == 'M')
        return error_set(error, EDOM,
                         "'%.80s' is ambiguous: M may be minutes or months (write %.*sm for "
                         "minutes, or give days, as in 30d)",
                         text, MIN(digits, 20), text);
    for (size_t i = 0; digits && i < ARRAY_SIZE(uneven); i++) {
        if (is_spelt(uneven[i], unit, length))
            return error_set(error, EDOM,
                             "'%.80s' is ambiguous: months and years differ in length (give days, "
                             "as in 30d)",
                             text);
    }
    return 0;
}

int parse_duration(const char *text, uint64_t *nanoseconds, struct error *error)
{
    int result = check_first_unit(text, error);
    if (result < 0)
        return result;
    const char *rest = text;
    uint64_t total = 0, term;
    do {
        if (!read_term(&rest, time_units, rest == text, &term) || term > INT64_MAX - total)
            return error_set(error, EINVAL,
                             "'%.80s' is not a duration (write 500ms, 30s, 5m or 7d)", text);
        total += term;
    } while (*rest);
    *nanoseconds = total;
    return 0;
}

int parse_size(const char *text, uint64_t *bytes, struct error *error)
{
    const char *rest = text;
    uint64_t value;
    if (!read_term(&rest, size_units, true, &value) || *rest)
        return error_set(error, EINVAL, "'%.80s' is not a size (write 64K, 512M or 1G)", text);
    *bytes = value;
    return 0;
}

int parse_percent(const char *text, uint64_t *parts, struct error *error)
{
    static const struct unit percent[] = {{"", ONE_PERCENT}, {NULL, 0}};
    AUTO_FREE char *number = xstrndup(text, strcspn(text, "%"));
    const char *rest = number;
    uint64_t value;
    if (strcmp(text + strlen(number), "%") != 0 || !read_term(&rest, percent, true, &value))
        return error_set(error, EINVAL, "'%.80s' is not a percentage (write 1%% or 0.5%%)", text);
    *parts = value;
    return 0;
}

static struct short_text format_exact(uint64_t value, const struct unit *unit)
{
    struct short_text out = {"0"};
    while (value % unit->scale)
        unit++;
    if (value)
        snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s", value / unit->scale, unit->name);
    return out;
}

static struct short_text format_rough(uint64_t value, const struct unit *unit)
{
    struct short_text out = {"0"};
    // What would round up to 1000ms reads 1.00s.
    while (value < unit->scale - unit->scale / 2000 && unit->scale > 1)
        unit++;
    double scaled = (double)value / (double)unit->scale;
    int decimals = scaled >= 100 || unit->scale == 1 ? 0 : scaled >= 10 ? 1 : 2;
    if (value)
        snprintf(out.text, sizeof(out.text), "%.*f%s", decimals, scaled, unit->name);
    return out;
}

struct short_text format_duration(uint64_t nanoseconds)
{
    return format_exact(nanoseconds, time_units);
}

struct short_text format_size(uint64_t bytes)
{
    return format_exact(bytes, size_units);
}

struct short_text format_percent(uint64_t parts)
{
    struct short_text out;
    int length = snprintf(out.text, sizeof(out.text), "%llu.%06llu", parts / ONE_PERCENT,
                          parts % ONE_PERCENT);
    while (out.text[length - 1] == '0')
        length--;
    memcpy(out.text + length - (out.text[length - 1] == '.'), "%", sizeof("%"));
    return out;
}

struct short_text format_rough_duration(uint64_t nanoseconds)
{
    return format_rough(nanoseconds, time_units);
}

struct short_text format_rough_size(uint64_t bytes)
{
    return format_rough(bytes, size_units);
}
