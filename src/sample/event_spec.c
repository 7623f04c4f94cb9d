#include "sample/event_spec.h"

#include <strings.h>

#include "base/text.h"

// All that perf has, to tell them from the second half of a tracepoint's name.
#define PERF_MODIFIERS "ukhIGHpPSDWebRX"
#define HEX_DIGITS "0123456789abcdefABCDEF"

#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name

static const struct generic_event {
    uint32_t type, config;
    const char *name, *alias;
} generic_events[] = {
    {SOFTWARE(PAGE_FAULTS), "page-faults", "faults"},
    {SOFTWARE(PAGE_FAULTS_MIN), "minor-faults", NULL},
    {SOFTWARE(PAGE_FAULTS_MAJ), "major-faults", NULL},
    {SOFTWARE(CONTEXT_SWITCHES), "context-switches", "cs"},
    {SOFTWARE(CPU_MIGRATIONS), "cpu-migrations", "migrations"},
    {SOFTWARE(CGROUP_SWITCHES), "cgroup-switches", NULL},
    {SOFTWARE(ALIGNMENT_FAULTS), "alignment-faults", NULL},
    {SOFTWARE(EMULATION_FAULTS), "emulation-faults", NULL},
    {SOFTWARE(CPU_CLOCK), "cpu-clock", NULL},
    {SOFTWARE(TASK_CLOCK), "task-clock", NULL},
    {HARDWARE(CPU_CYCLES), "cycles", "cpu-cycles"},
    {HARDWARE(INSTRUCTIONS), "instructions", NULL},
    {HARDWARE(CACHE_REFERENCES), "cache-references", NULL},
    {HARDWARE(CACHE_MISSES), "cache-misses", NULL},
    {HARDWARE(BRANCH_INSTRUCTIONS), "branches", "branch-instructions"},
    {HARDWARE(BRANCH_MISSES), "branch-misses", NULL},
    {HARDWARE(BUS_CYCLES), "bus-cycles", NULL},
    {HARDWARE(STALLED_CYCLES_FRONTEND), "stalled-cycles-frontend", "idle-cycles-frontend"},
    {HARDWARE(STALLED_CYCLES_BACKEND), "stalled-cycles-backend", "idle-cycles-backend"},
    {HARDWARE(REF_CPU_CYCLES), "ref-cycles", NULL},
};

static const char *const caches[] = {
    [PERF_COUNT_HW_CACHE_L1D] = "L1-dcache", [PERF_COUNT_HW_CACHE_L1I] = "L1-icache",
    [PERF_COUNT_HW_CACHE_LL] = "LLC",        [PERF_COUNT_HW_CACHE_DTLB] = "dTLB",
    [PERF_COUNT_HW_CACHE_ITLB] = "iTLB",     [PERF_COUNT_HW_CACHE_BPU] = "branch",
    [PERF_COUNT_HW_CACHE_NODE] = "node",
};

// By operation and result.
static const char *const cache_uses[][2] = {
    [PERF_COUNT_HW_CACHE_OP_READ] = {"loads", "load-misses"},
    [PERF_COUNT_HW_CACHE_OP_WRITE] = {"stores", "store-misses"},
    [PERF_COUNT_HW_CACHE_OP_PREFETCH] = {"prefetches", "prefetch-misses"},
};

#define CACHE_EVENT_COUNT (ARRAY_SIZE(caches) * ARRAY_SIZE(cache_uses) * 2)

// Returns its name.
static char *cache_event(size_t index, uint64_t *config)
{
    size_t result = index % 2, operation = index / 2 % ARRAY_SIZE(cache_uses);
    size_t cache = index / 2 / ARRAY_SIZE(cache_uses);
    *config = cache | operation << 8 | result << 16;
    return xasprintf("%s-%s", caches[cache], cache_uses[operation][result]);
}

// For the names that mean the same on every host. Returns the usual spelling, or NULL.
static char *find_generic(const char *name, struct perf_event_attr *attributes)
{
    for (size_t i = 0; i < ARRAY_SIZE(generic_events); i++) {
        const struct generic_event *event = &generic_events[i];
        if (strcasecmp(name, event->name) == 0 ||
            (event->alias && strcasecmp(name, event->alias) == 0)) {
            *attributes = (struct perf_event_attr){.type = event->type, .config = event->config};
            return xstrdup(event->name);
        }
    }
    for (size_t i = 0; i < CACHE_EVENT_COUNT; i++) {
        uint64_t config;
        AUTO_FREE char *spelling = cache_event(i, &config);
        if (strcasecmp(name, spelling) == 0) {
            *attributes = (struct perf_event_attr){.type = PERF_TYPE_HW_CACHE, .config = config};
            return TAKE_PTR(spelling);
        }
    }
    const char *code = text_after(name, "r0x") ?: text_after(name, "r");
    if (text_is_empty(code) || code[strspn(code, HEX_DIGITS)] || strlen(code) > 16)
        return NULL;
    *attributes =
        (struct perf_event_attr){.type = PERF_TYPE_RAW, .config = strtoull(code, NULL, 16)};
    return xasprintf("r%llx", attributes->config);
}

static size_t count_cores(const pmu_list *pmus)
{
    size_t count = 0;
    VEC_FOREACH (pmu, pmus)
        count += pmu->is_core;
    return count;
}

// `pmu` may be NULL.
static void add_part(struct event_spec *spec, const struct pmu *pmu,
                     struct perf_event_attr attributes)
{
    struct event_part part = {.attributes = attributes, .pmu = pmu ? pmu->name : NULL};
    memset(&part.cpus, 0xff, sizeof(part.cpus));
    if (pmu)
        part.cpus = pmu->cpus;
    vec_push(&spec->parts, part);
}

// For one kind of core of a hybrid CPU.
static struct perf_event_attr aim_at(const struct pmu *pmu, struct perf_event_attr generic)
{
    if (generic.type == PERF_TYPE_RAW)
        generic.type = pmu->type;
    else
        generic.config |= (uint64_t)pmu->type << PERF_PMU_TYPE_SHIFT;
    return generic;
}

static int add_terms(struct event_spec *spec, const struct pmu *pmu, const char *terms,
                     struct error *error)
{
    struct perf_event_attr attributes = {.type = pmu->type};
    int result = pmu_apply_terms(pmu, terms, &attributes, error);
    add_part(spec, pmu, attributes);
    return result;
}

static int parse_word(const char *word, const pmu_list *pmus, struct event_spec *spec,
                      struct error *error)
{
    struct perf_event_attr generic;
    if ((spec->name = find_generic(word, &generic))) {
        bool is_hybrid = generic.type != PERF_TYPE_SOFTWARE && count_cores(pmus) > 1;
        if (!is_hybrid)
            add_part(spec, NULL, generic);
        VEC_FOREACH (pmu, pmus) {
            if (is_hybrid && pmu->is_core)
                add_part(spec, pmu, aim_at(pmu, generic));
        }
        return 0;
    }
    // The units of the cores come first. Two others would count on the same CPUs.
    for (int of_cores = 1; of_cores >= 0; of_cores--) {
        VEC_FOREACH (pmu, pmus) {
            if (pmu->is_core != of_cores || (!of_cores && spec->name))
                continue;
            AUTO_FREE char *name = pmu_find_event(pmu, word);
            if (name && add_terms(spec, pmu, name, error) < 0)
                return -EINVAL;
            spec->name = spec->name ?: TAKE_PTR(name);
        }
    }
    return spec->name ? 0 : error_set(error, ENOENT, "this host has no event '%.80s'", word);
}

// PMU/TERMS/
static int parse_for_unit(const char *unit, const char *terms, const pmu_list *pmus,
                          struct event_spec *spec, struct error *error)
{
    VEC_FOREACH (pmu, pmus) {
        if (!text_equal(pmu->name, unit))
            continue;
        if (pmu->type == PERF_TYPE_TRACEPOINT)
            return error_set(error, EINVAL, "write a tracepoint as SUBSYSTEM:NAME");
        struct perf_event_attr generic;
        AUTO_FREE char *own = pmu_find_event(pmu, terms);
        AUTO_FREE char *usual = own || !pmu->is_core ? NULL : find_generic(terms, &generic);
        spec->name = xasprintf("%s/%s/", unit, own ?: usual ?: terms);
        if (!usual || generic.type == PERF_TYPE_SOFTWARE)
            return add_terms(spec, pmu, terms, error);
        add_part(spec, pmu, count_cores(pmus) > 1 ? aim_at(pmu, generic) : generic);
        return 0;
    }
    return error_set(error, ENOENT, "this host has no unit of counters named '%.80s'", unit);
}

static int apply_modifiers(struct event_spec *spec, const char *modifiers, struct error *error)
{
    if (*modifiers && spec->class == EVENT_TRACEPOINT)
        return error_set(error, EINVAL, "a tracepoint takes no modifier");
    if (modifiers[strspn(modifiers, "uk")])
        return error_set(error, EINVAL,
                         "profd does not take the modifier '%.20s', only u (user code) and k "
                         "(the kernel)",
                         modifiers);
    bool in_user = strchr(modifiers, 'u'), in_kernel = strchr(modifiers, 'k');
    if (in_user == in_kernel)
        return 0;
    VEC_FOREACH (part, &spec->parts) {
        part->attributes.exclude_user = in_kernel;
        part->attributes.exclude_kernel = in_user;
        part->attributes.exclude_hv = 1;
    }
    AUTO_FREE char *bare = spec->name;
    spec->name = xasprintf("%s%s%c", bare, text_ends_with(bare, "/") ? "" : ":", *modifiers);
    return 0;
}

static enum event_class class_of(const struct perf_event_attr *attributes)
{
    if (attributes->type != PERF_TYPE_SOFTWARE)
        return attributes->type == PERF_TYPE_TRACEPOINT ? EVENT_TRACEPOINT : EVENT_HARDWARE;
    return attributes->config <= PERF_COUNT_SW_TASK_CLOCK ? EVENT_CLOCK : EVENT_SOFTWARE;
}

int event_spec_parse(const char *text, const pmu_list *pmus, struct event_spec *spec,
                     struct error *error)
{
    AUTO_FREE char *copy = xstrdup(text);
    char *rest = copy;
    bool names_unit = strchr(text, '/');
    const char *first = strsep(&rest, names_unit ? "/" : ":");
    const char *terms = names_unit ? strsep(&rest, "/") : NULL;
    if (names_unit && (!rest || !*terms))
        return error_set(error, EINVAL, "'%.80s' is not written as PMU/TERMS/", text);
    if (strpbrk(names_unit ? rest : text, ",*?{"))
        return error_set(error, EINVAL, "profd records one event at a time, not '%.80s'", text);
    int result = 0;
    if (names_unit) {
        result = parse_for_unit(first, terms, pmus, spec, error);
        rest += *rest == ':';
    } else if (rest && rest[strspn(rest, PERF_MODIFIERS ":")]) {
        spec->name = xasprintf("%s:%s", first, strsep(&rest, ":"));
        add_part(spec, NULL, (struct perf_event_attr){.type = PERF_TYPE_TRACEPOINT});
    } else {
        result = parse_word(first, pmus, spec, error);
    }
    if (result < 0)
        return result;
    spec->class = class_of(&spec->parts.items[0].attributes);
    return apply_modifiers(spec, rest ?: "", error);
}

void event_spec_free(struct event_spec *spec)
{
    free(TAKE_PTR(spec->name));
    vec_free(&spec->parts);
}

void event_spec_list(const pmu_list *pmus, bool with_aliases, string_list *names)
{
    for (size_t i = 0; i < ARRAY_SIZE(generic_events); i++) {
        vec_push(names, xstrdup(generic_events[i].name));
        if (with_aliases && generic_events[i].alias)
            vec_push(names, xstrdup(generic_events[i].alias));
    }
    for (size_t i = 0; i < CACHE_EVENT_COUNT; i++)
        vec_push(names, cache_event(i, &(uint64_t){0}));
    VEC_FOREACH (pmu, pmus) {
        CLEANUP(string_list_free) string_list events = {0};
        pmu_list_events(pmu, &events);
        VEC_FOREACH (event, &events) {
            vec_push(names, xasprintf("%s/%s/", pmu->name, *event));
            if (with_aliases)
                vec_push(names, xstrdup(*event));
        }
    }
}
