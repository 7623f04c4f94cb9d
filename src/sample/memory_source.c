#include "sample/memory_source.h"

#include "base/file.h"
#include "base/log.h"
#include "sample/thinning.h"

#include "memory.skel.h"

// The mean number of bytes from one sample to the next.
#define STRIDE (256 * KIB)
#define CONTINUOUS_STRIDE (512 * KIB)
// Captures in a second on one CPU, of one caller and of all. Up to twice as many are kept.
#define KIND_LIMIT 500
#define TOTAL_LIMIT 1500
#define CONTINUOUS_KIND_LIMIT 20
#define CONTINUOUS_TOTAL_LIMIT 40

struct memory_source {
    struct source source;
    struct memory_bpf *skeleton;
    int survey; // the iterator of the one under way, or -1
    bool said_failure;
};

static bool survey(struct source *source)
{
    struct memory_source *memory = (struct memory_source *)source;
    int result = source_survey_step(&memory->survey, memory->skeleton->links.survey_processes);
    if (result < 0)
        log_once(&memory->said_failure, "cannot look at the processes' memory: %s",
                 strerror(-result));
    return result > 0;
}

static int attach(struct source *source, UNUSED const struct cpu_list *cpus, struct error *error)
{
    struct memory_source *memory = (struct memory_source *)source;
    struct memory_bpf *skeleton = memory->skeleton;
    if (source_share_globals(skeleton->maps.bss, skeleton->bss, error) < 0)
        return -ENOMEM;
    source->order = &skeleton->bss->thinning_order;
    // No page is sampled before its end would be seen.
    if (!ATTACH(survey_processes) || !ATTACH(end_by_exec) || !ATTACH(end_by_exit) ||
        !ATTACH(take_pages) || !ATTACH(give_pages))
        return error_sys(error, errno, "cannot attach to the kernel's tracepoints for memory");
    return 0;
}

// The last survey is still to come.
static void detach(struct source *source)
{
    struct memory_bpf *skeleton = ((struct memory_source *)source)->skeleton;
    bpf_link__destroy(TAKE_PTR(skeleton->links.give_pages));
}

static void destroy(struct source *source)
{
    struct memory_source *memory = (struct memory_source *)source;
    closep(&memory->survey);
    memory_bpf__destroy(memory->skeleton);
    free(memory);
}

static void configure(struct memory_source *memory, bool continuous, bool is_for_command)
{
    struct memory_bpf *skeleton = memory->skeleton;
    unsigned page_shift = __builtin_ctz(getpagesize());
    skeleton->rodata_memory->memory = (struct memory_config){
        .page_shift = page_shift,
        .stride = memory->source.period >> page_shift,
        .cpu_count = libbpf_num_possible_cpus(),
        .wants_end_sums = !continuous,
        .is_for_command = is_for_command,
    };
    skeleton->rodata_thinning->thinning =
        continuous ? thinning_config(SECOND, CONTINUOUS_KIND_LIMIT, CONTINUOUS_TOTAL_LIMIT)
                   : thinning_config(SECOND, KIND_LIMIT, TOTAL_LIMIT);
    skeleton->rodata_thinning->thinning.takes_turns = true;
}

struct source *memory_source_new(bool continuous, bool is_for_command, struct error *error)
{
    static const struct source_operations operations = {
        .attach = attach, .survey = survey, .detach = detach, .free = destroy};
    struct memory_bpf *skeleton = memory_bpf__open();
    if (!skeleton) {
        error_sys(error, errno, "cannot open the built-in BPF programs");
        return NULL;
    }
    struct memory_source *memory = NEW(struct memory_source);
    *memory = (struct memory_source){
        .source = {.operations = &operations,
                   .programs = skeleton->obj,
                   .period = continuous ? CONTINUOUS_STRIDE : STRIDE,
                   .rate = continuous ? CONTINUOUS_TOTAL_LIMIT : TOTAL_LIMIT},
        .skeleton = skeleton,
        .survey = -1,
    };
    configure(memory, continuous, is_for_command);
    return &memory->source;
}
