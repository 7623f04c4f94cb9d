#include "output/store_entry.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#define TIME_FORMAT "%Y%m%dT%H%M%S"
// No field is longer, which keeps all sums in range.
#define MAX_FIELD 999999999999ULL

static char *format_name(const struct store_entry *entry)
{
    char time[32];
    struct tm parts;
    strftime(time, sizeof(time), TIME_FORMAT, gmtime_r(&(time_t){entry->start / SECOND}, &parts));
    return xasprintf("%s_%s.%03lluZ_%llums_%" PRIu64 "-%" PRIu64 "_%s.pb.gz",
                     KINDS[entry->kind].name, time, entry->start % SECOND / MILLISECOND,
                     entry->duration / MILLISECOND, entry->first, entry->last,
                     entry->step ? format_duration(entry->step).text : "raw");
}

char *store_place_path(const char *directory, enum store_place place)
{
    static const char *const folders[STORE_PLACE_COUNT] = {
        [STORE_SETTLED] = "",
        [STORE_WAITING] = "/waiting",
        [STORE_PARTIAL] = "/partial",
        [STORE_REFUSED] = "/refused",
    };
    return xasprintf("%s/" STORE_SUBDIRECTORY "%s", directory, folders[place]);
}

char *store_entry_path(const char *directory, const struct store_entry *entry)
{
    AUTO_FREE char *name = format_name(entry);
    AUTO_FREE char *folder = store_place_path(directory, entry->place);
    return xasprintf("%s/%s", folder, name);
}

bool store_entry_parse(const char *name, struct store_entry *entry)
{
    char kind[16], time[16], step[16];
    uint64_t milliseconds;
    struct tm parts = {0};
    *entry = (struct store_entry){0};
    if (sscanf(name,
               "%15[^_]_%15[^.].%3" SCNu64 "Z_%12" SCNu64 "ms_%12" SCNu64 "-%12" SCNu64 "_%15[^.]",
               kind, time, &milliseconds, &entry->duration, &entry->first, &entry->last,
               step) != 7 ||
        !strptime(time, TIME_FORMAT, &parts))
        return false;
    if (entry->duration > MAX_FIELD || entry->last > MAX_FIELD || entry->first > entry->last)
        return false;
    if (kind_parse_stored(kind, &entry->kind, NULL) < 0)
        return false;
    entry->start = timegm(&parts) * SECOND + milliseconds * MILLISECOND;
    entry->duration *= MILLISECOND;
    if (!text_equal(step, "raw") && parse_duration(step, &entry->step, NULL) < 0)
        return false;
    // Whatever the scan let through, only the exact spelling is profd's own.
    AUTO_FREE char *expected = format_name(entry);
    return text_equal(name, expected);
}

bool store_entry_covers(const struct store_entry *whole, const struct store_entry *part)
{
    return whole->kind == part->kind && whole->first <= part->first && whole->last >= part->last &&
           whole->step >= part->step && whole->start <= part->start &&
           whole->start + whole->duration >= part->start + part->duration;
}

// A file comes before all that it covers.
static int compare_entries(const void *left, const void *right)
{
    const struct store_entry *a = left, *b = right;
    if (a->first != b->first)
        return COMPARE(a->first, b->first);
    if (a->last != b->last)
        return COMPARE(b->last, a->last);
    if (a->step != b->step)
        return COMPARE(b->step, a->step);
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->place, b->place);
}

void store_entries_sort(store_entries *entries, store_entries *covered)
{
    vec_sort(entries, compare_entries);
    const struct store_entry *latest[KIND_COUNT] = {0};
    size_t kept = 0;
    VEC_FOREACH (entry, entries) {
        if (!latest[entry->kind] || !store_entry_covers(latest[entry->kind], entry)) {
            entries->items[kept] = *entry;
            latest[entry->kind] = &entries->items[kept++];
        } else if (covered) {
            vec_push(covered, *entry);
        }
    }
    entries->count = kept;
}
