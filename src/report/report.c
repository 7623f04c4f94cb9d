#include "report/report.h"

#include "base/file.h"
#include "base/log.h"
#include "profile/display.h"
#include "profile/kind.h"
#include "profile/levels.h"
#include "profile/merge.h"
#include "profile/pprof.h"
#include "profile/slice.h"
#include "report/waits.h"

// Two full recordings, which take about 15 MB of a page.
#define PAGE_MOMENTS (2 * PROFILE_MAX_MOMENTS)
// As markers they take 90 bytes each, and a browser reads no JSON past 512 MiB.
#define EXPORT_MOMENTS (8 * PROFILE_MAX_MOMENTS)

static const struct {
    void (*write)(const struct call_tree *, const struct layout *, FILE *);
    size_t memory_limit; // of the call tree
    size_t max_moments;
    bool is_raw; // it is for other programs, which get all samples and whole stacks
    int (*check)(const struct call_tree *, struct error *); // may be NULL
} FORMATS[] = {
    [REPORT_TOP] = {.write = write_top, .memory_limit = GIB},
    [REPORT_TREE] = {.write = write_tree, .memory_limit = GIB},
    [REPORT_FOLDED] = {.write = write_folded, .memory_limit = GIB, .is_raw = true},
    // A page of about half that opens in a second or two.
    [REPORT_HTML] = {.write = write_html, .memory_limit = 48 * MIB, .max_moments = PAGE_MOMENTS},
    [REPORT_SVG] = {.write = write_svg, .memory_limit = GIB},
    [REPORT_FIREFOX] = {.write = write_firefox,
                        .memory_limit = 256 * MIB,
                        .max_moments = EXPORT_MOMENTS,
                        .is_raw = true,
                        .check = check_firefox},
    [REPORT_SPEEDSCOPE] = {.write = write_speedscope,
                           .memory_limit = 256 * MIB,
                           .max_moments = EXPORT_MOMENTS,
                           .is_raw = true,
                           .check = check_speedscope},
};

#define LEVEL_CURE " (choose another --type, such as alloc_space)"

// A call tree cannot take back what it has added, so levels are merged before they reach it.
struct pending_levels {
    struct merger *merger; // or NULL
    enum side side;
    size_t profiles;
};

struct report {
    struct report_options options;
    struct intern label_keys;
    struct call_tree *raw;  // a page of waits holds them both ways; else NULL
    struct call_tree *tree; // or, for pprof:
    struct merger *merger;
    VEC(const char *) kept_labels;
    bool has_input, has_samples, has_levels;
    bool is_series;
    bool said_left_out, said_no_tids;
    struct pending_levels pending;
    const struct kind *memory_kinds[SIDE_COUNT]; // or NULL
    size_t undated[SIDE_COUNT];                  // profiles with levels that can only be added up
};

static bool keep_sample(const struct profile *profile, size_t sample, void *context)
{
    struct report *report = context;
    bool kept = !report->options.filter || filter_keeps(report->options.filter, profile, sample);
    report->has_samples |= kept;
    return kept;
}

struct report *report_new(const struct report_options *options)
{
    struct report *report = NEW(struct report);
    report->options = *options;
    const string_list *by = options->layout.by;
    if (options->format == REPORT_PPROF) {
        vec_append(&report->kept_labels, by->items, by->count);
        vec_push(&report->kept_labels, PROFILE_BASE_LABEL);
        vec_push(&report->kept_labels, NULL);
        report->merger = merger_new(&(struct merge_options){
            .keep_sample = keep_sample,
            .context = report,
            .kept_labels = by->count ? report->kept_labels.items : NULL,
            .subtracts_only_levels = options->base_is_start,
            .keeps_moments = true,
        });
        return report;
    }
    // The page groups by itself, so that its reader can choose another label.
    report->tree = call_tree_new(&(struct call_tree_options){
        .type = options->type,
        .filter = options->filter,
        .root_labels = options->format == REPORT_HTML ? NULL : by,
        .group_labels = options->format == REPORT_HTML ? by : NULL,
        .group_by_all_labels = options->format == REPORT_HTML,
        .keeps_lines = options->format == REPORT_HTML || options->format == REPORT_SVG,
        .explains_waits = !options->is_raw && !FORMATS[options->format].is_raw,
        .memory_limit = FORMATS[options->format].memory_limit,
        .max_moments = FORMATS[options->format].max_moments,
    });
    return report;
}

void report_free(struct report *report)
{
    if (report->tree)
        call_tree_free(report->tree);
    call_tree_freep(&report->raw);
    if (report->merger)
        merger_free(report->merger);
    merger_freep(&report->pending.merger);
    intern_free(&report->label_keys);
    vec_free(&report->kept_labels);
    free(report);
}

static void note_label_keys(struct report *report, const struct profile *profile)
{
    for (size_t set = 0; set < intern_count(&profile->label_sets); set++) {
        size_t count;
        const struct profile_label *labels = profile_labels(profile, set, &count);
        for (size_t i = 0; i < count; i++) {
            const char *key = profile_string(profile, labels[i].key);
            intern_add(&report->label_keys, key, strlen(key));
        }
    }
}

static struct profile *finish_merging(struct report *report, struct merger *merger)
{
    struct profile *merged = merger_finish(merger);
    if (merger_left_out_levels(merger))
        log_once(&report->said_left_out, "what is held does not add up over time, so later files "
                                         "replace earlier ones (--base compares them)");
    return merged;
}

static void add_pending(struct report *report)
{
    struct pending_levels *pending = &report->pending;
    if (!pending->merger)
        return;
    CLEANUP(profile_freep) struct profile *merged = finish_merging(report, pending->merger);
    merger_free(pending->merger);
    call_tree_add(report->tree, merged, pending->side, NULL);
    report->tree->sides[pending->side].profiles += pending->profiles - 1;
    *pending = (struct pending_levels){0};
}

static void add_to_raw_tree(struct report *report, const struct profile *profile, enum side side)
{
    struct call_tree_options options = report->tree->options;
    if (report->options.format != REPORT_HTML || !options.explains_waits ||
        !profile_has_waits(profile))
        return;
    options.explains_waits = false;
    options.type = report->tree->type;
    report->raw = report->raw ?: call_tree_new(&options);
    call_tree_add(report->raw, profile, side, NULL);
}

static int add_to_tree(struct report *report, const struct profile *profile, enum side side,
                       struct error *error)
{
    int result = call_tree_choose_column(report->tree, profile, error);
    if (result < 0)
        return result;
    add_to_raw_tree(report, profile, side);
    if (!report->tree->is_level ||
        !(report->is_series ? profile_has_levels : levels_are_dated)(profile))
        return call_tree_add(report->tree, profile, side, error);
    struct pending_levels *pending = &report->pending;
    if (side != pending->side)
        add_pending(report);
    if (!pending->merger) {
        *pending = (struct pending_levels){.merger = merger_new(NULL), .side = side};
        if (report->is_series)
            merger_start_series(pending->merger);
    }
    result = merger_add(pending->merger, profile, error);
    pending->profiles += result == 0;
    return result;
}

void report_start_series(struct report *report)
{
    add_pending(report);
    report->is_series = true;
    if (report->merger)
        merger_start_series(report->merger);
}

void report_end_series(struct report *report)
{
    add_pending(report);
    report->is_series = false;
    if (report->merger)
        merger_end_series(report->merger);
}

void report_end_input(struct report *report)
{
    add_pending(report);
    size_t undated = MAX(report->undated[SIDE_SHOWN], report->undated[SIDE_BASE]);
    if (undated > 1)
        log_message("%zu heap profiles do not name their process, so they are added up as if of "
                    "as many processes (for one process, give its last profile alone, or an "
                    "earlier one as --base)",
                    undated);
}

// The kinds of memory have the same sample types, but tell of the same bytes in different ways.
static int check_memory_kind(struct report *report, const struct profile *profile, enum side side,
                             struct error *error)
{
    const struct kind *kind = kind_of(profile), **known = &report->memory_kinds[side];
    if (!kind || !type_is_level(kind->values[kind->main_value].type))
        return 0;
    if (*known && *known != kind)
        return error_set(error, EINVAL, "%s and %s profiles do not add up (--base compares them)",
                         (*known)->name, kind->name);
    *known = kind;
    return 0;
}

// Gives a copy to use in the profile's place, or NULL.
static struct profile *with_tids(struct report *report, const struct profile *profile)
{
    if (!report->options.needs_tids)
        return NULL;
    if (profile->has_moments)
        return profile_split_threads(profile);
    if (report->is_series && profile_sample_count(profile))
        log_once(&report->said_no_tids, "merged profiles and those of memory have no tids");
    return NULL;
}

static int add_profile(struct report *report, const struct profile *profile, enum side side,
                       struct error *error)
{
    if (check_memory_kind(report, profile, side, error) < 0)
        return -EINVAL;
    note_label_keys(report, profile);
    report->has_input |= profile_sample_count(profile) != 0;
    bool has_levels = profile_has_levels(profile);
    report->has_levels |= has_levels;
    report->undated[side] += has_levels && !report->is_series && !levels_are_dated(profile);
    if (report->tree)
        return add_to_tree(report, profile, side, error);
    if (report->options.type && profile_choose_type(profile, report->options.type, error) < 0)
        return -EINVAL;
    if (report->options.filter)
        filter_start(report->options.filter, profile);
    return (side == SIDE_BASE ? merger_subtract : merger_add)(report->merger, profile, error);
}

int report_add(struct report *report, const struct profile *profile, enum side side,
               struct error *error)
{
    CLEANUP(profile_freep) struct profile *split = with_tids(report, profile);
    return add_profile(report, split ?: profile, side, error);
}

int report_add_slice(struct report *report, struct profile *profile, int64_t from, int64_t to,
                     enum side side, struct error *error)
{
    CLEANUP(profile_freep) struct profile *split = with_tids(report, profile);
    profile = split ?: profile;
    struct call_tree *tree = report->tree;
    // Any wait fills a short enough slice, and would pass for idle there.
    CLEANUP(intern_free) struct intern idle = {0};
    if (tree && tree->options.explains_waits && profile_has_waits(profile)) {
        idle = waits_find_idle(profile, &tree->wait_frames);
        tree->idle_in_whole = &idle;
    }
    profile_cut(profile, from, to);
    int result = add_profile(report, profile, side, error);
    if (tree)
        tree->idle_in_whole = NULL;
    return result;
}

const struct intern *report_label_keys(const struct report *report)
{
    return &report->label_keys;
}

const char *report_why_empty(const struct report *report)
{
    if (report->tree ? report->tree->cells.count : report->has_samples)
        return NULL;
    if (!report->has_input)
        return "there are no samples";
    if (report->tree && report->has_levels && report->tree->is_level)
        return report->options.filter ? "nothing that matches was held at the end" LEVEL_CURE
                                      : "nothing was held at the end" LEVEL_CURE;
    return report->options.filter ? "no sample matches"
                                  : "every sample is 0 in this sample type (choose another --type)";
}

int report_write(struct report *report, int fd, struct error *error)
{
    if (report->merger) {
        CLEANUP(profile_freep) struct profile *merged = finish_merging(report, report->merger);
        if (report->options.type)
            merged->default_sample_type = profile_add_string(merged, report->options.type);
        else if (profile_only_counts_calls(merged))
            merged->default_sample_type = merged->sample_types.items[0].type;
        return pprof_write(merged, fd, error);
    }
    add_pending(report);
    call_tree_finish(report->tree);
    if (report->raw)
        call_tree_finish(report->raw);
    report->options.layout.raw = report->raw;
    tracks_finish(&report->tree->tracks);
    enum report_format format = report->options.format;
    if (FORMATS[format].check && FORMATS[format].check(report->tree, error) < 0)
        return -EINVAL;
    // The other formats have a heading that says it.
    bool has_heading = format == REPORT_TOP || format == REPORT_TREE || format == REPORT_HTML;
    if (report->tree->has_folded_input && !has_heading)
        log_message(PROFILE_FOLDED_COMMENT);
    if (report->tree->caveat && !has_heading && format != REPORT_SVG)
        log_message("%s", report->tree->caveat);
    if (report->tree->is_pruned && !has_heading)
        log_message(CALL_TREE_PRUNED_NOTE);
    CLEANUP(fclosep) FILE *out = fdopen(dup(fd), "w");
    if (out)
        FORMATS[report->options.format].write(report->tree, &report->options.layout, out);
    if (!out || fflush(out) != 0 || ferror(out))
        return error_sys(error, errno, "cannot write the report");
    return 0;
}
