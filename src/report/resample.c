#include "report/resample.h"

#include "base/clock.h"
#include "base/text.h"

// A short recording gets up to this many samples, and a longer one a sample for each FINE_TIME.
#define AMPLE_SAMPLES 100000
#define FINE_TIME MILLISECOND

struct ranked_moment {
    uint32_t track, rank, moment;
};

static int64_t common_divisor(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

// The least of 1, 2, 5, 10, 20 and so on that is no less than the number.
static int64_t round_up(int64_t least)
{
    int64_t power = 1;
    while (power * 5 < least)
        power *= 10;
    return power >= least ? power : power * 2 >= least ? power * 2 : power * 5;
}

static struct resampling choose_weight(const struct call_tree *tree)
{
    __int128 total = 0;
    int64_t divisor = 0;
    VEC_FOREACH (moment, &tree->tracks.moments) {
        total += moment->amount;
        divisor = common_divisor(moment->amount, divisor);
    }
    __int128 least = (total + RESAMPLE_MAX_SAMPLES - 1) / RESAMPLE_MAX_SAMPLES;
    if (text_equal(tree->unit, "nanoseconds"))
        least = MAX(least, MIN(total / AMPLE_SAMPLES, (__int128)FINE_TIME));
    if (divisor >= least)
        return (struct resampling){.weight = MAX(divisor, 1), .is_exact = true};
    // Only sums that the tree has cut off come near this bound.
    return (struct resampling){.weight = round_up(MIN(least, (__int128)INT64_MAX / 10))};
}

// For each node, a place such that the nodes below it come right after it. Free the result.
static uint32_t *depth_first_ranks(const struct call_tree *tree)
{
    size_t count = tree->nodes.count;
    AUTO_FREE uint32_t *below = xcalloc(count, sizeof(*below));
    for (size_t node = count - 1; node > 0; node--)
        below[tree->nodes.items[node].parent] += below[node] + 1;
    AUTO_FREE uint32_t *placed = xcalloc(count, sizeof(*placed));
    uint32_t *ranks = xcalloc(count, sizeof(*ranks));
    for (size_t node = 1; node < count; node++) {
        uint32_t parent = tree->nodes.items[node].parent;
        ranks[node] = ranks[parent] + placed[parent] + 1;
        placed[parent] += below[node] + 1;
    }
    return ranks;
}

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked_moment *a = left, *b = right;
    return COMPARE(a->track, b->track) ?: COMPARE(a->rank, b->rank) ?: COMPARE(a->moment, b->moment);
}

// What rounding leaves of one moment goes to the next of the same stack, or of the one most like
// it.
struct resampling resample(const struct call_tree *tree)
{
    const struct tracks *tracks = &tree->tracks;
    AUTO_FREE uint32_t *ranks = depth_first_ranks(tree);
    AUTO_VEC(struct ranked_moment) order = {0};
    VEC_FOREACH (moment, &tracks->moments)
        vec_push(&order, {.track = moment->track,
                          .rank = ranks[call_tree_node_of(tree, moment)],
                          .moment = moment - tracks->moments.items});
    vec_sort(&order, compare_ranked);

    struct resampling result = choose_weight(tree);
    result.counts = xcalloc(order.count, sizeof(*result.counts));
    int64_t rest = result.weight / 2;
    VEC_FOREACH (ranked, &order) {
        rest += tracks->moments.items[ranked->moment].amount;
        result.counts[ranked->moment] = rest / result.weight;
        rest %= result.weight;
    }
    return result;
}

void resampling_free(struct resampling *resampling)
{
    free(resampling->counts);
}
