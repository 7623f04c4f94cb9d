// Lets a store live through a week at its default limits, as fast as it can be written.
// Usage: store_week DIR HOURS PROFILE..., where the profiles stand for one interval each, in turn.
// One whose name begins with "memory" is of that kind, and goes with the one before it.
// Only the last HOURS really pass. Before the very last, the oldest hour is copied to those before.
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "output/store.h"
#include "output/store_read.h"

#define INTERVAL (10 * SECOND)
#define WEEK (7 * DAY)

static const struct store_limits LIMITS = {.max_size = GIB, .max_age = WEEK};

static void require(bool condition, const char *problem)
{
    if (!condition) {
        fprintf(stderr, "%s\n", problem);
        exit(1);
    }
}

struct tally {
    uint64_t most_bytes, deleted;
};

// As the daemon does once a minute.
static void tend(const char *directory, uint64_t now, struct tally *tally)
{
    struct error error;
    CLEANUP(store_freep) struct store *store = store_open(directory, &error);
    require(store, error.text);
    tally->most_bytes = MAX(tally->most_bytes, store_stats(store).bytes);
    store_prune(store, LIMITS, now, false);
    int result;
    do
        result = store_compact(store, now, false, NULL, NULL, &error)
                     ?: store_fold(store, LIMITS, now, false, NULL, NULL, &error);
    while (result > 0);
    require(result == 0, error.text);
    tally->deleted += store_stats(store).expired;
}

static void add_link(const char *directory, const char *file, struct store_entry entry)
{
    AUTO_FREE char *path = store_entry_path(directory, &entry);
    require(link(file, path) == 0, "cannot link a profile");
}

static void copy_oldest_hour_back(const char *directory, enum profile_kind kind, uint64_t kinds)
{
    AUTO_FREE store_entries entries = {0};
    struct error error;
    require(store_list(directory, (struct store_query){.kind = kind}, &entries, &error) == 0,
            error.text);
    struct store_entry hour = entries.items[0];
    AUTO_FREE char *file = store_entry_path(directory, &hour);
    require(hour.first <= kinds || hour.duration == HOUR,
            "the oldest hour is not one file yet, so more hours must pass");
    while (hour.first > kinds) {
        hour.start -= HOUR;
        hour.first -= kinds * HOUR / INTERVAL;
        hour.last -= kinds * HOUR / INTERVAL;
        add_link(directory, file, hour);
    }
}

int main(int argc, char **argv)
{
    const char *directory = argv[1];
    uint64_t length = MIN(strtoull(argv[2], NULL, 10) * HOUR, WEEK);
    uint64_t end = clock_realtime() / HOUR * HOUR, now = end - length;
    struct tally tally = {0};
    tend(directory, now, &tally);
    uint64_t kinds = argc > 4 && text_after(text_basename(argv[4]), "memory") ? 2 : 1;
    for (uint64_t serial = 1 + kinds * (WEEK - length) / INTERVAL; now < end;) {
        for (uint64_t i = 0; i < kinds; i++, serial++) {
            enum profile_kind kind = i ? KIND_MEMORY : KIND_CPU;
            if (now == end - HOUR)
                copy_oldest_hour_back(directory, kind, kinds);
            struct store_entry entry = {
                .kind = kind, .start = now, .duration = INTERVAL, .first = serial, .last = serial};
            add_link(directory, argv[3 + (serial - 1) % (argc - 3)], entry);
        }
        now += INTERVAL;
        if (now % MINUTE == 0)
            tend(directory, now, &tally);
    }
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("at most %" PRIu64 " MiB on disk, and %" PRIu64 " files deleted\n",
           (uint64_t)(tally.most_bytes / MIB), tally.deleted);
    printf("merging and folding: %.2f%% of one CPU, and at most %ld MiB of memory\n",
           100.0 * (double)clock_read(CLOCK_PROCESS_CPUTIME_ID) / (double)length,
           usage.ru_maxrss / 1024);
    return 0;
}
