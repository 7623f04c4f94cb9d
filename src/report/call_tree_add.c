// Turns one profile's samples into paths of the call tree.
#include "base/text.h"
#include "base/trace_id.h"
#include "profile/display.h"
#include "profile/kind.h"
#include "profile/levels.h"
#include "report/call_tree.h"
#include "report/waits.h"

#define MAX_LABEL_KEYS 64

static_assert(WAITS_MAX_DEPTH == CALL_TREE_MAX_DEPTH, "positions in a stack must agree");

// A run of `frames`, innermost first; empty until it is first needed.
struct frame_run {
    uint32_t first, count;
};

// What a label set comes to.
struct label_meaning {
    bool known, is_base;
    uint32_t root, group;
};

// Remembers what the profile's ids are in the tree.
struct adder {
    struct call_tree *tree;
    const struct profile *profile;
    VEC(uint32_t) strings;
    VEC(uint32_t) frames; // sites
    VEC(struct frame_run) locations;
    VEC(struct label_meaning) label_sets;
    VEC(uint32_t) path; // sites
};

static void adder_forget(struct adder *adder)
{
    vec_reserve(&adder->strings, intern_count(&adder->profile->strings));
    intern_find_all(&adder->tree->strings, &adder->profile->strings, adder->strings.items);
    vec_reset_to_zeros(&adder->locations, adder->profile->locations.count + 1);
    vec_reset_to_zeros(&adder->label_sets, intern_count(&adder->profile->label_sets));
    adder->frames.count = 0;
}

static void adder_free(struct adder *adder)
{
    vec_free(&adder->strings);
    vec_free(&adder->frames);
    vec_free(&adder->locations);
    vec_free(&adder->label_sets);
    vec_free(&adder->path);
}

static string_id our_string(struct adder *adder, string_id id)
{
    if (adder->strings.items[id] == INTERN_NONE)
        adder->strings.items[id] =
            call_tree_intern(adder->tree, profile_string(adder->profile, id));
    return adder->strings.items[id];
}

static uint32_t make_site(struct adder *adder, const struct profile_location *location,
                          size_t position, bool with_line)
{
    const struct profile *profile = adder->profile;
    struct call_tree *tree = adder->tree;
    struct call_site site = {.is_inlined = position + 1 < location->line_count};
    if (location->line_count) {
        const struct profile_line *line = &profile->lines.items[location->first_line + position];
        const struct profile_function *function = profile_function(profile, line->function);
        site.name = our_string(adder, function->name);
        site.file = our_string(adder, function->filename);
        site.line = with_line ? line->line : 0;
        site.start_line = function->start_line;
        site.is_before_start = line->line && line->line < function->start_line;
    }
    if (!site.name) {
        AUTO_FREE char *made = NULL;
        site.name = call_tree_intern(tree, profile_frame_name(profile, location, position, &made));
    }
    if (location->mapping)
        site.module = our_string(adder, profile_mapping(profile, location->mapping)->filename);
    bool is_machine_code = location->mapping || location->address;
    site.kind = frame_kind_of(call_tree_string(tree, site.name),
                              is_machine_code ? call_tree_string(tree, site.module) : NULL,
                              call_tree_string(tree, site.file), site.is_inlined);
    if (site.kind == FRAME_MARKER &&
        text_equal(call_tree_string(tree, site.name), PROFILE_WAKER_FRAME))
        site.mark = MARK_WAKER;
    return intern_add(&tree->sites, &site, sizeof(site));
}

static struct frame_run frames_of(struct adder *adder, uint32_t id)
{
    struct frame_run *run = &adder->locations.items[id];
    if (!run->count) {
        const struct profile_location *location = profile_location(adder->profile, id);
        *run = (struct frame_run){adder->frames.count, MAX(location->line_count, 1)};
        bool with_lines = adder->tree->options.keeps_lines && !adder->tree->has_only_leaf_lines;
        for (size_t i = 0; i < run->count; i++)
            vec_push(&adder->frames, make_site(adder, location, i, with_lines));
    }
    return *run;
}

static uint32_t root_of(struct adder *adder, uint32_t label_set)
{
    struct call_tree *tree = adder->tree;
    uint32_t node = CALL_TREE_ROOT;
    if (!tree->options.root_labels)
        return node;
    VEC_FOREACH (key, tree->options.root_labels) {
        const struct profile_label *label = profile_find_label(adder->profile, label_set, *key);
        struct short_text number;
        AUTO_FREE char *name = xasprintf(
            "%s=%s", *key, label ? profile_label_text(adder->profile, label, &number) : "(none)");
        node = call_tree_child(tree, node, call_tree_mark(tree, name, MARK_LABEL));
    }
    return node;
}

static bool tells_groups_apart(const struct call_tree_options *options, const char *key)
{
    if (options->group_labels) {
        VEC_FOREACH (listed, options->group_labels) {
            if (text_equal(*listed, key))
                return true;
        }
    }
    // A group for each span would make the page as large as the samples are.
    return options->group_by_all_labels && !is_trace_label(key);
}

static struct label_meaning meaning_of(struct adder *adder, uint32_t label_set)
{
    struct call_tree *tree = adder->tree;
    struct label_meaning *meaning = &adder->label_sets.items[label_set];
    if (meaning->known)
        return *meaning;
    AUTO_VEC(struct call_label) group = {0};
    size_t count;
    const struct profile_label *labels = profile_labels(adder->profile, label_set, &count);
    for (size_t i = 0; i < count; i++) {
        const char *key = profile_string(adder->profile, labels[i].key);
        if (text_equal(key, PROFILE_BASE_LABEL)) {
            meaning->is_base = tree->has_base = true;
            continue;
        }
        if (text_equal(key, LEVELS_LABEL) ||
            (is_trace_label(key) && !tells_groups_apart(&tree->options, key)))
            continue;
        if (intern_count(&tree->label_keys) < MAX_LABEL_KEYS)
            intern_add(&tree->label_keys, key, strlen(key));
        if (!tells_groups_apart(&tree->options, key))
            continue;
        struct short_text number;
        const char *value = profile_label_text(adder->profile, &labels[i], &number);
        vec_push(&group, {call_tree_intern(tree, key), call_tree_intern(tree, value)});
    }
    meaning->known = true;
    meaning->root = root_of(adder, label_set);
    meaning->group = intern_add(&tree->groups, group.items, group.count * sizeof(*group.items));
    return *meaning;
}

// Fills `path`, leaf first.
static void expand_stack(struct adder *adder, uint32_t stack)
{
    size_t depth;
    const uint32_t *locations = profile_stack(adder->profile, stack, &depth);
    adder->path.count = 0;
    for (size_t i = 0; i < depth; i++) {
        struct frame_run run = frames_of(adder, locations[i]);
        for (size_t j = 0; j < run.count; j++) {
            if (adder->path.count == CALL_TREE_MAX_DEPTH) {
                vec_push(&adder->path, call_tree_marker(adder->tree, PROFILE_TRUNCATED_FRAME));
                return;
            }
            vec_push(&adder->path, adder->frames.items[run.first + j]);
        }
    }
}

static uint32_t state_site(struct call_tree *tree, const struct wait *wait)
{
    const char *reason = REASONS[wait->reason].name;
    AUTO_FREE char *name = xasprintf("[%s%s%s]", STATE_NAMES[wait->state],
                                     reason ? CALL_TREE_REASON_SEPARATOR : "", reason ?: "");
    enum site_mark mark = wait->state == STATE_RUNNING ? MARK_RUNNING : MARK_WAITING;
    return call_tree_mark(tree, name, wait->is_idle ? MARK_IDLE : mark);
}

// Takes the inner workings of the wait and of its waker out of `path`, and puts its state in.
static void explain_wait(struct adder *adder, const struct wait *wait)
{
    struct call_tree *tree = adder->tree;
    if (!wait->is_idle)
        tree->active_time = bounded_sum(tree->active_time, llabs(bounded_sum(0, wait->time)));
    if (wait->state == STATE_COUNT)
        return;
    tree->has_waits = true;
    uint32_t state = state_site(tree, wait);
    vec_splice(&adder->path, wait->waker_end, wait->call - wait->waker_end, &state, 1);
    vec_splice(&adder->path, 0, wait->is_idle ? wait->waker_end : wait->waker_call, &state, 0);
}

// Returns its cell.
static uint32_t add_sample(struct adder *adder, const struct profile_sample *sample, int64_t value,
                           enum side side, const struct wait *wait)
{
    struct call_tree *tree = adder->tree;
    struct label_meaning labels = meaning_of(adder, sample->labels);
    expand_stack(adder, sample->stack);
    if (tree->has_only_leaf_lines && adder->path.count) {
        size_t depth;
        uint32_t leaf = *profile_stack(adder->profile, sample->stack, &depth);
        adder->path.items[0] = make_site(adder, profile_location(adder->profile, leaf), 0, true);
    }
    if (wait)
        explain_wait(adder, wait);
    uint32_t node = labels.root;
    for (size_t i = adder->path.count; i-- > 0;)
        node = call_tree_child(tree, node, adder->path.items[i]);
    struct amount amount = {0};
    if (labels.is_base)
        amount.of[side == SIDE_BASE ? SIDE_SHOWN : SIDE_BASE] = -value;
    else
        amount.of[side] = value;
    return call_tree_count(tree, node, labels.group, amount);
}

int call_tree_choose_column(struct call_tree *tree, const struct profile *profile,
                            struct error *error)
{
    int column = profile_choose_type(profile, tree->type ? tree->type : tree->options.type, error);
    if (column < 0)
        return column;
    const char *unit = profile_string(profile, profile->sample_types.items[column].unit);
    if (!tree->type) {
        tree->type = xstrdup(profile_string(profile, profile->sample_types.items[column].type));
        tree->unit = xstrdup(unit);
        tree->is_level = type_is_level(tree->type);
        tree->event = kind_event_of(profile) ? xstrdup(kind_event_of(profile)) : NULL;
    }
    if (kind_check_event(profile, tree->event, error) < 0)
        return -EINVAL;
    if (!text_equal(unit, tree->unit))
        return error_set(error, EINVAL, "it counts %s in %s, and the others in %s", tree->type,
                         unit, tree->unit);
    return column;
}

// 0 unless the comment has this opening.
static uint64_t count_in(const char *comment, const char *opening)
{
    const char *number = text_after(comment, opening);
    uint64_t count;
    return number && parse_number(number, 0, INT64_MAX, &count, NULL) == 0 ? count : 0;
}

static void add_header(struct call_side *side, const struct profile *profile)
{
    side->profiles++;
    coverage_add(&side->coverage, profile);
    int64_t start = bounded_sum(0, profile->time_nanos);
    if (start > 0) {
        side->start = side->start ? MIN(side->start, start) : start;
        side->end = MAX(side->end, bounded_sum(0, levels_time(profile)));
    }
    VEC_FOREACH (id, &profile->comments) {
        side->lost += count_in(profile_string(profile, *id), PROFILE_LOST_COMMENT);
        side->thinned += count_in(profile_string(profile, *id), PROFILE_THINNED_COMMENT);
    }
}

int call_tree_add(struct call_tree *tree, const struct profile *profile, enum side side,
                  struct error *error)
{
    int column = call_tree_choose_column(tree, profile, error);
    if (column < 0)
        return column;
    struct call_side *totals = &tree->sides[side];
    add_header(totals, profile);
    tree->has_folded_input |= profile_has_comment(profile, PROFILE_FOLDED_COMMENT);
    tree->has_base |= side == SIDE_BASE;
    const struct kind *kind = tree->caveat ? NULL : kind_of(profile);
    if (kind)
        tree->caveat = kind->caveat;

    const struct call_tree_options *options = &tree->options;
    if (options->filter)
        filter_start(options->filter, profile);
    CLEANUP(adder_free) struct adder adder = {.tree = tree, .profile = profile};
    adder_forget(&adder);
    AUTO_FREE struct wait *waits = options->explains_waits && profile_has_waits(profile)
                                       ? waits_of(profile, &tree->wait_frames)
                                       : NULL;
    for (size_t i = 0; i < profile_sample_count(profile); i++) {
        int64_t value = bounded_sum(0, profile_values(profile, i)[column]);
        totals->unfiltered_total = bounded_sum(totals->unfiltered_total, value);
        if (!value || (options->filter && !filter_keeps(options->filter, profile, i)))
            continue;
        const struct profile_sample *sample = profile_sample(profile, i);
        if (waits && tree->idle_in_whole)
            waits[i].is_idle =
                intern_find(tree->idle_in_whole, sample, sizeof(*sample)) != INTERN_NONE;
        uint32_t cell = add_sample(&adder, sample, value, side, waits ? &waits[i] : NULL);
        tracks_add_sample(&tree->tracks, i, cell);
        if (options->memory_limit && call_tree_memory(tree) > options->memory_limit) {
            call_tree_prune(tree);
            adder_forget(&adder);
        }
    }
    tracks_end_profile(&tree->tracks, profile, column);
    return 0;
}
