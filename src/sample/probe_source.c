#include "sample/probe_source.h"

#include <assert.h>
#include <bpf/bpf.h>
#include <elf.h>

#include "base/intern.h"
#include "sample/breakpoints.h"
#include "sample/thinning.h"
#include "site/listing.h"

#include "probe.skel.h"

// Captures in a second on one CPU, of one site in one frame and of all, which the functions share.
// Up to twice as many are kept, so a burst of several thousand calls has every stack.
#define KIND_LIMIT 4096
#define TOTAL_LIMIT 10000
// The ids of a function's open samples count on from its first tag, shifted by this.
#define SAMPLE_ID_BITS 40

struct placed_action {
    uint64_t offset;
    enum point_role role;
    struct probe_action action;
};

struct probe_source {
    struct source source;
    struct probe_bpf *skeleton;
    struct probe_source *first, *next; // among those of all functions
    const char *name;
    struct probe_sites *sites;
    uint32_t first_tag;
    string_list labels;
    VEC(struct placed_action) actions; // by offset, then in the order in which they act
    struct breakpoints breakpoints;
};

static bool has_guarded_entry(const struct probe_site *site)
{
    VEC_FOREACH (point, &site->points) {
        if (point->role == POINT_GUARDED_ENTRY)
            return true;
    }
    return false;
}

// 0 if the point needs no probe in this mode.
static uint32_t steps_for(enum point_role role, enum probe_mode mode, bool is_guarded)
{
    bool pairs = mode != PROBE_ENTRY || is_guarded;
    if (role == POINT_RESET)
        return ACTION_FORGET;
    if (role == POINT_EXIT || role == POINT_LAST_EXIT)
        return pairs ? ACTION_END | (mode == PROBE_RETURN ? ACTION_COUNT : 0) : 0;
    return (pairs ? ACTION_BEGIN : 0) | (mode == PROBE_RETURN ? 0 : ACTION_COUNT) |
           (role == POINT_GUARDED_ENTRY ? ACTION_UNLESS_OPEN : 0);
}

static int compare_actions(const void *a, const void *b)
{
    const struct placed_action *left = a, *right = b;
    if (left->offset != right->offset)
        return COMPARE(left->offset, right->offset);
    return COMPARE(left->role, right->role);
}

static void plan_actions(struct probe_source *probe, enum probe_mode mode)
{
    static const uint32_t bases[] = {[FRAME_FROM_SP] = ACTION_FRAME_SP,
                                     [FRAME_FROM_FP] = ACTION_FRAME_FP,
                                     [FRAME_UNKNOWN] = ACTION_FRAME_UNKNOWN};
    const struct probe_sites *sites = probe->sites;
    bool in_kernel = probe->breakpoints.file < 0;
    // At a kprobe, x86 reports the address that follows the breakpoint.
    int64_t skew = in_kernel && sites->machine == EM_X86_64;
    VEC_FOREACH (site, &sites->list) {
        bool is_guarded = has_guarded_entry(site);
        VEC_FOREACH (point, &site->points) {
            struct placed_action placed = {
                .offset = in_kernel ? point->address - sites->kernel_text : point->offset,
                .role = point->role,
                .action = {.site = site - sites->list.items,
                           .steps = steps_for(point->role, mode, is_guarded),
                           .frame_base = bases[point->frame.base],
                           .frame_offset = point->frame.offset,
                           .leaf_shift = (int64_t)(site->shown_offset - point->offset) - skew},
            };
            if (placed.action.steps)
                vec_push(&probe->actions, placed);
        }
    }
    vec_sort(&probe->actions, compare_actions);
    for (size_t first = 0, end; first < probe->actions.count; first = end) {
        uint64_t offset = probe->actions.items[first].offset;
        for (end = first; end < probe->actions.count && probe->actions.items[end].offset == offset;)
            end++;
        vec_push(&probe->breakpoints.list,
                 (struct breakpoint){offset, .cookie = (end - first) << 32 | first});
    }
}

// Copies that come from one line of source differ only in their numbers.
static void make_labels(struct probe_source *probe, bool is_alone)
{
    CLEANUP(intern_free) struct intern taken = {0};
    VEC_FOREACH (site, &probe->sites->list) {
        char *label = site_title(site);
        if (!is_alone) {
            AUTO_FREE char *title = label;
            label = xasprintf("%s: %s", probe->name, title);
        }
        if (intern_find(&taken, label, strlen(label)) != INTERN_NONE) {
            AUTO_FREE char *title = label;
            label = xasprintf("%s #%zu", title, probe->labels.count + 1);
        }
        intern_add(&taken, label, strlen(label));
        vec_push(&probe->labels, label);
    }
}

// Probes come and go one by one, and counting starts and stops for all at once.
static void set_counting(const struct probe_source *any, bool is_counting)
{
    for (struct probe_source *probe = any->first; probe; probe = probe->next)
        probe->skeleton->bss->is_counting = is_counting;
}

static int attach(struct source *source, UNUSED const struct cpu_list *cpus, struct error *error)
{
    struct probe_source *probe = (struct probe_source *)source;
    int actions = bpf_map__fd(probe->skeleton->maps.actions);
    for (uint32_t i = 0; i < probe->actions.count; i++) {
        if (bpf_map_update_elem(actions, &i, &probe->actions.items[i].action, BPF_ANY) < 0)
            return error_sys(error, errno, "cannot fill the table of probes");
    }
    int program = bpf_program__fd(probe->skeleton->progs.hit_probe);
    if (source_share_globals(probe->skeleton->maps.bss, probe->skeleton->bss, error) < 0 ||
        breakpoints_attach(&probe->breakpoints, program, error) < 0) {
        error_wrap(error, "%s", probe->name);
        return -EIO;
    }
    probe->skeleton->bss->last_sample_id = (uint64_t)probe->first_tag << SAMPLE_ID_BITS;
    source->order = &probe->skeleton->bss->thinning_order;
    VEC_FOREACH (breakpoint, &probe->breakpoints.list) {
        const struct placed_action *first = &probe->actions.items[(uint32_t)breakpoint->cookie];
        for (size_t i = 0; breakpoint->is_refused && i < breakpoint->cookie >> 32; i++)
            site_add_doubt(&probe->sites->list.items[first[i].action.site], DOUBT_UNPROBEABLE);
    }
    if (!probe->next)
        set_counting(probe, true);
    return 0;
}

static void detach(struct source *source)
{
    struct probe_source *probe = (struct probe_source *)source;
    set_counting(probe, false);
    breakpoints_detach(&probe->breakpoints);
}

static void destroy(struct source *source)
{
    struct probe_source *probe = (struct probe_source *)source;
    breakpoints_detach(&probe->breakpoints);
    probe_bpf__destroy(probe->skeleton);
    vec_free(&probe->breakpoints.list);
    vec_free(&probe->actions);
    string_list_free(&probe->labels);
    free(probe);
}

static const struct probe_source *owner_of(const struct source *source, uint64_t tag)
{
    const struct probe_source *probe = ((const struct probe_source *)source)->first;
    while (probe && tag - probe->first_tag >= probe->labels.count)
        probe = probe->next;
    return probe;
}

static const char *tag_text(const struct source *source, uint64_t tag)
{
    const struct probe_source *probe = owner_of(source, tag);
    return probe ? probe->labels.items[tag - probe->first_tag] : "";
}

static const char *tag_group_text(const struct source *source, uint64_t tag)
{
    const struct probe_source *probe = owner_of(source, tag);
    return probe ? probe->name : "";
}

static int check_machine(const struct probe_sites *sites, struct error *error)
{
#ifdef __aarch64__
    bool is_native = sites->machine == EM_AARCH64;
#else
    bool is_native = sites->machine == EM_X86_64 || sites->machine == EM_386;
#endif
    return is_native ? 0 : error_set(error, ENOEXEC, "the file is for another architecture");
}

static int prepare(struct probe_source *probe, const struct probed_function *function,
                   size_t function_count, struct error *error)
{
    struct probe_bpf *skeleton = probe->skeleton;
    plan_actions(probe, function->mode);
    make_labels(probe, function_count == 1);
    if (!probe->actions.count)
        return error_set(error, ENOTSUP, "the function has no instruction that can take a probe");
    skeleton->rodata->probe = (struct probe_config){
        .slower_than = function->slower_than,
        .first_tag = probe->first_tag,
        .in_kernel = probe->breakpoints.file < 0,
        .is_go = probe->sites->is_go && probe->sites->machine != EM_386,
        .times_calls = function->mode == PROBE_CALLS,
    };
    uint32_t total_limit = TOTAL_LIMIT / function_count;
    skeleton->rodata_thinning->thinning = thinning_config(SECOND, KIND_LIMIT, total_limit);
    probe->source.rate = function->slower_than ? 0 : KIND_LIMIT / function_count;
    bpf_map__set_max_entries(skeleton->maps.actions, probe->actions.count);
    bpf_map__set_max_entries(skeleton->maps.site_totals, probe->sites->list.count);
    return breakpoints_prepare(&probe->breakpoints, skeleton->obj, error);
}

// `previous` is NULL for the first.
static struct probe_source *new_part(const struct probed_function *function, size_t function_count,
                                     const struct probe_source *previous, struct error *error)
{
    static const struct source_operations operations = {.attach = attach,
                                                        .tag_text = tag_text,
                                                        .tag_group_text = tag_group_text,
                                                        .detach = detach,
                                                        .free = destroy};
    if (check_machine(function->sites, error) < 0)
        return NULL;
    struct probe_bpf *skeleton = probe_bpf__open();
    if (!skeleton) {
        error_sys(error, errno, "cannot open the built-in BPF programs");
        return NULL;
    }
    struct probe_source *probe = NEW(struct probe_source);
    *probe = (struct probe_source){
        .source = {.operations = &operations,
                   .programs = skeleton->obj,
                   .period = 1,
                   .tag_key = PROBE_SITE_LABEL,
                   .tag_group_key = PROBE_LABEL},
        .skeleton = skeleton,
        .first = previous ? previous->first : probe,
        .name = function->name,
        .sites = function->sites,
        .first_tag = previous ? previous->first_tag + previous->labels.count : 0,
        .breakpoints.file = function->file,
    };
    if (prepare(probe, function, function_count, error) == 0)
        return probe;
    destroy(&probe->source);
    return NULL;
}

struct source *probe_source_new(const struct probed_function *functions, size_t count,
                                struct error *error)
{
    assert(count > 0 && count <= MAX_PROBED_FUNCTIONS);
    struct probe_source *last = NULL;
    for (size_t i = 0; i < count; i++) {
        struct probe_source *part = new_part(&functions[i], count, last, error);
        if (!part) {
            error_wrap(error, "%s", functions[i].name);
            source_free(last ? &last->first->source : NULL);
            return NULL;
        }
        if (last) {
            last->next = part;
            last->source.partner = &part->source;
        }
        last = part;
    }
    return &last->first->source;
}

const struct source *probe_source_part(const struct source *source, size_t function)
{
    const struct probe_source *probe = (const struct probe_source *)source;
    while (function--)
        probe = probe->next;
    return &probe->source;
}

const char *probe_source_site_label(const struct source *part, uint32_t site)
{
    return ((const struct probe_source *)part)->labels.items[site];
}

// Adds up an item of a per-CPU array that consists of `count` counters.
static void sum_counters(const struct bpf_map *map, uint32_t key, __u64 *sums, size_t count)
{
    size_t cpus = libbpf_num_possible_cpus();
    AUTO_FREE __u64 *each = xcalloc(cpus * count, sizeof(*each));
    bpf_map_lookup_elem(bpf_map__fd(map), &key, each);
    for (size_t i = 0; i < cpus * count; i++)
        sums[i % count] += each[i];
}

struct site_totals probe_source_totals(const struct source *part, uint32_t site)
{
    __u64 sums[3] = {0};
    _Static_assert(sizeof(sums) == sizeof(struct site_totals), "each counter is summed");
    sum_counters(((const struct probe_source *)part)->skeleton->maps.site_totals, site, sums,
                 ARRAY_SIZE(sums));
    return (struct site_totals){sums[0], sums[1], sums[2]};
}

void probe_source_latencies(const struct source *part, uint64_t counts[LATENCY_BUCKETS])
{
    for (uint32_t i = 0; i < LATENCY_BUCKETS; i++) {
        __u64 sum = 0;
        sum_counters(((const struct probe_source *)part)->skeleton->maps.latencies, i, &sum, 1);
        counts[i] = sum;
    }
}
