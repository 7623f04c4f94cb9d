// Any bytes as a profile, through every format of report, and then folded. And any bytes as
// the times of a profile.
#include <fcntl.h>

#include "fuzz.h"
#include "profile/fold.h"
#include "profile/pprof.h"
#include "profile/pprof_moments.h"
#include "profile/slice.h"
#include "report/report.h"

static int64_t total(const struct profile *profile, size_t type)
{
    int64_t sum = 0;
    for (size_t i = 0; i < profile_sample_count(profile); i++)
        sum += profile_values(profile, i)[type];
    return sum;
}

// No mutation would pass the check in a file, so the bytes follow a field that does, and override
// it.
static void read_as_times(const uint8_t *data, size_t size)
{
    CLEANUP(profile_freep) struct profile *profile = profile_new();
    profile_add_sample_type(profile, "samples", "count");
    profile_add_sample_type(profile, "wall", "nanoseconds");
    profile->time_nanos = profile->duration_nanos = 1000000;
    uint32_t samples[4];
    for (uint32_t i = 0; i < ARRAY_SIZE(samples); i++) {
        uint32_t location = profile_add_location(profile, 0, i + 1);
        struct profile_sample sample = {profile_add_stack(profile, &location, 1),
                                        profile_add_label_set(profile, NULL, 0)};
        samples[i] = profile_add_sample(profile, sample, (int64_t[]){i, (int64_t)1 << 20 * i});
    }
    AUTO_BUFFER field = {0};
    pprof_moments_encode(profile, samples, 0, &field);
    buffer_append(&field, data, size);
    pprof_moments_decode(profile, reader_of(field.data, field.size), samples, ARRAY_SIZE(samples),
                         0);
    if (!profile->has_moments)
        return;
    int64_t middle = profile_end(profile) / 2;
    CLEANUP(profile_freep) struct profile *threads = profile_split_threads(profile);
    CLEANUP(profile_freep) struct profile *early = profile_split_threads(profile);
    CLEANUP(profile_freep) struct profile *late = profile_split_threads(profile);
    if (!threads->has_moments)
        return;
    profile_cut(early, 0, middle);
    profile_cut(late, middle, SLICE_NO_END);
    for (size_t type = 0; type < profile->sample_types.count; type++) {
        if (total(early, type) + total(late, type) != total(profile, type) ||
            total(threads, type) != total(profile, type))
            abort();
    }
    AUTO_BUFFER again = {0};
    pprof_encode(profile, false, &again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_as_times(data, size);
    CLEANUP(profile_freep) struct profile *profile = pprof_decode(data, size, NULL);
    if (!profile)
        return 0;
    AUTO_CLOSE int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
    string_list by = {(char *[]){"pid"}, size % 2, 0};
    for (enum report_format format = 0; format <= REPORT_PPROF; format++) {
        // Even a small profile makes 100,000 samples of this.
        if (format == REPORT_FIREFOX && size % 16)
            continue;
        struct report_options options = {.format = format, .layout = {.title = "", .by = &by}};
        CLEANUP(report_freep) struct report *report = report_new(&options);
        if (report_add(report, profile, SIDE_SHOWN, NULL) < 0)
            continue;
        report_add(report, profile, size % 3 ? SIDE_SHOWN : SIDE_BASE, NULL);
        report_write(report, sink, NULL);
    }
    size_t samples = profile_sample_count(profile);
    profile_fold(profile, size % (samples + 1));
    if (profile_sample_count(profile) > samples)
        abort();
    return 0;
}
