#include "cli/report_stores.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "report/wording.h"

// Whole intervals always stick out a little. More than this means that the store has merged them.
#define NOTABLE_OVERHANG MINUTE

static bool is_new_store(struct intern *seen, const char *directory)
{
    AUTO_FREE char *path = store_place_path(directory, STORE_SETTLED);
    struct stat status;
    // Reading it will tell what is wrong.
    if (stat(path, &status) < 0)
        return true;
    const uint64_t identity[] = {status.st_dev, status.st_ino};
    size_t count = intern_count(seen);
    return intern_add(seen, identity, sizeof(identity)) == count;
}

void report_stores_drop_repeats(string_list *directories)
{
    CLEANUP(intern_free) struct intern seen = {0};
    size_t kept = 0;
    VEC_FOREACH (directory, directories) {
        if (is_new_store(&seen, *directory))
            directories->items[kept++] = *directory;
        else
            free(*directory);
    }
    directories->count = kept;
}

// Of the profiles that were read; `end` is 0 if there were none.
struct span {
    uint64_t start, end;
};

struct store_share {
    const char *directory;
    uint32_t host; // in the reading's `hosts`, or INTERN_NONE
    struct span read[SIDE_COUNT];
};

struct reading {
    struct report *report;
    VEC(struct store_share) stores;
    struct intern hosts;
    struct span read[SIDE_COUNT];

    enum side side;
    struct store_share *store;
};

static void reading_free(struct reading *reading)
{
    vec_free(&reading->stores);
    intern_free(&reading->hosts);
}

// A profile with moments may have been cut, and then covers less than its file's name says.
static void widen(struct span *span, const struct store_entry *entry, const struct profile *profile)
{
    uint64_t start = profile->has_moments ? (uint64_t)profile->time_nanos : entry->start;
    uint64_t duration = profile->has_moments ? (uint64_t)profile->duration_nanos : entry->duration;
    span->start = span->end ? MIN(span->start, start) : start;
    span->end = MAX(span->end, start + MAX(duration, 1));
}

static uint32_t host_of(struct reading *reading, const struct profile *profile)
{
    const struct profile_label *label =
        profile_sample_count(profile)
            ? profile_find_label(profile, profile_sample(profile, 0)->labels, "host")
            : NULL;
    const char *host = label ? profile_string(profile, label->text) : "";
    return *host ? intern_add(&reading->hosts, host, strlen(host)) : INTERN_NONE;
}

static int add_stored(const struct profile *profile, const struct store_entry *entry, void *context,
                      struct error *error)
{
    struct reading *reading = context;
    int result = report_add(reading->report, profile, reading->side, error);
    if (result < 0) {
        AUTO_FREE char *path = store_entry_path(reading->store->directory, entry);
        error_wrap(error, "cannot use %s", path);
    }
    // A file with other sample types than those before it is as good as damaged.
    if (result < 0 && reading->read[reading->side].end)
        log_message("%s (skipped)", error->text);
    else if (result < 0)
        return result;
    widen(&reading->read[reading->side], entry, profile);
    widen(&reading->store->read[reading->side], entry, profile);
    if (reading->store->host == INTERN_NONE)
        reading->store->host = host_of(reading, profile);
    return 0;
}

static int read_each(struct reading *reading, struct store_query query, uint64_t shown_since,
                     struct error *error)
{
    VEC_FOREACH (store, &reading->stores) {
        struct store_query own = query;
        // The profile that straddles the boundary belongs to one side only.
        const struct span *shown = &store->read[SIDE_SHOWN];
        if (reading->side == SIDE_BASE && !own.until && own.choice != STORE_LEVEL_AT_START)
            own.until = shown->end ? MIN(shown->start, shown_since) : shown_since;
        reading->store = store;
        report_start_series(reading->report);
        int result = store_read(store->directory, own, add_stored, reading, error);
        report_end_series(reading->report);
        if (result < 0)
            return result;
    }
    return 0;
}

static const char *range_name(const struct reading *reading)
{
    return reading->side == SIDE_BASE ? "base range" : "range";
}

bool report_store_has_memory(const char *directory)
{
    AUTO_FREE store_entries all = {0};
    store_list(directory, (struct store_query){.kind = KIND_MEMORY}, &all, NULL);
    return all.count;
}

// Names the first store that gave nothing, and counts the others. 0 if there is none.
static int explain_empty_stores(const struct reading *reading, struct store_query query,
                                struct error *error)
{
    enum profile_kind kind = query.kind;
    const char *first = NULL;
    size_t others = 0;
    VEC_FOREACH (store, &reading->stores) {
        if (!store->read[reading->side].end) {
            others += first != NULL;
            first = first ?: store->directory;
        }
    }
    if (!first)
        return 0;
    AUTO_FREE char *subject =
        others ? xasprintf("%s and %zu more have", first, others) : xasprintf("%s has", first);
    error_set(error, ENOENT, "%s no readable %s profile in the %s", subject, KINDS[kind].name,
              range_name(reading));
    if (query.choice == STORE_LEVEL_AT_START)
        error_set(error, ENOENT, "%s no earlier %s profile to tell what grew", subject,
                  KINDS[kind].name);
    AUTO_FREE store_entries all = {0};
    store_list(first, (struct store_query){.kind = kind}, &all, NULL);
    bool needs_key = kind == KIND_MEMORY || kind == KIND_HEAP || kind == KIND_OOM;
    if (!all.count && needs_key && !report_store_has_memory(first))
        error_cure(error, REPORT_MEMORY_CURE);
    if (all.count) {
        const struct store_entry *last = &all.items[all.count - 1];
        AUTO_FREE char *span = word_span(all.items[0].start, last->start + last->duration);
        error_cure(error, "%s covers %s", others ? "the first" : "it", span);
    }
    return -ENOENT;
}

// A daemon stores CPU time in every interval, whatever else it does. 0 if there is none.
static uint64_t end_of_recording(const char *directory)
{
    AUTO_FREE store_entries all = {0};
    store_list(directory, (struct store_query){.kind = KIND_CPU}, &all, NULL);
    return all.count ? all.items[all.count - 1].start + all.items[all.count - 1].duration : 0;
}

// Names the first store whose levels are of another time than `asked`, which is 0 for its end.
static void mention_moment(const struct reading *reading, uint64_t asked)
{
    VEC_FOREACH (store, &reading->stores) {
        uint64_t read = store->read[reading->side].end;
        uint64_t wanted = asked ?: MAX(read, end_of_recording(store->directory));
        if (!read || MAX(read, wanted) - MIN(read, wanted) <= NOTABLE_OVERHANG)
            continue;
        log_message("%s tells what was held at %s, and not at %s",
                    reading->stores.count > 1 ? store->directory : "the store",
                    word_moment(read).text, word_moment(wanted).text);
        return;
    }
}

static int read_side(struct reading *reading, enum side side, struct store_query query,
                     uint64_t shown_since, struct error *error)
{
    reading->side = side;
    const struct span *read = &reading->read[side];
    // A file that only grazes the range is the last resort of all stores together, not of each.
    query.skips_grazing = reading->stores.count > 1;
    int result = read_each(reading, query, shown_since, error);
    if (result == 0 && !read->end && query.skips_grazing) {
        query.skips_grazing = false;
        result = read_each(reading, query, shown_since, error);
    }
    if (result < 0)
        return result;
    if (explain_empty_stores(reading, query, error) < 0) {
        if (!read->end)
            return -ENOENT;
        log_error(error);
    }
    uint64_t until = query.until ?: side == SIDE_BASE ? shown_since : 0;
    if (query.choice == STORE_LEVEL_AT_END) {
        mention_moment(reading, until);
    } else if (query.choice == STORE_LEVEL_AT_START) {
        if (query.since)
            mention_moment(reading, query.since);
    } else if (read->start + NOTABLE_OVERHANG < query.since ||
               (until && read->end > until + NOTABLE_OVERHANG)) {
        AUTO_FREE char *span = word_span(read->start, read->end);
        log_message("merged profiles are read whole, so the %s grew to %s", range_name(reading),
                    span);
    }
    return 0;
}

static bool look_alike(const struct store_share *a, const struct store_share *b, bool is_level)
{
    const struct span *ours = &a->read[SIDE_SHOWN], *theirs = &b->read[SIDE_SHOWN];
    return a->host == b->host && a->host != INTERN_NONE &&
           (is_level || (ours->start < theirs->end && theirs->start < ours->end));
}

// Two hosts may have one name, so neither store is left out.
static void mention_copies(const struct reading *reading, bool is_level)
{
    VEC_FOREACH (store, &reading->stores) {
        for (const struct store_share *earlier = reading->stores.items; earlier < store;
             earlier++) {
            if (!look_alike(earlier, store, is_level))
                continue;
            log_message("%s and %s both hold the host %s at the same time (if one is a copy of the "
                        "other, its samples count twice)",
                        earlier->directory, store->directory,
                        (const char *)intern_bytes(&reading->hosts, store->host));
            return;
        }
    }
}

int report_stores_read(const string_list *directories, struct store_query shown,
                       const struct store_query *base, struct report *report, struct error *error)
{
    CLEANUP(reading_free) struct reading reading = {.report = report};
    VEC_FOREACH (directory, directories)
        vec_push(&reading.stores, {.directory = *directory, .host = INTERN_NONE});
    int result = read_side(&reading, SIDE_SHOWN, shown, shown.since, error);
    if (result == 0 && base)
        result = read_side(&reading, SIDE_BASE, *base, shown.since, error);
    if (result == 0)
        mention_copies(&reading, shown.choice != STORE_ALL_FILES);
    return result;
}
