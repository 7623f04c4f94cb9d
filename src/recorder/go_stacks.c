#include "recorder/go_stacks.h"

#include "base/u64map.h"
#include "unwind/rule_tables.h"

// As many as one question has room for.
#define REGIONS_ASKED_AT_ONCE 64
// The fewest frames at which any version of Go cuts a stack.
#define SHALLOWEST_CUT 32

_Static_assert(GO_VALUE_COUNT == MAX_SAMPLE_VALUES, "they are the values of a heap sample");

uint64_t go_stacks_study(const struct go_reading *reading, struct go_frame_notes *notes,
                         struct rule_source *rules, const struct rule_place *place)
{
    bool is_first = !notes->flags.items;
    size_t known_before = notes->known_count;
    vec_pad_with_zeros(&notes->flags, reading->frames.count);
    CLEANUP(u64map_free) struct u64map missing = {0};
    for (size_t i = 0; i < reading->frames.count; i++) {
        if (notes->flags.items[i])
            continue;
        uint64_t offset = reading->code_offset + reading->frames.items[i];
        struct cached_rule found =
            rule_source_cached(rules, place->object, offset | RULE_VIEW_GO_FRAMES);
        notes->flags.items[i] = found.rule ? found.reach | GO_CODE_KNOWN : 0;
        notes->known_count += found.rule != NULL;
        if (!found.rule && missing.count < REGIONS_ASKED_AT_ONCE)
            u64map_put(&missing, offset / RULE_REGION_SIZE, notes);
    }
    if (!is_first && notes->known_count == known_before)
        return 0;
    uint64_t last = 0;
    U64MAP_FOREACH (slot, &missing) {
        uint64_t ticket =
            rule_source_request(rules, place, slot->key * RULE_REGION_SIZE | RULE_VIEW_GO_FRAMES);
        last = MAX(last, ticket);
    }
    return last;
}

// As in Go's own profile, a stack begins at its first frame outside the runtime, if it has one.
static size_t count_hidden(const uint8_t *flags, size_t depth)
{
    size_t count = 0;
    while (count < depth && flags[count] & GO_CODE_OF_RUNTIME)
        count++;
    return count < depth ? count : 0;
}

void go_stacks_tidy(struct go_reading *reading, const struct go_frame_notes *notes)
{
    uint32_t *frames = reading->frames.items, kept = 0;
    VEC_FOREACH (stack, &reading->stacks) {
        const uint8_t *flags = notes->flags.items + stack->first;
        uint32_t first = kept, hidden = count_hidden(flags, stack->depth), i = hidden;
        for (; i < stack->depth && flags[i]; i++) {
            // Naming the frame before it brings this call back.
            if (i == hidden || !(flags[i] & GO_CODE_CALL_SITE && flags[i - 1] & GO_CODE_INLINED))
                frames[kept++] = frames[stack->first + i];
        }
        stack->is_cut |=
            !i || i < stack->depth || (i >= SHALLOWEST_CUT && !(flags[i - 1] & GO_CODE_ROOT));
        stack->first = first;
        stack->depth = kept - first;
    }
    reading->frames.count = kept;
    vec_shrink(&reading->frames);
}

static bool has_any(const int64_t *values, bool with_held)
{
    return values[GO_NEW_BYTES] || (with_held && values[GO_HELD_BYTES]);
}

static void add_values(struct batch *batch, uint32_t sample, const int64_t *values, bool with_held)
{
    for (size_t i = 0; i < (with_held ? GO_VALUE_COUNT : GO_HELD_OBJECTS); i++)
        batch->values.items[sample].values[i] += values[i];
}

void go_stacks_add(const struct go_reading *reading, struct mapping *code,
                   const struct batch_thread *process, bool with_held, struct tally *tally)
{
    struct batch *batch = tally_batch(tally, KIND_HEAP);
    AUTO_VEC(struct location) places = {0};
    AUTO_VEC(uint32_t) ids = {0};
    VEC_FOREACH (stack, &reading->stacks) {
        if (!has_any(stack->values, with_held))
            continue;
        uint32_t region = batch_add_region(batch, code, process->pid);
        batch->regions.items[batch_region_index(batch, region)].program_samples++;
        places.count = 0;
        for (size_t i = stack->first; i < stack->first + stack->depth; i++)
            vec_push(&places,
                     {.offset = code->offset + reading->frames.items[i], .region = region});
        if (stack->is_cut)
            vec_push(&places, {.region = REGION_TRUNCATED});
        vec_reserve(&ids, places.count);
        location_table_add_all(batch->locations, places.items, ids.items, places.count);
        add_values(batch, batch_add_stack(batch, process, ids.items, places.count), stack->values,
                   with_held);
        tally_count(tally, KIND_HEAP, stack->is_cut ? STACK_TOO_DEEP : STACK_WHOLE);
    }
    if (has_any(reading->rest, with_held))
        add_values(batch, batch_add_named_sample(batch, process, PROFILE_OTHER_FRAME),
                   reading->rest, with_held);
}
