#include "recorder/assembler.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "profile/levels.h"
#include "profile/merge.h"
#include "recorder/locator.h"
#include "recorder/sample_labels.h"
#include "recorder/sources.h"
#include "recorder/wall_time.h"

struct assembler {
    const struct kind *kind;
    const struct source *source;
    struct sample_labels *labels;
    char *targets; // or NULL
    struct namer *namer;
    struct kernel_namer *kernel_namer;

    struct profile *profile;
    struct locator *locator;
    struct wall_time *wall; // NULL for other kinds
    uint64_t started_at;    // monotonic
};

static void begin_profile(struct assembler *assembler, uint64_t started_at)
{
    const struct source *source = assembler->source;
    struct profile *profile = assembler->profile = profile_new();
    kind_describe(assembler->kind, profile);
    if (source->event)
        kind_name_event(profile, source->event);
    profile->period = source->period;
    uint64_t age = clock_monotonic() - started_at;
    profile->time_nanos = clock_realtime() - age;
    profile->has_moments = !KINDS[source->index].has_levels;
    assembler->started_at = started_at;
    assembler->locator = locator_new(profile, assembler->namer, assembler->kernel_namer);
    wall_time_free(assembler->wall);
    assembler->wall = source->index == KIND_WALL
                          ? wall_time_new(profile, started_at, source_probes(source))
                          : NULL;
    sample_labels_begin(assembler->labels, profile);
}

static void describe_list(const string_list *list, struct buffer *out)
{
    VEC_FOREACH (text, list)
        buffer_printf(out, " %s", *text);
    buffer_puts(out, "\n");
}

// A text to free that is alike for recordings of the same targets. NULL for the whole host, which a
// daemon speaks for whatever its filters.
static char *describe_targets(const struct recorder_settings *settings)
{
    const struct selection *selection = &settings->selection;
    if (settings->continuous ||
        !(settings->pid_count || settings->cgroups.count || selection_is_narrow(selection)))
        return NULL;
    struct buffer text = {0};
    for (size_t i = 0; i < settings->pid_count; i++)
        buffer_printf(&text, "%d,", settings->pids[i]);
    buffer_puts(&text, settings->no_children ? "alone" : "");
    describe_list(&settings->cgroups, &text);
    describe_list(&selection->programs, &text);
    for (size_t i = 0; i < SELECTOR_COUNT; i++)
        describe_list(&selection->wanted[i], &text);
    return buffer_take(&text);
}

struct assembler *assembler_new(enum profile_kind kind, const struct source *source,
                                const struct recorder_settings *settings, struct namer *namer,
                                struct kernel_namer *kernel_namer)
{
    struct assembler *assembler = NEW(struct assembler);
    *assembler = (struct assembler){.kind = &KINDS[kind],
                                    .source = source,
                                    .labels = sample_labels_new(settings, source),
                                    .targets = describe_targets(settings),
                                    .namer = namer,
                                    .kernel_namer = kernel_namer};
    begin_profile(assembler, source->started_at ? source->started_at : clock_monotonic());
    return assembler;
}

void assembler_free(struct assembler *assembler)
{
    if (!assembler)
        return;
    locator_free(assembler->locator);
    profile_free(assembler->profile);
    wall_time_free(assembler->wall);
    sample_labels_free(assembler->labels);
    free(assembler->targets);
    free(assembler);
}

void assembler_restart(struct assembler *assembler, uint64_t time)
{
    locator_free(assembler->locator);
    profile_free(assembler->profile);
    begin_profile(assembler, time);
}

// Returns the profile's id for each of the batch's stacks.
static uint32_t *add_stacks(struct assembler *assembler, const struct batch *batch)
{
    const uint32_t *locations = locator_add(assembler->locator, batch);
    uint32_t *ids = xcalloc(intern_count(&batch->stacks), sizeof(*ids));
    AUTO_VEC(uint32_t) stack = {0};
    for (size_t i = 0, depth; i < intern_count(&batch->stacks); i++) {
        const uint32_t *frames = batch_stack(batch, i, &depth);
        vec_reserve(&stack, depth);
        for (size_t j = 0; j < depth; j++)
            stack.items[j] = locations[frames[j]];
        ids[i] = profile_add_stack(assembler->profile, stack.items, depth);
    }
    return ids;
}

// `samples` has the profile's index for each of the batch's samples.
static void add_moments(struct assembler *assembler, const struct batch *batch,
                        const uint32_t *samples)
{
    assembler->profile->moment_step = MAX(assembler->profile->moment_step, batch->moment_step);
    VEC_FOREACH (moment, &batch->moments) {
        struct profile_moment added = {
            .time = (int64_t)(moment->time - assembler->started_at),
            .span = moment->span,
            .count = moment->count,
            .value = moment->value,
            .sample = samples[moment->sample],
            .tid = batch_thread(batch, batch_sample(batch, moment->sample)->thread)->tid,
        };
        profile_add_moment(assembler->profile, added);
    }
}

static void add_samples(struct assembler *assembler, const struct batch *batch,
                        const struct profile_sample *samples)
{
    AUTO_FREE uint32_t *indexes = xcalloc(intern_count(&batch->samples), sizeof(*indexes));
    for (size_t i = 0; i < intern_count(&batch->samples); i++) {
        const int64_t *values = batch->values.items[i].values;
        // Else it is only being carried along.
        if (memcmp(values, &(struct batch_values){0}, sizeof(struct batch_values)) != 0)
            indexes[i] = profile_add_sample(assembler->profile, samples[i], values);
    }
    add_moments(assembler, batch, indexes);
}

void assembler_add(struct assembler *assembler, const struct batch *batch, uint64_t until)
{
    struct profile *profile = assembler->profile;
    profile->duration_nanos = until - assembler->started_at;
    AUTO_FREE uint32_t *stacks = add_stacks(assembler, batch);
    AUTO_FREE uint32_t *label_sets = sample_labels_add(assembler->labels, batch);
    AUTO_FREE struct profile_sample *samples =
        xcalloc(intern_count(&batch->samples), sizeof(*samples));
    for (size_t i = 0; i < intern_count(&batch->samples); i++)
        samples[i] = (struct profile_sample){.stack = stacks[batch_sample(batch, i)->stack],
                                             .labels = label_sets[i]};
    if (assembler->wall)
        wall_time_add(assembler->wall, batch, samples);
    else
        add_samples(assembler, batch, samples);
}

size_t assembler_memory(const struct assembler *assembler)
{
    return profile_memory(assembler->profile) + locator_memory(assembler->locator);
}

struct profile *assembler_take(struct assembler *assembler)
{
    struct profile *profile = assembler->profile;
    if (assembler->wall)
        wall_time_finish(assembler->wall, assembler->started_at + profile->duration_nanos);
    uint32_t busiest = locator_busiest_mapping(assembler->locator);
    if (busiest)
        profile_set_main_mapping(profile, busiest);
    if (profile->moment_step)
        profile_add_comment(profile, PROFILE_COARSE_COMMENT "%s",
                            format_rough_duration(profile->moment_step).text);
    sample_labels_end(assembler->labels);
    levels_name_origin(profile, sample_labels_host(assembler->labels), assembler->targets);
    locator_free(assembler->locator);
    bool has_slow_calls = assembler->wall && source_probes(assembler->source);
    begin_profile(assembler, assembler->started_at + profile->duration_nanos);
    if (!has_slow_calls)
        return profile;
    // It still has the names and labels of all other calls.
    CLEANUP(profile_freep) struct profile *whole = profile;
    return profile_copy(whole, &(struct merge_options){.keeps_moments = true});
}
