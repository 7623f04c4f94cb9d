#include "runtime/go/label_recipe.h"

#include "runtime/recipe/plan.h"

#define WORD 8
#define THREAD_IN_GOROUTINE 48

// From the running `g`, which may be that of a system stack, to the user's. Jumps to `wrong` if it
// was no `g`, and to `idle` if the thread has no goroutine.
static struct recipe_value current_of(struct recipe *recipe, struct go_label_layout layout,
                                      struct recipe_value running, struct recipe_label wrong,
                                      struct recipe_label idle)
{
    recipe_on_fault(recipe, wrong);
    struct recipe_value thread = recipe_load_word(recipe, running, THREAD_IN_GOROUTINE);
    struct recipe_value current = recipe_load_word(recipe, thread, layout.current_in_thread);
    recipe_if(recipe, current, RECIPE_EQUAL, 0, idle);
    recipe_if(recipe, recipe_load_word(recipe, current, THREAD_IN_GOROUTINE), RECIPE_NOT_EQUAL,
              thread, wrong);
    return current;
}

static struct recipe_value find_goroutine(struct recipe *recipe, struct go_label_layout layout,
                                          struct recipe_label none)
{
    struct recipe_label by_register = recipe_label(recipe), found = recipe_label(recipe);
    recipe_on_fault(recipe, by_register);
    struct recipe_value running =
        recipe_load_word(recipe, RECIPE_THREAD_POINTER, GOROUTINE_FROM_THREAD_POINTER);
    struct recipe_value goroutine = current_of(recipe, layout, running, by_register, none);
    recipe_goto(recipe, found);
    recipe_place(recipe, by_register);
    recipe_set(recipe, goroutine,
               current_of(recipe, layout, recipe_register(GOROUTINE_REGISTER), none, none));
    recipe_place(recipe, found);
    return goroutine;
}

// One byte more than a label may have, so that a longer one is seen to be.
static void emit_string(struct recipe *recipe, struct recipe_value base, size_t offset,
                        size_t limit)
{
    struct recipe_value bytes = recipe_load_word(recipe, base, offset);
    recipe_emit_bytes(recipe, bytes, recipe_load_word(recipe, base, offset + WORD), limit + 1);
}

static void emit_slice(struct recipe *recipe, struct recipe_value set, struct recipe_label done)
{
    struct recipe_value pair = recipe_load_word(recipe, set, 0);
    struct recipe_value count = recipe_load_word(recipe, set, WORD);
    recipe_emit(recipe, count);
    // Unrolled, as the steps of a loop would be a third of all.
    for (size_t i = 0; i < MAX_GO_LABELS; i++) {
        recipe_if(recipe, count, RECIPE_EQUAL, i, done);
        emit_string(recipe, pair, 2 * i * GO_STRING_SIZE, MAX_LABEL_KEY);
        emit_string(recipe, pair, (2 * i + 1) * GO_STRING_SIZE, MAX_LABEL_VALUE);
    }
}

struct map_walk {
    struct recipe_value labels_left, buckets_left;
    struct recipe_label done;
};

static void count_down(struct recipe *recipe, struct recipe_value left, struct recipe_label at_zero)
{
    recipe_set(recipe, left, recipe_subtract(recipe, left, 1));
    recipe_if(recipe, left, RECIPE_EQUAL, 0, at_zero);
}

static void emit_buckets(struct recipe *recipe, const struct map_walk *walk,
                         struct recipe_value first, struct recipe_value count)
{
    struct recipe_label end = recipe_label(recipe);
    recipe_if(recipe, first, RECIPE_EQUAL, 0, end);
    struct recipe_label each_chain = recipe_here(recipe);
    struct recipe_value bucket = recipe_variable(recipe, first);
    struct recipe_label each_bucket = recipe_here(recipe);
    for (size_t slot = 0; slot < GO_BUCKET_SLOTS; slot++) {
        struct recipe_label next = recipe_label(recipe);
        recipe_if(recipe, recipe_load(recipe, 1, bucket, slot), RECIPE_BELOW, GO_SLOT_IN_USE, next);
        emit_string(recipe, bucket, GO_BUCKET_KEYS + slot * GO_STRING_SIZE, MAX_LABEL_KEY);
        emit_string(recipe, bucket, GO_BUCKET_VALUES + slot * GO_STRING_SIZE, MAX_LABEL_VALUE);
        count_down(recipe, walk->labels_left, walk->done);
        recipe_place(recipe, next);
    }
    count_down(recipe, walk->buckets_left, walk->done);
    recipe_set(recipe, bucket, recipe_load_word(recipe, bucket, GO_BUCKET_OVERFLOW));
    recipe_if(recipe, bucket, RECIPE_NOT_EQUAL, 0, each_bucket);
    recipe_set(recipe, first, recipe_add(recipe, first, GO_BUCKET_SIZE));
    count_down(recipe, count, end);
    recipe_goto(recipe, each_chain);
    recipe_place(recipe, end);
}

static void emit_map(struct recipe *recipe, struct recipe_value set, struct recipe_label done)
{
    struct recipe_value map = recipe_load_word(recipe, set, 0);
    struct map_walk walk = {.labels_left = recipe_load_word(recipe, map, 0), .done = done};
    walk.buckets_left = recipe_variable(recipe, MAX_GO_BUCKETS);
    recipe_emit(recipe, walk.labels_left);
    struct recipe_label is_small = recipe_label(recipe);
    recipe_if(recipe, walk.labels_left, RECIPE_AT_MOST, MAX_GO_LABELS, is_small);
    recipe_set(recipe, walk.labels_left, MAX_GO_LABELS);
    recipe_place(recipe, is_small);
    recipe_if(recipe, walk.labels_left, RECIPE_EQUAL, 0, done);
    struct recipe_value count =
        recipe_shift_left(recipe, 1, recipe_load(recipe, 1, map, GO_MAP_LOG_BUCKETS));
    // A map that was still growing when it got its last label stays so.
    struct recipe_value old_count = recipe_shift_right(recipe, count, 1);
    emit_buckets(recipe, &walk, recipe_load_word(recipe, map, GO_MAP_BUCKETS), count);
    emit_buckets(recipe, &walk, recipe_load_word(recipe, map, GO_MAP_OLD_BUCKETS), old_count);
}

struct recipe *go_label_recipe(struct go_label_layout layout)
{
    struct recipe *recipe = recipe_new();
    struct recipe_label done = recipe_label(recipe);
    struct recipe_value goroutine = find_goroutine(recipe, layout, done);
    recipe_on_fault(recipe, done);
    struct recipe_value set = recipe_load_word(recipe, goroutine, layout.in_goroutine);
    recipe_if(recipe, set, RECIPE_EQUAL, 0, done);
    recipe_emit(recipe, goroutine);
    if (layout.is_map)
        emit_map(recipe, set, done);
    else
        emit_slice(recipe, set, done);
    recipe_place(recipe, done);
    return recipe;
}

void go_label_recipe_decode(struct reader output, uint64_t goroutine,
                            struct go_label_decoder *decoder)
{
    if (reader_u64(&output) != goroutine)
        return;
    uint64_t left = reader_u64(&output);
    for (; left; left--) {
        struct reader key = recipe_read_bytes(&output), value = recipe_read_bytes(&output);
        if (value.failed)
            break;
        go_label_decode(decoder, key, value);
    }
    decoder->out->dropped += MIN(left, UINT8_MAX);
}
