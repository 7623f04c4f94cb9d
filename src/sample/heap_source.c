#include "sample/heap_source.h"

#include <assert.h>
#include <bpf/bpf.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "base/capability.h"
#include "base/file.h"
#include "sample/thinning.h"

#include "allocation.skel.h"

// What OpenTelemetry's design asks of a sampler. Samples carry their own weights.
#define USUAL_INTERVAL (512 * KIB)
// The kernel only tries the lock on profd's mappings, which its other threads take.
#define IDENTIFYING_TRIES 1000

// Captures in a second: of one caller, of one process, and of all on one CPU. Up to twice as many
// are kept. A process that allocates 1 GiB a second fires 2,048.
struct limits {
    uint32_t kind, process, total;
    uint32_t expected; // the ring is sized for this
};

static const struct limits recording_limits = {4096, 8192, 10000, 4096};
static const struct limits continuous_limits = {25, 50, 150, 10};

struct heap_source {
    struct source source;
    struct allocation_bpf *skeleton;
    bool is_multi;
    int go_survey, survey; // the iterator of the one under way, or -1
    uint64_t attachment_count;
    struct breakpoints files[MAX_HEAP_FILES];
};

struct heap_source *heap_source_of(const struct source *source)
{
    return (struct heap_source *)source;
}

static bool follows_any(const struct heap_source *heap)
{
    return bpf_map_get_next_key(bpf_map__fd(heap->skeleton->maps.followed), NULL, &(uint64_t){0}) ==
           0;
}

static bool survey(struct source *source)
{
    struct heap_source *heap = heap_source_of(source);
    if (heap->survey < 0 &&
        source_survey_step(&heap->go_survey, heap->skeleton->links.survey_go) > 0)
        return true;
    return (heap->survey >= 0 || follows_any(heap)) &&
           source_survey_step(&heap->survey, heap->skeleton->links.survey_heaps) > 0;
}

static int attach(struct source *source, UNUSED const struct cpu_list *cpus, struct error *error)
{
    struct allocation_bpf *skeleton = heap_source_of(source)->skeleton;
    if (source_share_globals(skeleton->maps.bss, skeleton->bss, error) < 0)
        return -ENOMEM;
    source->order = &skeleton->bss->thinning_order;
    if (!ATTACH(survey_heaps) || !ATTACH(list_targets) || !ATTACH(end_heap_by_exec) ||
        !ATTACH(end_heap_by_exit) || !ATTACH(survey_go) ||
        (bpf_program__autoload(skeleton->progs.meet_go) && !ATTACH(meet_go)))
        return error_sys(error, errno, "cannot attach to the kernel's tracepoints for heaps");
    skeleton->bss->is_counting = true;
    return 0;
}

// Taking the probes out can wait for any process that has them.
static void detach(struct source *source)
{
    heap_source_of(source)->skeleton->bss->is_counting = false;
}

static void destroy(struct source *source)
{
    struct heap_source *heap = heap_source_of(source);
    for (size_t i = 0; i < MAX_HEAP_FILES; i++)
        breakpoints_detach(&heap->files[i]);
    closep(&heap->go_survey);
    closep(&heap->survey);
    allocation_bpf__destroy(heap->skeleton);
    free(heap);
}

struct source *heap_source_new(bool continuous, struct error *error)
{
    static const struct source_operations operations = {
        .attach = attach, .survey = survey, .detach = detach, .free = destroy};
    struct allocation_bpf *skeleton = allocation_bpf__open();
    if (!skeleton) {
        error_sys(error, errno, "cannot open the built-in BPF programs");
        return NULL;
    }
    const struct limits *limits = continuous ? &continuous_limits : &recording_limits;
    skeleton->rodata_thinning->thinning = thinning_config(SECOND, limits->kind, limits->total);
    skeleton->rodata->process_limit = thinning_config(SECOND, limits->process, 0).kind_limit;
    skeleton->rodata->wants_all_exits = !continuous;
    bpf_program__set_autoload(skeleton->progs.meet_go, !continuous);
    // A daemon does without uprobes until it finds a file that needs them.
    struct breakpoints in_files = {0};
    if (breakpoints_prepare(&in_files, skeleton->obj, error) < 0 && !continuous) {
        allocation_bpf__destroy(skeleton);
        return NULL;
    }
    struct heap_source *heap = NEW(struct heap_source);
    *heap = (struct heap_source){.source = {.operations = &operations,
                                            .programs = skeleton->obj,
                                            .period = USUAL_INTERVAL,
                                            .rate = limits->expected},
                                 .skeleton = skeleton,
                                 .is_multi = in_files.is_multi,
                                 .go_survey = -1,
                                 .survey = -1};
    return &heap->source;
}

// ---- Files ----

int heap_source_list_targets(struct heap_source *source, pid_list *threads)
{
    AUTO_CLOSE int list = bpf_iter_create(bpf_link__fd(source->skeleton->links.list_targets));
    AUTO_BUFFER ids = {0};
    int result = list < 0 ? list : fd_read_all(list, PID_LIMIT * sizeof(pid_t), &ids);
    vec_append(threads, ids.data, ids.size / sizeof(pid_t));
    return result;
}

static bool ask(const struct bpf_program *program, uint64_t argument)
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &argument, .ctx_size_in = sizeof(argument));
    return bpf_prog_test_run_opts(bpf_program__fd(program), &run) == 0 && run.retval;
}

bool heap_source_identify(struct heap_source *source, int fd, struct real_file *file)
{
    void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
    if (page == MAP_FAILED)
        return false;
    int tries = 0;
    while (!ask(source->skeleton->progs.identify_file, (uintptr_t)page) &&
           ++tries < IDENTIFYING_TRIES)
        usleep(MILLISECOND / MICROSECOND);
    munmap(page, 1);
    *file = source->skeleton->bss->identified;
    return tries < IDENTIFYING_TRIES;
}

bool heap_source_is_mapped(struct heap_source *source, const struct real_file *file)
{
    return ask(source->skeleton->progs.is_file_mapped, file->inode);
}

// Frees come first, so that none is missed.
static int list_sites(struct heap_source *source, unsigned index, const struct heap_traits *traits,
                      struct breakpoints *breakpoints)
{
    bool has_frees = false;
    for (size_t i = 0; i < traits->site_count; i++)
        has_frees |= traits->sites[i].is_free;
    for (uint32_t i = 0; i < traits->site_count; i++) {
        const struct heap_site *site = &traits->sites[i];
        struct attached_site attached = {.is_free = site->is_free,
                                         .hides_file = traits->is_library && traits->has_malloc,
                                         .has_frees = has_frees};
        memcpy(attached.arguments, site->arguments, sizeof(attached.arguments));
        uint32_t key = index * MAX_HEAP_SITES + i;
        if (bpf_map_update_elem(bpf_map__fd(source->skeleton->maps.sites), &key, &attached, 0) < 0)
            return -errno;
        struct breakpoint added = {site->offset, .cookie = key, .semaphore = site->semaphore};
        vec_splice(&breakpoints->list, site->is_free ? 0 : i, 0, &added, 1);
    }
    return 0;
}

int heap_source_attach(struct heap_source *source, unsigned index, int fd,
                       const struct heap_traits *traits, struct error *error)
{
    assert(index < MAX_HEAP_FILES && !source->files[index].links.count);
    struct breakpoints *breakpoints = &source->files[index];
    *breakpoints = (struct breakpoints){.file = fd, .is_multi = source->is_multi};
    source->skeleton->bss->file_serials[index] =
        ++source->attachment_count * MAX_HEAP_FILES + index;
    int result = list_sites(source, index, traits, breakpoints);
    if (result < 0) {
        error_sys(error, -result, "cannot fill the table of probes");
    } else {
        ADMIN_SCOPE;
        result = breakpoints_attach(breakpoints,
                                    bpf_program__fd(source->skeleton->progs.hit_heap_probe), error);
    }
    VEC_FOREACH (breakpoint, &breakpoints->list) {
        if (breakpoint->is_refused)
            result = error_set(error, ENOTSUP, "the kernel allows no probe at offset %#" PRIx64,
                               breakpoint->offset);
    }
    vec_free(&breakpoints->list);
    if (result < 0)
        heap_source_detach(source, index);
    return result;
}

void heap_source_detach(struct heap_source *source, unsigned index)
{
    source->skeleton->bss->file_serials[index] = 0;
    breakpoints_detach(&source->files[index]);
}
