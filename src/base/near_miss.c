#include "base/near_miss.h"

#include <ctype.h>

#include "base/text.h"

#define MAX_SLIPS 2
// Below these lengths the change tends to give another word: on-cpu and off-cpu, wall and all, pod
// and pid.
#define MIN_LENGTH_FOR_TWO_SLIPS 9
#define MIN_LENGTH_FOR_WRONG_START 6
#define MIN_LENGTH_FOR_WRONG_LETTER 4
#define MIN_ABBREVIATION 3

static bool same_letter(char a, char b)
{
    return tolower((uint8_t)a) == tolower((uint8_t)b);
}

static bool starts_swapped(const char *a, const char *b)
{
    return *a && *b && same_letter(a[0], b[1]) && same_letter(a[1], b[0]);
}

// Whether so many letters, added, dropped, replaced or swapped, make the texts equal.
static bool is_within(const char *a, const char *b, size_t slips)
{
    for (; *a && same_letter(*a, *b); a++)
        b++;
    if (!*a || !*b)
        return strlen(a) + strlen(b) <= slips;
    return slips-- && (is_within(a + 1, b, slips) || is_within(a, b + 1, slips) ||
                       is_within(a + 1, b + 1, slips) ||
                       (starts_swapped(a, b) && is_within(a + 2, b + 2, slips)));
}

size_t near_miss_slips(const char *typed, const char *name)
{
    size_t length = MAX(strlen(typed), strlen(name));
    size_t allowed = length >= MIN_LENGTH_FOR_TWO_SLIPS ? MAX_SLIPS : 1;
    if (!same_letter(*typed, *name) && !starts_swapped(typed, name))
        allowed = length >= MIN_LENGTH_FOR_WRONG_START;
    if (length < MIN_LENGTH_FOR_WRONG_LETTER && strlen(typed) == strlen(name))
        allowed = starts_swapped(typed, name) || (*typed && starts_swapped(typed + 1, name + 1));
    for (size_t slips = 0; slips <= allowed; slips++) {
        if (is_within(typed, name, slips))
            return slips;
    }
    return NOT_NEAR;
}

void near_miss_consider(struct near_miss *miss, const char *name)
{
    size_t rank = near_miss_slips(miss->typed, name);
    if (rank == NOT_NEAR && strlen(miss->typed) >= MIN_ABBREVIATION &&
        text_after(name, miss->typed))
        rank = MAX_SLIPS + strlen(name);
    if (rank != NOT_NEAR && (!miss->name || rank < miss->rank)) {
        miss->name = name;
        miss->rank = rank;
    }
}
