#include "sample/cpu_source.h"

#include <inttypes.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/random.h"
#include "cpu.skel.h"

// A timer with a fixed period would always meet periodic work at the same point. So each one runs
// this much fast and slow in turn, for a stretch of random length, and the mean rate stays exact.
#define DETUNING 0.02
#define MIN_STRETCH_SAMPLES 75
#define MIN_STRETCH (250 * MILLISECOND)
// Waiting for a tick costs little of so long a period.
#define ALWAYS_USABLE_FREQUENCY 20

struct cpu_source {
    struct source source;
    struct cpu_bpf *skeleton;
    struct cpu_events events;
    uint64_t stretch_end;
    unsigned stretch_count;
};

static uint64_t shortest_stretch(const struct cpu_source *cpu)
{
    return MAX(MIN_STRETCH_SAMPLES * (uint64_t)cpu->source.period, MIN_STRETCH);
}

static void start_stretch(struct cpu_source *cpu, uint64_t now)
{
    uint64_t length = shortest_stretch(cpu) + random_u64() % shortest_stretch(cpu);
    cpu->stretch_end = now + length;
    cpu->stretch_count++;
    VEC_FOREACH (event, &cpu->events.open) {
        double detuning = (cpu->stretch_count + event->cpu) % 2 ? DETUNING : -DETUNING;
        // Setting the period restarts the timer, which forfeits half a sample on average.
        double rate = (1 + detuning) / (double)cpu->source.period + 0.5 / (double)length;
        ioctl(event->fd, PERF_EVENT_IOC_PERIOD, &(uint64_t){1 / rate});
    }
}

static void tend(struct source *source, uint64_t now)
{
    struct cpu_source *cpu = (struct cpu_source *)source;
    if (now >= cpu->stretch_end)
        start_stretch(cpu, now);
}

static int attach_program(void *owner, struct cpu_event *event, struct error *error)
{
    struct cpu_source *cpu = owner;
    int program = bpf_program__fd(cpu->skeleton->progs.sample_cpu);
    if (ioctl(event->fd, PERF_EVENT_IOC_SET_BPF, program) < 0 ||
        ioctl(event->fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
        return error_sys(error, errno, "cannot attach the sampler to CPU %u", event->cpu);
    return 0;
}

static int refresh(struct source *source, struct error *error)
{
    int opened = cpu_events_refresh(&((struct cpu_source *)source)->events, error);
    return MIN(opened, 0);
}

static int attach(struct source *source, const struct cpu_list *cpus, struct error *error)
{
    struct cpu_source *cpu = (struct cpu_source *)source;
    cpu->events = (struct cpu_events){
        .attributes = {.type = PERF_TYPE_SOFTWARE,
                       .config = PERF_COUNT_SW_CPU_CLOCK,
                       .sample_period = source->period,
                       .exclude_idle = 1,
                       .disabled = 1},
        .wanted = *cpus,
        .opened = attach_program,
        .owner = cpu,
    };
    // A short recording keeps the exact period.
    cpu->stretch_end = clock_monotonic() + MIN_STRETCH + random_u64() % MIN_STRETCH;
    cpu->stretch_count = random_u64();
    return refresh(source, error);
}

static void detach(struct source *source)
{
    cpu_events_close(&((struct cpu_source *)source)->events);
}

static void destroy(struct source *source)
{
    detach(source);
    cpu_bpf__destroy(((struct cpu_source *)source)->skeleton);
    free(source);
}

// Near this limit the kernel stops the timer until its next tick, and tells nobody. It lowers the
// limit by itself when another profiler's interrupts take too long.
static int check_frequency(uint64_t frequency, struct error *error)
{
    long limit;
    if (file_read_number("/proc/sys/kernel/perf_event_max_sample_rate", &limit) < 0)
        return 0;
    uint64_t highest = MAX(limit / 2, ALWAYS_USABLE_FREQUENCY);
    if (frequency <= highest)
        return 0;
    error_set(error, ERANGE, "the kernel would drop samples at %" PRIu64 " Hz", frequency);
    error_cure(error, "use --frequency %" PRIu64 ", or raise kernel.perf_event_max_sample_rate",
               highest);
    return -ERANGE;
}

struct source *cpu_source_new(uint64_t frequency, struct error *error)
{
    static const struct source_operations operations = {
        .attach = attach, .tend = tend, .refresh = refresh, .detach = detach, .free = destroy};
    if (check_frequency(frequency, error) < 0)
        return NULL;
    struct cpu_bpf *skeleton = cpu_bpf__open();
    if (!skeleton) {
        error_sys(error, errno, "cannot open the built-in BPF programs");
        return NULL;
    }
    struct cpu_source *cpu = NEW(struct cpu_source);
    cpu->skeleton = skeleton;
    cpu->source = (struct source){
        .operations = &operations,
        .programs = skeleton->obj,
        .types = {{"samples", "count"}, {"cpu", "nanoseconds"}},
        .period = SECOND / frequency,
        .rate = frequency,
    };
    skeleton->rodata->period_nanoseconds = cpu->source.period;
    return &cpu->source;
}
