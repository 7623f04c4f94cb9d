#include "sample/host_events.h"

#include <inttypes.h>
#include <sys/syscall.h>

#include "base/capability.h"
#include "base/file.h"
#include "base/log.h"
#include "base/near_miss.h"
#include "base/text.h"
#include "sample/tracefs.h"

#define LIST_ADVICE "profd record --list-events shows all"

static void prepare(struct perf_event_attr *attributes, enum event_class class, uint64_t frequency)
{
    attributes->size = sizeof(*attributes);
    attributes->disabled = 1;
    attributes->freq = class == EVENT_CLOCK || class == EVENT_HARDWARE;
    attributes->sample_period = attributes->freq ? frequency : class == EVENT_SOFTWARE;
    attributes->exclude_idle = class == EVENT_CLOCK;
    // A counter that took turns with other users' would miss events, and nobody would know.
    attributes->pinned = class == EVENT_HARDWARE;
    attributes->exclude_guest = class == EVENT_HARDWARE;
}

// Returns 0 or an errno.
static int try_to_open(const struct perf_event_attr *attributes, unsigned cpu)
{
    ADMIN_SCOPE;
    AUTO_CLOSE int fd = syscall(SYS_perf_event_open, attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? errno : 0;
}

// Leaves the part in the form that the kernel takes. Returns 0, or why it refused the first form.
static int try_part(struct event_part *part)
{
    struct cpu_list online;
    cpu_list_read("online", &online);
    unsigned cpu = 0;
    while (cpu < MAX_CPUS && !(cpu_list_has(&online, cpu) && cpu_list_has(&part->cpus, cpu)))
        cpu++;
    struct perf_event_attr *attributes = &part->attributes;
    int refusal = cpu < MAX_CPUS ? try_to_open(attributes, cpu) : ENODEV;
    if (!refusal || cpu == MAX_CPUS)
        return refusal;
    // Some units cannot leave guests out. Before Linux 6.6, Arm's are chosen by the CPU alone.
    bool is_generic =
        attributes->type == PERF_TYPE_HARDWARE || attributes->type == PERF_TYPE_HW_CACHE;
    struct perf_event_attr forms[] = {*attributes, *attributes};
    forms[0].exclude_guest = 0;
    forms[1].config &= is_generic ? PERF_HW_EVENT_MASK : UINT64_MAX;
    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        if (try_to_open(&forms[i], cpu) == 0) {
            *attributes = forms[i];
            return 0;
        }
    }
    return refusal;
}

static bool has_counters(const pmu_list *pmus)
{
    VEC_FOREACH (pmu, pmus) {
        if (pmu->is_core)
            return true;
    }
    return false;
}

static int explain_refusal(const struct host_event *event, int code, struct error *error)
{
    const char *name = event->spec.name;
    if (code == EACCES || code == EPERM)
        return error_set(error, code, "not permitted to sample %s (run profd with sudo)", name);
    if (code == ENOENT && event->spec.class == EVENT_HARDWARE && !has_counters(&event->pmus))
        return error_set(error, code,
                         "this host has no hardware counters, like many virtual machines, so it "
                         "lacks %s (for CPU time, leave --event out)",
                         name);
    if (code == ENOENT)
        return error_set(error, code, "this host cannot count %s (" LIST_ADVICE ")", name);
    if (code == EINVAL || code == EOPNOTSUPP)
        return error_set(error, code, "this host cannot take samples of %s (" LIST_ADVICE ")",
                         name);
    return error_sys(error, code, "cannot open %s", name);
}

// Keeps the parts that can be opened.
static int try_parts(struct host_event *event, struct error *error)
{
    struct event_spec *spec = &event->spec;
    AUTO_BUFFER lacking = {0};
    int refusal = 0;
    for (size_t i = spec->parts.count; i-- > 0;) {
        int code = try_part(&spec->parts.items[i]);
        if (!code)
            continue;
        refusal = code;
        buffer_printf(&lacking, "%s%s", lacking.size ? ", " : "", spec->parts.items[i].pmu ?: "");
        vec_splice(&spec->parts, i, 1, NULL, 0);
    }
    if (!spec->parts.count)
        return explain_refusal(event, refusal, error);
    if (refusal)
        log_message("the cores of %s cannot count %s, so what runs there is left out", lacking.data,
                    spec->name);
    return 0;
}

static bool can_sample(const char *name, const pmu_list *pmus)
{
    CLEANUP(event_spec_free) struct event_spec spec = {0};
    if (event_spec_parse(name, pmus, &spec, NULL) < 0)
        return false;
    VEC_FOREACH (part, &spec.parts) {
        prepare(&part->attributes, spec.class, 1);
        if (try_part(part) == 0)
            return true;
    }
    return false;
}

static int list_tracepoints(string_list *names, struct error *error)
{
    AUTO_CLOSE int tracefs = tracefs_open(error);
    if (tracefs >= 0)
        tracefs_list(tracefs, names);
    return MIN(tracefs, 0);
}

// A tracepoint is also found by its second half, under another subsystem or none.
static void suggest(const char *typed, const pmu_list *pmus, struct error *error)
{
    CLEANUP(string_list_free) string_list names = {0};
    event_spec_list(pmus, true, &names);
    list_tracepoints(&names, NULL);
    AUTO_FREE char *halves = xstrdup(typed);
    char *rest = halves;
    struct near_miss whole = {.typed = typed}, first = {.typed = strsep(&rest, ":")};
    struct near_miss second = {.typed = rest ?: typed};
    const char *by_second = NULL;
    VEC_FOREACH (name, &names) {
        const char *colon = strchr(*name, ':');
        near_miss_consider(&whole, *name);
        near_miss_consider(colon ? &second : &first, colon ? colon + 1 : *name);
        by_second = colon && second.name == colon + 1 ? *name : by_second;
    }
    const char *nearest = whole.name ?: first.name ?: by_second;
    if (nearest)
        error_cure(error, "did you mean %s?", nearest);
    else
        error_cure(error, LIST_ADVICE);
}

static int number_tracepoint(struct event_spec *spec, struct error *error)
{
    AUTO_CLOSE int tracefs = tracefs_open(error);
    if (tracefs < 0)
        return -ENOTSUP;
    // These are the function tracer's own records.
    long id = text_after(spec->name, "ftrace:") ? -ENOENT : tracefs_find(tracefs, spec->name);
    if (id == -ENOENT)
        return error_set(error, ENOENT, "this host has no tracepoint '%.80s'", spec->name);
    if (id < 0)
        return error_sys(error, -id, "cannot look up %s in tracefs", spec->name);
    spec->parts.items[0].attributes.config = id;
    return 0;
}

// At the limit the kernel stops a counter until the next tick, and its events are lost.
static int check_frequency(uint64_t frequency, struct error *error)
{
    long limit;
    if (file_read_number("/proc/sys/kernel/perf_event_max_sample_rate", &limit) < 0 ||
        frequency <= (uint64_t)MAX(limit / 2, 1))
        return 0;
    return error_set(error, ERANGE,
                     "the kernel would drop samples at %" PRIu64 " Hz (use --frequency %ld, or "
                     "raise kernel.perf_event_max_sample_rate)",
                     frequency, MAX(limit / 2, 1));
}

int host_event_find(const char *name, uint64_t frequency, struct host_event *event,
                    struct error *error)
{
    struct event_spec *spec = &event->spec;
    pmu_list_read(PMU_DEVICES, &event->pmus);
    int result = event_spec_parse(name, &event->pmus, spec, error);
    if (result == 0 && spec->class == EVENT_TRACEPOINT)
        result = number_tracepoint(spec, error);
    if (result == -ENOENT)
        suggest(name, &event->pmus, error);
    if (result < 0)
        return result;
    VEC_FOREACH (part, &spec->parts)
        prepare(&part->attributes, spec->class, frequency);
    if (spec->parts.items[0].attributes.freq && check_frequency(frequency, error) < 0)
        return -ERANGE;
    // Closing a tracepoint takes tens of milliseconds.
    return spec->class == EVENT_TRACEPOINT ? 0 : try_parts(event, error);
}

void host_event_free(struct host_event *event)
{
    event_spec_free(&event->spec);
    pmu_list_free(&event->pmus);
}

int host_events_list(string_list *names, struct error *error)
{
    CLEANUP(pmu_list_free) pmu_list pmus = {0};
    CLEANUP(string_list_free) string_list candidates = {0};
    pmu_list_read(PMU_DEVICES, &pmus);
    event_spec_list(&pmus, false, &candidates);
    VEC_FOREACH (name, &candidates) {
        if (can_sample(*name, &pmus))
            vec_push(names, TAKE_PTR(*name));
    }
    return list_tracepoints(names, error);
}
