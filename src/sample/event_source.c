#include "sample/event_source.h"

#include <sys/ioctl.h>

#include "base/text.h"
#include "sample/host_events.h"
#include "sample/thinning.h"

#include "counter.skel.h"
#include "tracepoint.skel.h"

// Captures in a second on one CPU, of one caller and of all. Up to twice as many are kept.
#define KIND_LIMIT 1000
#define TOTAL_LIMIT 2500

struct event_source {
    struct source source;
    struct host_event event;
    struct counter_bpf *counter; // one of these two
    struct tracepoint_bpf *tracepoint;
    VEC(struct cpu_events) parts;
};

static int attach_counter(void *owner, struct cpu_event *event, struct error *error)
{
    const struct event_source *self = owner;
    int program = bpf_program__fd(self->counter->progs.sample_counter);
    if (ioctl(event->fd, PERF_EVENT_IOC_SET_BPF, program) < 0 ||
        ioctl(event->fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
        return error_sys(error, errno, "cannot attach the sampler to CPU %u", event->cpu);
    // That is how a pinned event says that it got no counter.
    uint64_t reading[2];
    if (read(event->fd, reading, sizeof(reading)) == 0)
        return error_set(error, EBUSY,
                         "CPU %u has no counter free for %s (end other profilers, or set "
                         "kernel.nmi_watchdog to 0)",
                         event->cpu, self->source.event);
    return 0;
}

// The program then runs on every CPU, whatever becomes of this one. The event itself stays off.
static int attach_tracepoint(void *owner, struct cpu_event *event, struct error *error)
{
    const struct event_source *self = owner;
    int program = bpf_program__fd(self->tracepoint->progs.sample_tracepoint);
    if (ioctl(event->fd, PERF_EVENT_IOC_SET_BPF, program) == 0)
        return 0;
    if (errno == EINVAL)
        return error_set(error, EINVAL,
                         "%s was added to tracefs, and is not one of the kernel's tracepoints (for "
                         "a function, use --probe)",
                         self->source.event);
    return error_sys(error, errno, "cannot attach to %s", self->source.event);
}

static int open_parts(struct event_source *self, struct error *error)
{
    int result = 0;
    VEC_FOREACH (part, &self->parts)
        result = result < 0 ? result : cpu_events_refresh(part, error);
    return MIN(result, 0);
}

static int refresh(struct source *source, struct error *error)
{
    struct event_source *self = (struct event_source *)source;
    return self->counter ? open_parts(self, error) : 0;
}

static struct cpu_list first_online_cpu(void)
{
    struct cpu_list online, first = {0};
    cpu_list_read("online", &online);
    for (size_t i = 0; i < ARRAY_SIZE(online.bits) && !cpu_list_count(&first); i++)
        first.bits[i] = online.bits[i] & -online.bits[i];
    return first;
}

static int attach(struct source *source, const struct cpu_list *cpus, struct error *error)
{
    struct event_source *self = (struct event_source *)source;
    struct counter_bpf *counter = self->counter;
    struct tracepoint_bpf *tracepoint = self->tracepoint;
    if (source_share_globals(counter ? counter->maps.bss : tracepoint->maps.bss,
                             counter ? (void *)counter->bss : tracepoint->bss, error) < 0)
        return -ENOMEM;
    source->order = counter ? &counter->bss->thinning_order : &tracepoint->bss->thinning_order;
    *(counter ? &counter->bss->covers_idle_cpus : &tracepoint->bss->covers_idle_cpus) =
        source->covers_idle_cpus;
    VEC_FOREACH (part, &self->event.spec.parts) {
        struct cpu_events events = {.attributes = part->attributes,
                                    .wanted = counter ? *cpus : first_online_cpu(),
                                    .opened = counter ? attach_counter : attach_tracepoint,
                                    .owner = self};
        for (size_t i = 0; i < ARRAY_SIZE(events.wanted.bits); i++)
            events.wanted.bits[i] &= part->cpus.bits[i];
        vec_push(&self->parts, events);
    }
    return open_parts(self, error);
}

static void detach(struct source *source)
{
    struct event_source *self = (struct event_source *)source;
    VEC_FOREACH (part, &self->parts)
        cpu_events_close(part);
    vec_free(&self->parts);
}

static void destroy(struct source *source)
{
    struct event_source *self = (struct event_source *)source;
    detach(source);
    counter_bpf__destroy(self->counter);
    tracepoint_bpf__destroy(self->tracepoint);
    host_event_free(&self->event);
    free(self);
}

static int open_programs(struct event_source *self, struct error *error)
{
    const struct event_spec *spec = &self->event.spec;
    struct thinning_config thinning = thinning_config(SECOND, KIND_LIMIT, TOTAL_LIMIT);
    thinning.takes_turns = thinning.shuffles_turns = true;
    if (spec->class == EVENT_TRACEPOINT && (self->tracepoint = tracepoint_bpf__open())) {
        self->source.programs = self->tracepoint->obj;
        self->tracepoint->rodata_thinning->thinning = thinning;
        // At the edge of a system call it is always the same.
        self->tracepoint->rodata->wants_kernel_stack =
            !text_after(spec->name, "syscalls:") && !text_after(spec->name, "raw_syscalls:");
    } else if (spec->class != EVENT_TRACEPOINT && (self->counter = counter_bpf__open())) {
        self->source.programs = self->counter->obj;
        self->counter->rodata_thinning->thinning = thinning;
        self->counter->rodata->sees_each_event = spec->class == EVENT_SOFTWARE;
    } else {
        return error_sys(error, errno, "cannot open the built-in BPF programs");
    }
    return 0;
}

struct source *event_source_new(const char *name, uint64_t frequency, struct error *error)
{
    static const struct source_operations operations = {
        .attach = attach, .refresh = refresh, .detach = detach, .free = destroy};
    struct event_source *self = NEW(struct event_source);
    self->source = (struct source){.operations = &operations, .period = 1};
    if (host_event_find(name, frequency, &self->event, error) < 0 ||
        open_programs(self, error) < 0) {
        destroy(&self->source);
        return NULL;
    }
    self->source.event = self->event.spec.name;
    self->source.rate = self->event.spec.parts.items[0].attributes.freq ? frequency : TOTAL_LIMIT;
    return &self->source;
}
