// Sorted from the root, the stacks below any call lie side by side. So the call tree is walked
// without being built, and folding takes a few words for each sample, however deep it is.
#include "profile/fold.h"

#include <assert.h>
#include <math.h>

#include "base/text.h"
#include "profile/display.h"
#include "profile/levels.h"

// A label set has a call tree of its own, which says little with fewer stacks than this.
#define MIN_STACKS_OF_LABEL_SET 16
// Each halves the logarithm of the range; this many leave an error of under 1%.
#define SEARCH_ROUNDS 14

struct item {
    const uint32_t *frames; // leaf first, without the mark of an earlier fold
    double weight;
    uint32_t sample, labels, depth;
    int32_t shared;      // frames in common with the next item, or -1 if its labels differ
    uint32_t kept_depth; // the outcome, as is `is_folded`
    bool was_folded, is_folded;
};

// Light items that have been cut back to one caller, and together may yet be worth a sample.
struct heap {
    int32_t depth;
    uint32_t first; // in `light`
    double weight;
};

struct folder {
    struct profile *profile;
    VEC(struct item) items;
    VEC(uint32_t) light;    // positions in `items`
    VEC(struct heap) heaps; // along the path to the present item, the root's first
};

static void folder_free(struct folder *folder)
{
    vec_free(&folder->items);
    vec_free(&folder->light);
    vec_free(&folder->heaps);
}

static bool is_mark(const struct profile *profile, uint32_t id)
{
    const struct profile_location *location = profile_location(profile, id);
    if (location->mapping || location->line_count != 1)
        return false;
    uint32_t function = profile->lines.items[location->first_line].function;
    return text_equal(profile_string(profile, profile_function(profile, function)->name),
                      PROFILE_OTHER_FRAME);
}

static double size_of(const struct profile *profile, size_t index, int column)
{
    return fabs((double)profile_values(profile, index)[column]);
}

// Memory that was allocated and freed again weighs as much in all as what is still held.
static void weigh_allocations(struct folder *folder)
{
    const struct profile *profile = folder->profile;
    int column = profile_choose_type(profile, "alloc_space", NULL);
    if (column < 0 || !profile_has_levels(profile))
        return;
    double held = 1, allocated = 1;
    VEC_FOREACH (item, &folder->items) {
        held += item->weight;
        allocated += size_of(profile, item->sample, column);
    }
    double larger = MAX(held, allocated);
    VEC_FOREACH (item, &folder->items)
        item->weight = item->weight * (larger / held) +
                       size_of(profile, item->sample, column) * (larger / allocated);
}

static void list_items(struct folder *folder)
{
    const struct profile *profile = folder->profile;
    int column = profile_choose_type(profile, NULL, NULL);
    assert(column >= 0);
    vec_reserve(&folder->items, profile_sample_count(profile));
    for (size_t index = 0; index < profile_sample_count(profile); index++) {
        const struct profile_sample *sample = profile_sample(profile, index);
        size_t depth;
        const uint32_t *frames = profile_stack(profile, sample->stack, &depth);
        bool was_folded = depth && is_mark(profile, frames[0]);
        vec_push(&folder->items, {.frames = frames + was_folded,
                                  .weight = size_of(profile, index, column),
                                  .sample = index,
                                  .labels = sample->labels,
                                  .depth = depth - was_folded,
                                  .was_folded = was_folded});
    }
}

struct label_set {
    uint32_t id;
    string_id service;
    double weight;
};

static int compare_weights(const void *left, const void *right)
{
    const struct label_set *a = left, *b = right;
    return COMPARE(b->weight, a->weight) ?: COMPARE(a->id, b->id);
}

static int compare_services(const void *left, const void *right)
{
    const struct label_set *a = left, *b = right;
    return COMPARE(a->service, b->service) ?: COMPARE(a->id, b->id);
}

static bool has_label(const struct profile *profile, uint32_t set,
                      const struct profile_label *label)
{
    size_t count;
    const struct profile_label *labels = profile_labels(profile, set, &count);
    while (count && memcmp(&labels[count - 1], label, sizeof(*label)) != 0)
        count--;
    return count;
}

static uint32_t common_labels(struct profile *profile, const struct label_set *sets, size_t count)
{
    size_t label_count;
    const struct profile_label *labels = profile_labels(profile, sets[0].id, &label_count);
    AUTO_VEC(struct profile_label) common = {0};
    for (size_t i = 0; i < label_count; i++) {
        size_t having = 1;
        while (having < count && has_label(profile, sets[having].id, &labels[i]))
            having++;
        if (having == count)
            vec_push(&common, labels[i]);
    }
    return profile_add_label_set(profile, common.items, common.count);
}

static void join_light_label_sets(struct folder *folder, size_t kept)
{
    struct profile *profile = folder->profile;
    size_t count = intern_count(&profile->label_sets);
    if (count <= kept)
        return;
    AUTO_FREE struct label_set *sets = xcalloc(count, sizeof(*sets));
    AUTO_FREE uint32_t *joined = xcalloc(count, sizeof(*joined));
    for (uint32_t id = 0; id < count; id++) {
        const struct profile_label *name = profile_find_label(profile, id, PROFILE_SERVICE_LABEL);
        sets[id] = (struct label_set){.id = id, .service = name ? name->text : 0};
        joined[id] = id;
    }
    VEC_FOREACH (item, &folder->items)
        sets[item->labels].weight += item->weight;
    qsort(sets, count, sizeof(*sets), compare_weights);
    qsort(sets + kept, count - kept, sizeof(*sets), compare_services);
    for (size_t first = kept, end = kept; first < count;) {
        while (end < count && sets[end].service == sets[first].service)
            end++;
        uint32_t common = common_labels(profile, sets + first, end - first);
        while (first < end)
            joined[sets[first++].id] = common;
    }
    VEC_FOREACH (item, &folder->items)
        item->labels = joined[item->labels];
}

static uint32_t shared_depth(const struct item *a, const struct item *b)
{
    uint32_t depth = 0;
    while (depth < MIN(a->depth, b->depth) &&
           a->frames[a->depth - 1 - depth] == b->frames[b->depth - 1 - depth])
        depth++;
    return depth;
}

// A caller comes before its callees.
static int compare_items(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    if (a->labels != b->labels)
        return COMPARE(a->labels, b->labels);
    uint32_t shared = shared_depth(a, b);
    if (shared < MIN(a->depth, b->depth))
        return COMPARE(a->frames[a->depth - 1 - shared], b->frames[b->depth - 1 - shared]);
    return COMPARE(a->depth, b->depth) ?: COMPARE(a->was_folded, b->was_folded);
}

static void sort_items(struct folder *folder)
{
    vec_sort(&folder->items, compare_items);
    VEC_FOREACH (item, &folder->items) {
        const struct item *next = item + 1;
        bool is_last = next == folder->items.items + folder->items.count;
        item->shared =
            is_last || next->labels != item->labels ? -1 : (int32_t)shared_depth(item, next);
    }
}

static void add_heap(struct folder *folder, struct heap heap)
{
    size_t count = folder->heaps.count;
    if (count && folder->heaps.items[count - 1].depth == heap.depth)
        folder->heaps.items[count - 1].weight += heap.weight;
    else
        vec_push(&folder->heaps, heap);
}

// The calls deeper than `depth` have no more callees to come. Each of their heaps becomes a sample
// if it is heavy enough, and else moves to a caller. Gives the number of those samples.
static size_t leave_calls(struct folder *folder, int32_t depth, double threshold)
{
    size_t samples = 0;
    while (folder->heaps.count && folder->heaps.items[folder->heaps.count - 1].depth > depth) {
        struct heap heap = folder->heaps.items[--folder->heaps.count];
        if (heap.weight < threshold && heap.depth > 0) {
            size_t count = folder->heaps.count;
            heap.depth = MAX(depth, count ? folder->heaps.items[count - 1].depth : 0);
            add_heap(folder, heap);
            continue;
        }
        samples++;
        while (folder->light.count > heap.first)
            folder->items.items[folder->light.items[--folder->light.count]].kept_depth = heap.depth;
    }
    return samples;
}

// Items are equal where their label sets have been joined.
static size_t end_of_equal_items(const struct folder *folder, size_t first)
{
    const struct item *item = &folder->items.items[first];
    while (item->shared == (int32_t)item->depth && item[1].depth == item->depth &&
           item[1].was_folded == item->was_folded)
        item++;
    return item + 1 - folder->items.items;
}

// Sets each item's outcome, so that every sample but those at a root weighs at least the
// threshold. No call loses as much as that to its callers. Gives the number of samples.
static size_t plan(struct folder *folder, double threshold)
{
    struct item *items = folder->items.items;
    size_t samples = 0;
    for (size_t first = 0, end; first < folder->items.count; first = end) {
        end = end_of_equal_items(folder, first);
        struct heap heap = {.depth = (int32_t)items[first].depth, .first = folder->light.count};
        for (size_t i = first; i < end; i++)
            heap.weight += items[i].weight;
        bool is_folded = items[first].was_folded || heap.weight < threshold;
        for (size_t i = first; i < end; i++) {
            items[i].is_folded = is_folded;
            items[i].kept_depth = items[i].depth;
            if (is_folded)
                vec_push(&folder->light, i);
        }
        if (is_folded)
            add_heap(folder, heap);
        samples += !is_folded + leave_calls(folder, items[end - 1].shared, threshold);
    }
    return samples;
}

// The lowest that leaves few enough samples. Values are integers, so none lies between 0 and 1.
static double find_threshold(struct folder *folder, size_t max_samples)
{
    double too_low = 0.5, enough = 1;
    VEC_FOREACH (item, &folder->items)
        enough += item->weight;
    for (int round = 0; round < SEARCH_ROUNDS; round++) {
        double middle = sqrt(too_low * enough);
        *(plan(folder, middle) <= max_samples ? &enough : &too_low) = middle;
    }
    return enough;
}

static void replace_samples(struct folder *folder)
{
    struct profile *profile = folder->profile;
    struct intern former_stacks = profile->stacks; // the items point into it
    AUTO_FREE __typeof__(profile->values) values = profile->values;
    profile->stacks = (struct intern){0};
    profile->values = (__typeof__(values)){0};
    intern_free(&profile->samples);

    uint32_t mark = profile_add_named_location(profile, PROFILE_OTHER_FRAME);
    AUTO_VEC(uint32_t) stack = {0};
    VEC_FOREACH (item, &folder->items) {
        stack.count = 0;
        if (item->is_folded)
            vec_push(&stack, mark);
        vec_append(&stack, item->frames + item->depth - item->kept_depth, item->kept_depth);
        struct profile_sample sample = {
            .stack = profile_add_stack(profile, stack.items, stack.count), .labels = item->labels};
        profile_add_sample(profile, sample,
                           &values.items[item->sample * profile->sample_types.count]);
    }
    intern_free(&former_stacks);
}

void profile_fold(struct profile *profile, size_t max_samples)
{
    if (profile_sample_count(profile) <= max_samples)
        return;
    CLEANUP(folder_free) struct folder folder = {.profile = profile};
    list_items(&folder);
    weigh_allocations(&folder);
    join_light_label_sets(&folder, max_samples / MIN_STACKS_OF_LABEL_SET);
    sort_items(&folder);
    plan(&folder, find_threshold(&folder, max_samples));
    replace_samples(&folder);
}
