#include "process/workload.h"

#include "base/alloc.h"
#include "base/text.h"

#define DIGITS "0123456789"
// A generated name ends with five of these, which spell no word, after at most 58 bytes of a stem.
#define RANDOM_LETTERS "bcdfghjklmnpqrstvwxz2456789"
#define RANDOM_LENGTH 5
#define MAX_GENERATED_LENGTH 63
// A ReplicaSet's hash is a 32-bit number, with one of these for each decimal digit.
#define HASH_LETTERS "456789bcdf"
#define MIN_HASH_DIGITS 6
#define MAX_HASH_DIGITS 10
// A CronJob numbers its Jobs by the minute since 1970.
#define MINUTE_DIGITS 8

// Cuts off a dash and from `min` to `max` of these letters, unless they are all that there is.
static bool cut_last_part(char *name, const char *letters, size_t min, size_t max)
{
    char *dash = strrchr(name, '-');
    if (!dash || dash == name)
        return false;
    size_t length = strlen(dash + 1);
    if (length < min || length > max || strspn(dash + 1, letters) != length)
        return false;
    *dash = '\0';
    return true;
}

// A stem that was too long has lost its last dash, and perhaps a part of its hash or number.
static bool cut_long_name(char *name)
{
    const size_t stem = MAX_GENERATED_LENGTH - RANDOM_LENGTH;
    if (strlen(name) != MAX_GENERATED_LENGTH ||
        strspn(name + stem, RANDOM_LETTERS) != RANDOM_LENGTH)
        return false;
    name[stem] = '\0';
    if (!cut_last_part(name, HASH_LETTERS, 1, MAX_HASH_DIGITS))
        cut_last_part(name, DIGITS, 1, MINUTE_DIGITS);
    return true;
}

static void cut_hash_or_minute(char *name)
{
    if (!cut_last_part(name, HASH_LETTERS, MIN_HASH_DIGITS, MAX_HASH_DIGITS))
        cut_last_part(name, DIGITS, MINUTE_DIGITS, MINUTE_DIGITS);
}

char *workload_of_pod(const char *pod)
{
    char *name = xstrdup(pod);
    if (cut_last_part(name, RANDOM_LETTERS, RANDOM_LENGTH, RANDOM_LENGTH))
        cut_hash_or_minute(name);
    else if (!cut_long_name(name))
        cut_last_part(name, DIGITS, 1, MAX_HASH_DIGITS); // a StatefulSet's ordinal
    return name;
}

char *workload_of_static_pod(const char *pod, const char *node)
{
    // Either name may have a domain that the other lacks.
    size_t length = strcspn(node, ".");
    for (const char *dash = strchr(pod, '-'); dash && length; dash = strchr(dash + 1, '-')) {
        if (dash > pod && strncasecmp(dash + 1, node, length) == 0 && strchr(".", dash[1 + length]))
            return xstrndup(pod, dash - pod);
    }
    return xstrdup(pod);
}

char *workload_of_indexed_pod(const char *pod, const char *index)
{
    AUTO_FREE char *name = xstrdup(pod);
    AUTO_FREE char *ending = xasprintf("-%s", index);
    if (!cut_last_part(name, RANDOM_LETTERS, RANDOM_LENGTH, RANDOM_LENGTH) ||
        !text_ends_with(name, ending) || !cut_last_part(name, DIGITS, 1, MAX_HASH_DIGITS))
        return NULL;
    cut_last_part(name, DIGITS, MINUTE_DIGITS, MINUTE_DIGITS);
    return TAKE_PTR(name);
}
