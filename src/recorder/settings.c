#include "recorder/settings.h"

#include <unistd.h>

#include "base/text.h"
#include "sample/cpu_events.h"

// About 26 CPUs at the daemon's default frequency.
#define SAMPLES_A_SECOND_PER_SCALE 490
#define MAX_SCALE 16

size_t recorder_cache_scale(const struct recorder_settings *settings)
{
    size_t cpus = MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
    struct cpu_list chosen;
    if (settings->cpus && cpu_list_parse(settings->cpus, &chosen, NULL) == 0)
        cpus = MIN(cpus, MAX(cpu_list_count(&chosen), 1));
    size_t rate = settings->frequency * cpus;
    return settings->continuous ? MIN(howmany(rate, SAMPLES_A_SECOND_PER_SCALE), MAX_SCALE) : 1;
}

double recorder_cpu_ceiling(const struct recorder_settings *settings)
{
    double cpus = (double)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
    return cpus * (double)settings->max_cpu / (100 * ONE_PERCENT);
}

const char *recorder_given_host(const struct recorder_settings *settings)
{
    const char *host = NULL;
    VEC_FOREACH (label, &settings->labels)
        host = text_after(*label, "host=") ?: host;
    return host;
}

int recorder_check_label(const char *text, struct error *error)
{
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
    size_t length = strspn(text, letters);
    if (!length || text[length] != '=' || !text[length + 1])
        return error_set(error, EINVAL,
                         "'%.80s' is not a label (write KEY=VALUE, with a key of letters, digits, "
                         "'_', '.' and '-')",
                         text);
    if (text_after(text, "pid=") || text_after(text, "__"))
        return error_set(error, EINVAL, "the key of '%.80s' is reserved (choose another)", text);
    return 0;
}
