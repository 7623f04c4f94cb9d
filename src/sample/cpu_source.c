#include "sample/cpu_source.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/random.h"
#include "cpu.skel.h"

// A timer with a fixed period would always meet periodic work at the same point. So each one runs
// this much fast and slow in turn, for a stretch of random length, and the mean rate stays exact.
#define DETUNING 0.02
#define MIN_STRETCH_SAMPLES 75
#define MIN_STRETCH (250 * MILLISECOND)
// Waiting for a tick costs little of so long a period.
#define ALWAYS_USABLE_FREQUENCY 20
#define MIN_STOPPED_PERIOD_TICKS 12
#define LIMIT_CHECK_PERIOD (100 * MILLISECOND)
// Idle CPUs have timers of their own: the kernel would take firings without a tick between them for
// too high a rate, and stop the timer that the next task needs. These are slower, to cost less.
#define IDLE_STRIDE_FACTOR 4

// One on each CPU.
struct timers {
    struct cpu_events events;
    const struct bpf_program *program;
    uint64_t period;
};

struct cpu_source {
    struct source source;
    struct cpu_bpf *skeleton;
    struct timers busy, idle;
    int limit_file; // or -1
    uint64_t stretch_end, next_limit_check;
    unsigned stretch_count;
};

static void detune(const struct timers *timers, unsigned stretch_count, uint64_t length)
{
    VEC_FOREACH (event, &timers->events.open) {
        double detuning = (stretch_count + event->cpu) % 2 ? DETUNING : -DETUNING;
        // Setting the period restarts the timer, which forfeits half a sample on average.
        double rate = (1 + detuning) / (double)timers->period + 0.5 / (double)length;
        ioctl(event->fd, PERF_EVENT_IOC_PERIOD, &(uint64_t){1 / rate});
    }
}

static uint64_t draw_stretch_length(const struct cpu_source *cpu)
{
    uint64_t shortest = MAX(MIN_STRETCH_SAMPLES * cpu->busy.period, MIN_STRETCH);
    return shortest + random_u64() % shortest;
}

static void start_stretch(struct cpu_source *cpu, uint64_t now, uint64_t length)
{
    cpu->stretch_end = now + length;
    cpu->stretch_count++;
    detune(&cpu->busy, cpu->stretch_count, length);
    detune(&cpu->idle, cpu->stretch_count, length);
}

// Near its limit the kernel stops a timer until the next tick, and tells nobody. It lowers the
// limit by itself when another profiler's interrupts take too long.
static uint64_t read_limit(int file)
{
    long limit;
    return fd_read_number(file, &limit) < 0 ? UINT32_MAX : limit;
}

static uint64_t highest_frequency(uint64_t limit)
{
    return MAX(limit / 2, ALWAYS_USABLE_FREQUENCY);
}

// A limit of one sample for each tick stops the timer at every sample. What is lost then can only
// be estimated, so it has to be a small part of the period.
static uint64_t usable_frequency(uint64_t limit)
{
    if (limit * clock_tick() > SECOND)
        return highest_frequency(limit);
    return MAX(SECOND / (MIN_STOPPED_PERIOD_TICKS * clock_tick()), ALWAYS_USABLE_FREQUENCY);
}

// Takes one sample in so many periods as the limit needs. Returns whether that has changed.
static bool follow_limit(struct cpu_source *cpu)
{
    uint64_t usable = usable_frequency(read_limit(cpu->limit_file));
    uint64_t frequency = cpu->source.rate, stride = howmany(frequency, usable);
    uint64_t before = cpu->skeleton->bss->stride;
    if (stride == before)
        return false;
    if (stride > 1)
        log_message("kernel.perf_event_max_sample_rate is too low for %" PRIu64
                    " Hz, so profd takes 1 sample in %" PRIu64 " and counts it %" PRIu64
                    " times; totals stay right (raise the limit for the full detail)",
                    frequency, stride, stride);
    else if (before)
        log_message("kernel.perf_event_max_sample_rate allows %" PRIu64 " Hz again", frequency);
    cpu->skeleton->bss->stride = stride;
    cpu->skeleton->bss->idle_stride = stride * IDLE_STRIDE_FACTOR;
    cpu->busy.period = stride * cpu->source.period;
    cpu->idle.period = cpu->busy.period * IDLE_STRIDE_FACTOR;
    return true;
}

static void tend(struct source *source, uint64_t now, UNUSED struct backlog backlog)
{
    struct cpu_source *cpu = (struct cpu_source *)source;
    if (now >= cpu->next_limit_check) {
        cpu->next_limit_check = now + LIMIT_CHECK_PERIOD;
        if (follow_limit(cpu))
            cpu->stretch_end = now;
    }
    if (now >= cpu->stretch_end)
        start_stretch(cpu, now, draw_stretch_length(cpu));
}

static int attach_program(void *owner, struct cpu_event *event, struct error *error)
{
    const struct timers *timers = owner;
    if (ioctl(event->fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(timers->program)) < 0 ||
        ioctl(event->fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
        return error_sys(error, errno, "cannot attach the sampler to CPU %u", event->cpu);
    return 0;
}

static int refresh_timers(struct timers *timers, struct error *error)
{
    timers->events.attributes.sample_period = timers->period;
    int opened = timers->program ? cpu_events_refresh(&timers->events, error) : 0;
    return MIN(opened, 0);
}

static int refresh(struct source *source, struct error *error)
{
    struct cpu_source *cpu = (struct cpu_source *)source;
    return refresh_timers(&cpu->busy, error) ?: refresh_timers(&cpu->idle, error);
}

static void plan_timers(struct timers *timers, const struct bpf_program *program,
                        const struct cpu_list *cpus, bool for_idle)
{
    timers->program = program;
    timers->events = (struct cpu_events){
        .attributes = {.type = PERF_TYPE_SOFTWARE,
                       .config = PERF_COUNT_SW_CPU_CLOCK,
                       .exclude_idle = !for_idle,
                       .exclude_user = for_idle,
                       .disabled = 1},
        .wanted = *cpus,
        .opened = attach_program,
        .owner = timers,
    };
}

static int attach(struct source *source, const struct cpu_list *cpus, struct error *error)
{
    struct cpu_source *cpu = (struct cpu_source *)source;
    struct cpu_bpf *skeleton = cpu->skeleton;
    if (source_share_globals(skeleton->maps.bss, skeleton->bss, error) < 0)
        return -ENOMEM;
    source->order = &skeleton->bss->thinning_order;
    follow_limit(cpu);
    plan_timers(&cpu->busy, skeleton->progs.sample_cpu, cpus, false);
    if (source->covers_idle_cpus && skeleton->rodata->sample_tag != WAIT_RUNNING)
        plan_timers(&cpu->idle, skeleton->progs.sample_idle_cpu, cpus, true);
    int status = refresh(source, error);
    if (status < 0)
        return status;
    cpu->stretch_count = random_u64();
    // After half a stretch, the count of samples strays as far below the true one as above it.
    start_stretch(cpu, clock_monotonic(), draw_stretch_length(cpu) / 2);
    return 0;
}

static void detach(struct source *source)
{
    struct cpu_source *cpu = (struct cpu_source *)source;
    cpu_events_close(&cpu->busy.events);
    cpu_events_close(&cpu->idle.events);
}

static void destroy(struct source *source)
{
    detach(source);
    cpu_bpf__destroy(((struct cpu_source *)source)->skeleton);
    closep(&((struct cpu_source *)source)->limit_file);
    free(source);
}

static int check_frequency(uint64_t frequency, int limit_file, struct error *error)
{
    uint64_t highest = highest_frequency(read_limit(limit_file));
    if (frequency <= highest)
        return 0;
    error_set(error, ERANGE, "the kernel would drop samples at %" PRIu64 " Hz", frequency);
    error_cure(error, "use --frequency %" PRIu64 ", or raise kernel.perf_event_max_sample_rate",
               highest);
    return -ERANGE;
}

struct source *cpu_source_new(uint64_t frequency, bool continuous, struct error *error)
{
    static const struct source_operations operations = {
        .attach = attach, .tend = tend, .refresh = refresh, .detach = detach, .free = destroy};
    AUTO_CLOSE int limit_file =
        open("/proc/sys/kernel/perf_event_max_sample_rate", O_RDONLY | O_CLOEXEC);
    // A daemon that is restarted has nobody to ask for another frequency.
    if (!continuous && check_frequency(frequency, limit_file, error) < 0)
        return NULL;
    struct cpu_bpf *skeleton = cpu_bpf__open();
    if (!skeleton) {
        error_sys(error, errno, "cannot open the built-in BPF programs");
        return NULL;
    }
    struct cpu_source *cpu = NEW(struct cpu_source);
    cpu->skeleton = skeleton;
    cpu->limit_file = TAKE_FD(limit_file);
    cpu->source = (struct source){
        .operations = &operations,
        .programs = skeleton->obj,
        .period = SECOND / frequency,
        .rate = frequency,
    };
    skeleton->rodata->period_nanoseconds = cpu->source.period;
    skeleton->rodata->tick_nanoseconds = clock_tick();
    return &cpu->source;
}

struct source *running_source_new(uint64_t frequency, struct error *error)
{
    struct source *source = cpu_source_new(frequency, false, error);
    if (source)
        ((struct cpu_source *)source)->skeleton->rodata->sample_tag = WAIT_RUNNING;
    return source;
}
