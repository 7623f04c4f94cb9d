// Writes a made-up day of profiles into the current directory, for report.py. Every file differs,
// and each hour the services restart with new PIDs and addresses. Usage: report_day FILES
#include <fcntl.h>
#include <math.h>

#include "base/clock.h"
#include "base/file.h"
#include "profile/pprof.h"

#define MIDNIGHT (1798070400 * SECOND)
#define INTERVAL (10 * SECOND)
#define SAMPLES 190 // one busy CPU at 19 Hz
#define SERVICES 12
#define STACKS 50000
#define FUNCTIONS 5000
#define MAX_DEPTH 40

static uint32_t add_location(struct profile *profile, unsigned number)
{
    AUTO_FREE char *name = xasprintf("module_%u::function_%u", number % 90, number);
    struct profile_function function = {.name = profile_add_string(profile, name)};
    struct profile_line line = {.function = profile_add_function(profile, function)};
    uint64_t address = profile_mapping(profile, 1)->start + 256 * number;
    uint32_t location = profile_add_location(profile, 1, address);
    profile_set_lines(profile, location, &line, 1);
    return location;
}

// A walk, fixed by its rank, through a call graph in which a few callees are much the hottest.
static uint32_t add_stack(struct profile *profile, uint32_t *locations, unsigned rank)
{
    unsigned short seed[] = {rank, rank * 7, rank * 31};
    uint32_t stack[MAX_DEPTH];
    size_t depth = 12 + nrand48(seed) % (MAX_DEPTH - 11);
    for (unsigned i = depth, function = rank % SERVICES; i-- > 0;) {
        function = (function * 31 + 1 + (unsigned)(-log(1 - erand48(seed)) / 1.6)) % FUNCTIONS;
        if (!locations[function])
            locations[function] = add_location(profile, function);
        stack[i] = locations[function];
    }
    return profile_add_stack(profile, stack, depth);
}

static uint32_t add_labels(struct profile *profile, unsigned service, unsigned hour)
{
    AUTO_FREE char *text = xasprintf("service-%u", service);
    string_id name = profile_add_string(profile, text);
    struct profile_label labels[] = {
        {.key = profile_add_string(profile, "service_name"), .text = name},
        {.key = profile_add_string(profile, "comm"), .text = name},
        {.key = profile_add_string(profile, "thread_name"), .text = name},
        {.key = profile_add_string(profile, "pid"), .number = 100 * hour + service + 1},
    };
    return profile_add_label_set(profile, labels, ARRAY_SIZE(labels));
}

static int write_interval(unsigned index)
{
    CLEANUP(profile_freep) struct profile *profile = profile_new();
    profile_add_sample_type(profile, "samples", "count");
    profile_add_sample_type(profile, "cpu", "nanoseconds");
    profile->period_type = profile->sample_types.items[1];
    profile->period = SECOND / 19;
    profile->time_nanos = MIDNIGHT + index * INTERVAL;
    profile->duration_nanos = INTERVAL;
    uint64_t hour = index * INTERVAL / HOUR, start = 0x550000000000 + (hour << 32);
    profile_add_mapping(profile, (struct profile_mapping){start, start + 256 * FUNCTIONS, 0,
                                                          profile_add_string(profile, "/bin/app"),
                                                          profile_add_string(profile, "0123abcd"),
                                                          .has_functions = true});
    uint32_t locations[FUNCTIONS] = {0};
    for (int i = 0; i < SAMPLES; i++) {
        unsigned rank = (unsigned)pow(STACKS, drand48()); // Zipf's law
        struct profile_sample sample = {add_stack(profile, locations, rank),
                                        add_labels(profile, rank % SERVICES, hour)};
        profile_add_sample(profile, sample, (int64_t[]){1, profile->period});
    }
    AUTO_FREE char *path = xasprintf("%05u.pb.gz", index);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    return pprof_write(profile, fd, NULL);
}

int main(int argc, char **argv)
{
    for (int index = 0; argc > 1 && index < atoi(argv[1]); index++) {
        if (write_interval(index) < 0)
            return 1;
    }
    return 0;
}
