#include "sample/cpu_events.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include "base/capability.h"
#include "base/file.h"
#include "sample/host.h"

static bool read_cpu(const char **text, unsigned long *cpu)
{
    char *end;
    *text += strspn(*text, " ");
    if (!isdigit((uint8_t) * *text))
        return false;
    *cpu = strtoul(*text, &end, 10);
    *text = end + strspn(end, " \n");
    return *cpu < MAX_CPUS;
}

int cpu_list_parse(const char *text, struct cpu_list *list, struct error *error)
{
    *list = (struct cpu_list){0};
    unsigned long first, last;
    for (const char *rest = text; read_cpu(&rest, &first); rest++) {
        last = first;
        if (*rest == '-') {
            rest++;
            if (!read_cpu(&rest, &last) || last < first)
                break;
        }
        for (; first <= last; first++)
            list->bits[first / 64] |= 1ULL << first % 64;
        if (!*rest)
            return 0;
        if (*rest != ',')
            break;
    }
    return error_set(error, EINVAL, "'%.80s' is not a list of CPUs (write 0-3,8)", text);
}

void cpu_list_read(const char *name, struct cpu_list *list)
{
    AUTO_FREE char *path = xasprintf("/sys/devices/system/cpu/%s", name);
    AUTO_BUFFER text = {0};
    if (file_read_all(AT_FDCWD, path, 64 * KIB, &text) < 0 ||
        cpu_list_parse(text.data, list, NULL) < 0)
        *list = (struct cpu_list){0};
}

size_t cpu_list_count(const struct cpu_list *list)
{
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_SIZE(list->bits); i++)
        count += __builtin_popcountll(list->bits[i]);
    return count;
}

// Going offline detaches a CPU's events for good, which shows only in their clocks standing still.
static bool is_alive(struct cpu_event *event)
{
    struct {
        uint64_t count, time_enabled;
    } reading;
    if (read(event->fd, &reading, sizeof(reading)) != sizeof(reading) ||
        reading.time_enabled == event->time_enabled)
        return false;
    event->time_enabled = reading.time_enabled;
    return true;
}

static void close_event(struct cpu_events *events, size_t index)
{
    struct cpu_event *event = &events->open.items[index];
    if (events->closing)
        events->closing(events->owner, event);
    close(event->fd);
    vec_splice(&events->open, index, 1, NULL, 0);
}

static int explain_refusal(int code, unsigned cpu, struct error *error)
{
    long paranoia = 0;
    error_sys(error, code, "cannot open a perf event on CPU %u", cpu);
    file_read_number("/proc/sys/kernel/perf_event_paranoid", &paranoia);
    if (code == EACCES || code == EPERM)
        error_cure(error, "run as root, or grant %s",
                   paranoia > 2 ? "CAP_SYS_ADMIN, as kernel.perf_event_paranoid is above 2"
                                : "CAP_PERFMON");
    else if (code == EMFILE)
        error_cure(error, "raise the limit on open files");
    else
        error_cure(error, "profd needs a kernel with CONFIG_PERF_EVENTS");
    return host_mark_unsupported(error);
}

// Returns 1, or 0 if the CPU is offline.
static int open_event(struct cpu_events *events, unsigned cpu, struct error *error)
{
    events->attributes.size = sizeof(events->attributes);
    events->attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
    struct cpu_event event = {.cpu = cpu};
    ADMIN_SCOPE; // for perf_event_paranoid=3
    event.fd = syscall(SYS_perf_event_open, &events->attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (event.fd < 0)
        return errno == ENODEV ? 0 : explain_refusal(errno, cpu, error);
    int result = events->opened(events->owner, &event, error);
    if (result < 0) {
        close(event.fd);
        return result;
    }
    vec_push(&events->open, event);
    return 1;
}

int cpu_events_refresh(struct cpu_events *events, struct error *error)
{
    struct cpu_list missing;
    cpu_list_read("online", &missing);
    if (!cpu_list_count(&missing))
        return error_set(error, ENOENT, "cannot tell which CPUs are online (mount /sys)");
    for (size_t i = events->open.count; i-- > 0;) {
        struct cpu_event *event = &events->open.items[i];
        if (cpu_list_has(&missing, event->cpu) &&
            (cpu_list_has(&events->undisturbed, event->cpu) || is_alive(event)))
            missing.bits[event->cpu / 64] &= ~(1ULL << event->cpu % 64);
        else
            close_event(events, i);
    }
    int opened = 0;
    for (size_t word = 0; word < ARRAY_SIZE(missing.bits); word++) {
        for (uint64_t bits = missing.bits[word] & events->wanted.bits[word]; bits;
             bits &= bits - 1) {
            int result = open_event(events, word * 64 + __builtin_ctzll(bits), error);
            if (result < 0)
                return result;
            opened += result;
        }
    }
    return opened;
}

void cpu_events_close(struct cpu_events *events)
{
    while (events->open.count)
        close_event(events, events->open.count - 1);
    vec_free(&events->open);
}
