#include "sample/sampler.h"

#include <assert.h>
#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "sample/cgroup_filter.h"
#include "sample/descendants.h"
#include "sample/host.h"
#include "sample/ring_record.h"

// The ring holds a few of the deepest stacks, or all that a quarter of a second brings. A daemon
// keeps its ring for ever and makes do with half: 16 MiB for 256 CPUs.
#define MIN_RING_SIZE (4 * MIB)
#define MAX_RING_SIZE (256 * MIB)
#define TYPICAL_SAMPLE_SIZE (16 * KIB)
#define RING_SECONDS_DIVISOR 4
#define CONTINUOUS_RING_SECONDS_DIVISOR 8
// A ring of this many times the wanted size takes seconds to fill.
#define ROOMY_RING_FACTOR 16
#define SIDEBAND_RING_SIZE (512 * KIB)
#define SMALL_SIDEBAND_RING_SIZE (64 * KIB)
// A daemon shares this much among the CPUs, within those two sizes.
#define DAEMON_SIDEBAND_BUDGET MIB
// The longest that a sample may take from its timestamp to its place in the ring.
#define DELIVERY_MARGIN (20 * MILLISECOND)
// Drains come in bursts, and each listed cgroup takes a path lookup.
#define CGROUP_PERIOD (100 * MILLISECOND)
#define HOTPLUG_PERIOD SECOND
// A suspend takes CPUs offline without a device event.
#define FULL_HOTPLUG_PERIOD (30 * SECOND)
// A slot in which heap frames are gathered is held for microseconds, so at a low rate few will do.
#define MAX_CONTINUOUS_HEAP_SCRATCHES 16
// Marks that descriptor's events; all others have 0.
#define ALSO_WATCHED 1

// The first source that has one of these maps creates it, and the others use the same.
static const char *const shared_maps[] = {
    "samples",        "seen_programs",   "heap_plans",    "familiar_programs", "target_pids",
    "heap_scratches", "cgroup_verdicts", "program_plans", "planned_shapes",    "stack_windows",
    "recipes",        "kept_sections",   "dismissals",    "open_waits"};

struct sampler {
    VEC(struct source *) sources; // with their partners
    struct source *by_index[MAX_SOURCES];
    struct sideband *sideband;
    struct cgroup_filter *cgroups;
    struct ring_buffer *ring;
    struct bpf_link *fork_link;
    uint64_t *target_pids; // the BPF bitmap; NULL unless PIDs are the targets
    struct cpu_list cpus;
    size_t cpu_count, ring_size;
    int possible_cpus;
    long max_kernel_depth;
    int epoll, interruption;
    int device_event_count; // the file, or -1
    uint32_t sources_to_survey;
    bool stopped;
    bool said_hotplug_failure;
    uint64_t next_cgroup_update, next_hotplug, next_full_hotplug;
    long device_events;

    struct sample_stream stream;
    const struct sample_consumer *consumer; // during a drain
    uint64_t drain_start;
};

static struct bpf_map *map_of(const struct source *source, const char *name)
{
    struct bpf_map *map = bpf_object__find_map_by_name(source->programs, name);
    assert(map);
    return map;
}

// One of `shared_maps`.
static struct bpf_map *find_map(const struct sampler *sampler, const char *name)
{
    return map_of(sampler->sources.items[0], name);
}

static void deliver_change(void *context, const struct change *change)
{
    const struct sampler *sampler = context;
    if (!sampler->target_pids || !change->pid ||
        (change->pid > 0 && change->pid < PID_LIMIT &&
         pid_set_has(sampler->target_pids, change->pid)))
        sampler->consumer->change(sampler->consumer->context, change);
}

static int deliver_sample(void *context, void *data, size_t size)
{
    struct sampler *sampler = context;
    struct sample sample = {0};
    if (size == sizeof(struct sample_note))
        sampler->consumer->note(sampler->consumer->context, data);
    if (size == sizeof(struct memory_note)) {
        const struct memory_note *note = data;
        sampler->consumer->memory_note(sampler->consumer->context, note);
        return note->time > sampler->drain_start ? -EINTR : 0;
    }
    if (!ring_record_split(data, size, &sample))
        return 0;
    ring_record_prefetch_next(data, size);
    sample.is_kernel_stack_cut =
        sample.record->flags & SAMPLE_IN_KERNEL && sample.kernel_depth >= sampler->max_kernel_depth;
    FOR_EACH_PART (source, sampler->by_index[sample.source]) {
        if (source->operations->adjust)
            source->operations->adjust(source, &sample);
    }
    sideband_deliver(sampler->sideband, sample.record->time, deliver_change, sampler);
    sampler->consumer->sample(sampler->consumer->context, &sample);
    // On a busy host the ring may never be empty, and libbpf would not return.
    return sample.record->time > sampler->drain_start ? -EINTR : 0;
}

// Asking the CPUs interrupts each of them, and the kernel's count of device events is cheap.
static bool may_have_hotplugged(struct sampler *sampler, uint64_t now)
{
    if (now < sampler->next_hotplug)
        return false;
    sampler->next_hotplug = now + HOTPLUG_PERIOD;
    long before = sampler->device_events;
    bool has_news = fd_read_number(sampler->device_event_count, &sampler->device_events) < 0 ||
                    sampler->device_events != before;
    if (!has_news && now < sampler->next_full_hotplug)
        return false;
    // It takes a second look to see that the event of a CPU which went and came back stands still.
    sampler->next_full_hotplug = has_news ? now : now + FULL_HOTPLUG_PERIOD;
    return true;
}

static void follow_hotplug(struct sampler *sampler)
{
    struct error error;
    int result = sideband_refresh(sampler->sideband, &error);
    VEC_FOREACH (source, &sampler->sources) {
        if (result >= 0 && (*source)->operations->refresh)
            result = (*source)->operations->refresh(*source, &error);
    }
    if (result < 0)
        log_once(&sampler->said_hotplug_failure, "%s", error.text);
    struct cpu_list online;
    cpu_list_read("online", &online);
    for (size_t i = 0; i < ARRAY_SIZE(online.bits); i++)
        online.bits[i] &= sampler->cpus.bits[i];
    sampler->cpu_count = cpu_list_count(&online);
}

static void update_cgroups(struct sampler *sampler)
{
    cgroup_filter_update(sampler->cgroups, bpf_map__fd(find_map(sampler, "cgroup_verdicts")));
    sampler->next_cgroup_update = clock_monotonic() + CGROUP_PERIOD;
}

// The ring is emptied between its steps, as it may not hold a record of every process.
static void survey(struct sampler *sampler, struct source *source)
{
    for (bool goes_on = true; goes_on;) {
        goes_on = source->operations->survey(source);
        sampler->drain_start = clock_monotonic();
        sideband_fetch(sampler->sideband);
        ring_buffer__consume(sampler->ring);
    }
}

static uint64_t drain(void *context, const struct sample_consumer *consumer)
{
    struct sampler *sampler = context;
    uint64_t now = clock_monotonic(), settled = sampler->stopped ? now : now - DELIVERY_MARGIN;
    sampler->consumer = consumer;
    sampler->drain_start = now;
    sideband_fetch(sampler->sideband);
    ring_buffer__consume(sampler->ring);
    VEC_FOREACH (source, &sampler->sources) {
        if ((*source)->operations->survey && sampler->sources_to_survey >> (*source)->index & 1)
            survey(sampler, *source);
    }
    sampler->sources_to_survey = 0;
    sideband_deliver(sampler->sideband, settled, deliver_change, sampler);
    if (sampler->stopped)
        return settled;

    if (now >= sampler->next_cgroup_update)
        update_cgroups(sampler);
    VEC_FOREACH (source, &sampler->sources) {
        if ((*source)->operations->tend)
            (*source)->operations->tend(*source, clock_monotonic(),
                                        consumer->backlog(consumer->context));
    }
    if (may_have_hotplugged(sampler, now))
        follow_hotplug(sampler);
    return settled;
}

static void peek(void *context, pid_t pid, change_visitor *visit, void *visit_context)
{
    sideband_peek(((struct sampler *)context)->sideband, pid, visit, visit_context);
}

static void expect(void *context, pid_t pid)
{
    struct sampler *sampler = context;
    uint32_t slot = pid % SEEN_SLOTS;
    struct seen_process none = {0};
    bpf_map_update_elem(bpf_map__fd(find_map(sampler, "seen_programs")), &slot, &none, BPF_ANY);
}

static void excuse(void *context, uint64_t program, uint64_t until)
{
    uint32_t slot = familiar_slot(program);
    struct familiar_program entry = {.key = program, .until = until};
    bpf_map_update_elem(bpf_map__fd(find_map(context, "familiar_programs")), &slot, &entry,
                        BPF_ANY);
}

static void set_window(void *context, const struct sample_record *record, size_t chunks)
{
    uint32_t slot = record->pid % SEEN_SLOTS;
    struct stack_window window = {.process = stack_window_owner(record->pid, record->start_stack),
                                  .chunks = chunks};
    bpf_map_update_elem(bpf_map__fd(find_map(context, "stack_windows")), &slot, &window, BPF_ANY);
}

static void dismiss(void *context, const struct sample_record *record)
{
    uint32_t slot = record->pid % SEEN_SLOTS;
    uint64_t key = dismissal_key(record->pid, record->start_stack, record->cgroup_id, record->comm);
    bpf_map_update_elem(bpf_map__fd(find_map(context, "dismissals")), &slot, &key, BPF_ANY);
}

static void renew(void *context, const struct sample *sample)
{
    struct sampler *sampler = context;
    VEC_FOREACH (source, &sampler->sources) {
        if ((*source)->index == sample->source && (*source)->operations->renew)
            (*source)->operations->renew(*source, sample->record->weight.open_id);
    }
}

const struct sample_stream *sampler_stream(struct sampler *sampler)
{
    if (!sampler->stream.context)
        sampler->stream = (struct sample_stream){
            .drain = drain,
            .peek = peek,
            .expect = expect,
            .excuse = excuse,
            .set_window = set_window,
            .dismiss = dismiss,
            .renew = renew,
            .context = sampler,
            .heap_plans = {.processes = bpf_map__fd(find_map(sampler, "heap_plans")),
                           .programs = bpf_map__fd(find_map(sampler, "program_plans")),
                           .shapes = bpf_map__fd(find_map(sampler, "planned_shapes")),
                           .recipes = bpf_map__fd(find_map(sampler, "recipes")),
                           .kept_sections = bpf_map__fd(find_map(sampler, "kept_sections"))}};
    return &sampler->stream;
}

static size_t size_of_map(const struct sampler *sampler, const char *name)
{
    const struct bpf_map *map = find_map(sampler, name);
    return (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
}

bool sampler_wait(struct sampler *sampler, uint64_t deadline)
{
    struct epoll_event events[16];
    VEC_FOREACH (source, &sampler->sources) {
        if ((*source)->next_tending && !sampler->stopped)
            deadline = MIN(deadline, (*source)->next_tending);
    }
    int count =
        epoll_wait(sampler->epoll, events, ARRAY_SIZE(events), clock_poll_timeout(deadline));
    return count != 1 || events[0].data.u32 != ALSO_WATCHED;
}

void sampler_interrupt(struct sampler *sampler)
{
    eventfd_write(sampler->interruption, 1);
}

void sampler_ask_for_survey(struct sampler *sampler, uint32_t sources)
{
    sampler->sources_to_survey |= sources;
}

void sampler_stop(struct sampler *sampler)
{
    assert(!sampler->stopped);
    VEC_FOREACH (source, &sampler->sources)
        (*source)->operations->detach(*source);
    sampler->stopped = true;
}

struct sampler_stats sampler_stats(const struct sampler *sampler)
{
    struct sampler_stats stats = {
        .cpus = sampler->cpu_count,
        .buffer_bytes = sampler->ring_size + sideband_ring_bytes(sampler->sideband) +
                        size_of_map(sampler, "heap_plans") + size_of_map(sampler, "program_plans") +
                        size_of_map(sampler, "heap_scratches") +
                        size_of_map(sampler, "seen_programs") + size_of_map(sampler, "recipes") +
                        size_of_map(sampler, "kept_sections") +
                        size_of_map(sampler, "stack_windows") + size_of_map(sampler, "dismissals") +
                        (sampler->target_pids ? PID_LIMIT / 8 : 0),
    };
    AUTO_FREE struct capture_counters *each = xcalloc(sampler->possible_cpus, sizeof(*each));
    VEC_FOREACH (source, &sampler->sources) {
        struct capture_counters *sum = &stats.sources[(*source)->index];
        bpf_map_lookup_elem(bpf_map__fd(map_of(*source, "counters")), &(uint32_t){0}, each);
        for (int cpu = 0; cpu < sampler->possible_cpus; cpu++) {
            sum->ring_full += each[cpu].ring_full;
            sum->unusable += each[cpu].unusable;
            sum->nanoseconds += each[cpu].nanoseconds;
            for (int cause = 0; cause < THINNING_CAUSE_COUNT; cause++)
                sum->thinned[cause] += each[cpu].thinned[cause];
        }
    }
    return stats;
}

static int choose_cpus(struct sampler *sampler, const struct sampler_options *options,
                       struct error *error)
{
    struct cpu_list online, isolated = {0}, tickless = {0};
    cpu_list_read("online", &online);
    if (options->cpus && cpu_list_parse(options->cpus, &sampler->cpus, error) < 0)
        return -EINVAL;
    if (options->skip_isolated_cpus) {
        cpu_list_read("isolated", &isolated);
        cpu_list_read("nohz_full", &tickless);
    }
    for (size_t i = 0; i < ARRAY_SIZE(online.bits); i++) {
        if (!options->cpus)
            sampler->cpus.bits[i] = ~(isolated.bits[i] | tickless.bits[i]);
        online.bits[i] &= sampler->cpus.bits[i];
    }
    sampler->cpu_count = cpu_list_count(&online);
    sampler->possible_cpus = libbpf_num_possible_cpus();
    if (sampler->possible_cpus <= 0)
        return error_set(error, ENOENT, "cannot count the CPUs (mount /sys)");
    if (!sampler->cpu_count)
        return error_set(error, EINVAL, "none of the chosen CPUs is online (see lscpu)");
    return 0;
}

static int share_map(const struct sampler *sampler, struct source *source, const char *name)
{
    struct bpf_map *own = bpf_object__find_map_by_name(source->programs, name);
    for (struct source **earlier = sampler->sources.items; own && *earlier != source; earlier++) {
        const struct bpf_map *map = bpf_object__find_map_by_name((*earlier)->programs, name);
        if (map)
            return bpf_map__reuse_fd(own, bpf_map__fd(map));
    }
    return 0;
}

static int load_source(struct sampler *sampler, struct source *source, struct capture_config config,
                       struct error *error)
{
    bool is_first = source == sampler->sources.items[0];
    config.source = source->index;
    bpf_map__set_initial_value(map_of(source, ".rodata.capture"), &config, sizeof(config));
    for (size_t i = 0; i < ARRAY_SIZE(shared_maps); i++) {
        int result = share_map(sampler, source, shared_maps[i]);
        if (result < 0)
            return error_sys(error, -result, "cannot share the BPF map %s", shared_maps[i]);
    }
    bpf_program__set_autoload(bpf_object__find_program_by_name(source->programs, "follow_forks"),
                              is_first && config.only_target_pids);
    int result = bpf_object__load(source->programs);
    return result < 0 ? host_explain_load_failure(-result, error) : 0;
}

// Small batches are still in the CPU's cache, and leave the rest of the ring for a stall. Where
// samples come slowly neither counts, and each wake-up finds profd's memory cold. Thinning begins
// at half of the ring.
static size_t wake_threshold(size_t ring_size, size_t wanted_size)
{
    return ring_size / 8 * (ring_size >= ROOMY_RING_FACTOR * wanted_size ? 3 : 1);
}

static int load_programs(struct sampler *sampler, const struct sampler_options *options,
                         struct error *error)
{
    uint64_t rate = 0;
    VEC_FOREACH (source, &sampler->sources)
        rate += (*source)->rate;
    size_t wanted = sampler->cpu_count * rate * TYPICAL_SAMPLE_SIZE /
                    (options->continuous ? CONTINUOUS_RING_SECONDS_DIVISOR : RING_SECONDS_DIVISOR);
    for (sampler->ring_size = MIN_RING_SIZE; sampler->ring_size < MIN(wanted, MAX_RING_SIZE);)
        sampler->ring_size *= 2;
    struct capture_config config = {
        .started_at = clock_monotonic(),
        .wake_threshold = wake_threshold(sampler->ring_size, wanted),
        .heap_scratch_count = MIN(sampler->cpu_count + 1,
                                  options->continuous ? MAX_CONTINUOUS_HEAP_SCRATCHES : UINT32_MAX),
        .only_target_pids = options->pid_count > 0,
        .follows_children = !options->no_children,
        .filter_cgroups = options->cgroups->count || options->excluded_cgroups->count,
        .only_included_cgroups = options->cgroups->count > 0,
        .has_dismissals = options->dismisses,
        .copies_stack_end = options->wants_exec_paths,
        .has_cgroup_v1 = !text_equal(cgroup_v2_root(), "/sys/fs/cgroup"),
    };
    if (host_pid_namespace(&config.pid_namespace, error) < 0)
        return -ENOENT;
    if (config.pid_namespace && !options->pid_count)
        log_message("in a private PID namespace, so only a part of the host is visible");

    bpf_map__set_max_entries(find_map(sampler, "samples"), sampler->ring_size);
    bpf_map__set_max_entries(find_map(sampler, "heap_scratches"), config.heap_scratch_count);
    if (!options->pid_count)
        bpf_map__set_max_entries(find_map(sampler, "target_pids"), 1);
    if (!options->dismisses)
        bpf_map__set_max_entries(find_map(sampler, "dismissals"), 1);
    int result = 0;
    VEC_FOREACH (source, &sampler->sources) {
        (*source)->covers_idle_cpus = !config.pid_namespace && !config.only_target_pids &&
                                      !config.only_included_cgroups && !options->is_narrowed;
        result = result ?: load_source(sampler, *source, config, error);
    }
    return result;
}

static int follow_pids(struct sampler *sampler, const struct sampler_options *options,
                       struct error *error)
{
    uint64_t *bits = mmap(NULL, PID_LIMIT / 8, PROT_READ | PROT_WRITE, MAP_SHARED,
                          bpf_map__fd(find_map(sampler, "target_pids")), 0);
    if (bits == MAP_FAILED)
        return error_sys(error, errno, "cannot map the table of target processes");
    sampler->target_pids = bits;
    for (size_t i = 0; i < options->pid_count; i++)
        pid_set_add(bits, options->pids[i] % PID_LIMIT);
    // Forks are followed first, so that a child is either seen in /proc or added as it starts.
    sampler->fork_link = bpf_program__attach(
        bpf_object__find_program_by_name(sampler->sources.items[0]->programs, "follow_forks"));
    if (!sampler->fork_link)
        return error_sys(error, errno, "cannot follow forks");
    return options->no_children ? 0 : pid_set_add_descendants(bits, error);
}

static int open_rings(struct sampler *sampler, const struct sampler_options *options,
                      struct error *error)
{
    int samples = bpf_map__fd(find_map(sampler, "samples"));
    struct epoll_event on_edge = {.events = EPOLLIN | EPOLLET};
    sampler->epoll = epoll_create1(EPOLL_CLOEXEC);
    sampler->interruption = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    sampler->ring = ring_buffer__new(samples, deliver_sample, sampler, NULL);
    if (!sampler->ring || epoll_ctl(sampler->epoll, EPOLL_CTL_ADD, samples, &on_edge) < 0 ||
        epoll_ctl(sampler->epoll, EPOLL_CTL_ADD, sampler->interruption, &on_edge) < 0 ||
        (options->also_watched >= 0 &&
         epoll_ctl(sampler->epoll, EPOLL_CTL_ADD, options->also_watched,
                   &(struct epoll_event){.events = EPOLLIN, .data.u32 = ALSO_WATCHED}) < 0))
        return error_sys(error, errno, "cannot open the ring of samples");

    size_t ring_size = SIDEBAND_RING_SIZE;
    while (options->continuous && ring_size > SMALL_SIDEBAND_RING_SIZE &&
           ring_size * sampler->cpu_count > DAEMON_SIDEBAND_BUDGET)
        ring_size /= 2;
    struct sideband_options sideband = {
        .ring_size = ring_size,
        .sampled = &sampler->cpus,
        .epoll = sampler->epoll,
    };
    sampler->sideband = sideband_new(&sideband, error);
    return sampler->sideband ? 0 : -EIO;
}

static int start(struct sampler *sampler, const struct sampler_options *options,
                 struct error *error)
{
    int result = options->allow_unsafe_kernel ? 0 : host_check_kernel(error);
    if (result < 0)
        return result;
    sampler->cgroups =
        cgroup_filter_new(options->cgroups, options->excluded_cgroups, options->continuous, error);
    if (!sampler->cgroups)
        return -ENOENT;
    result = choose_cpus(sampler, options, error);
    result = result ?: load_programs(sampler, options, error);
    result = result ?: open_rings(sampler, options, error);
    if (result == 0 && options->pid_count)
        result = follow_pids(sampler, options, error);
    if (result < 0)
        return result;
    // It cannot change now that the programs are loaded.
    long depth = MAX_KERNEL_FRAMES;
    file_read_number("/proc/sys/kernel/perf_event_max_stack", &depth);
    sampler->max_kernel_depth = MIN(depth, MAX_KERNEL_FRAMES);
    update_cgroups(sampler);
    sampler->next_hotplug = clock_monotonic() + HOTPLUG_PERIOD;
    VEC_FOREACH (source, &sampler->sources) {
        if ((result = (*source)->operations->attach(*source, &sampler->cpus, error)) < 0)
            return result;
    }
    return 0;
}

struct sampler *sampler_new(struct source *const *sources, size_t count,
                            const struct sampler_options *options, struct error *error)
{
    assert(count > 0);
    struct sampler *sampler = NEW(struct sampler);
    *sampler = (struct sampler){.epoll = -1,
                                .interruption = -1,
                                .device_event_count =
                                    open("/sys/kernel/uevent_seqnum", O_RDONLY | O_CLOEXEC)};
    for (size_t i = 0; i < count; i++) {
        assert(sources[i]->index < MAX_SOURCES && !sampler->by_index[sources[i]->index]);
        sampler->by_index[sources[i]->index] = sources[i];
        FOR_EACH_PART (part, sources[i]) {
            part->index = sources[i]->index;
            vec_push(&sampler->sources, part);
        }
    }
    if (start(sampler, options, error) < 0) {
        sampler_free(sampler);
        return NULL;
    }
    return sampler;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    bpf_link__destroy(sampler->fork_link);
    ring_buffer__free(sampler->ring);
    for (size_t i = 0; i < MAX_SOURCES; i++)
        source_free(sampler->by_index[i]);
    vec_free(&sampler->sources);
    if (sampler->sideband)
        sideband_free(sampler->sideband);
    if (sampler->cgroups)
        cgroup_filter_free(sampler->cgroups);
    if (sampler->target_pids)
        munmap(sampler->target_pids, PID_LIMIT / 8);
    closep(&sampler->epoll);
    closep(&sampler->interruption);
    closep(&sampler->device_event_count);
    free(sampler);
}
