// Any bytes as a profile, through every format of report, and then folded.
#include <fcntl.h>

#include "fuzz.h"
#include "profile/fold.h"
#include "profile/pprof.h"
#include "report/report.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(profile_freep) struct profile *profile = pprof_decode(data, size, NULL);
    if (!profile)
        return 0;
    AUTO_CLOSE int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
    string_list by = {(char *[]){"pid"}, size % 2, 0};
    for (enum report_format format = 0; format <= REPORT_PPROF; format++) {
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
