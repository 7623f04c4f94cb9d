// speedscope's own format: one profile of the whole, and one for each thread in time order. It adds
// up weights, so all totals are exact.
#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "report/formats.h"
#include "report/json.h"

// Each sample lists its whole stack. This many frames take about 100 MB, and a browser reads no
// JSON of five times that.
#define MAX_TIMED_FRAMES (32 * MIB)

struct weighted_node {
    uint32_t node;
    int64_t weight;
};

typedef VEC(struct weighted_node) weighted_nodes;

struct writer {
    const struct call_tree *tree;
    FILE *out;
    uint32_t *frames; // for each site
    VEC(uint32_t) stack;
};

int check_speedscope(const struct call_tree *tree, struct error *error)
{
    bool is_difference = tree->has_base;
    VEC_FOREACH (cell, &tree->cells)
        is_difference |= cell->amount.of[SIDE_SHOWN] < 0;
    if (is_difference)
        return error_set(error, EINVAL, "speedscope cannot show a difference (use --format html)");
    return 0;
}

// The sites of one function are one frame.
static void put_frames(struct writer *writer)
{
    const struct call_tree *tree = writer->tree;
    CLEANUP(intern_free) struct intern titles = {0};
    for (size_t site = 0; site < intern_count(&tree->sites); site++) {
        size_t known = intern_count(&titles);
        writer->frames[site] = intern_add(&titles, &tree->titles.items[site], sizeof(string_id));
        if (writer->frames[site] < known)
            continue;
        fputs(known ? ",{\"name\":" : "{\"name\":", writer->out);
        json_put_string(site ? call_tree_string(tree, tree->titles.items[site]) : NO_STACK_FRAME,
                        writer->out);
        string_id file = call_tree_site(tree, site)->file ?: call_tree_site(tree, site)->module;
        if (file) {
            fputs(",\"file\":", writer->out);
            json_put_string(call_tree_string(tree, file), writer->out);
        }
        fputc('}', writer->out);
    }
}

static void put_stack(struct writer *writer, uint32_t node)
{
    const struct call_node *nodes = writer->tree->nodes.items;
    writer->stack.count = 0;
    do {
        vec_push(&writer->stack, writer->frames[nodes[node].site]);
        node = nodes[node].parent;
    } while (node != CALL_TREE_ROOT && node != UINT32_MAX);
    for (size_t i = writer->stack.count; i-- > 0;) {
        fputc_unlocked(i + 1 == writer->stack.count ? '[' : ',', writer->out);
        json_put_number(writer->stack.items[i], writer->out);
    }
    fputc_unlocked(']', writer->out);
}

static const char *unit_of(const struct call_tree *tree)
{
    static const char *const known[] = {"nanoseconds", "microseconds", "milliseconds", "seconds",
                                        "bytes"};
    for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
        if (text_equal(tree->unit, known[i]))
            return known[i];
    }
    return "none";
}

static void put_profile(struct writer *writer, const char *name, const weighted_nodes *samples)
{
    FILE *out = writer->out;
    fputs("\n{\"type\":\"sampled\",\"name\":", out);
    json_put_string(name, out);
    fprintf(out, ",\"unit\":\"%s\",\"samples\":[", unit_of(writer->tree));
    VEC_FOREACH (sample, samples) {
        fputs(sample > samples->items ? "," : "", out);
        put_stack(writer, sample->node);
    }
    fputs("],\"weights\":[", out);
    int64_t total = 0;
    VEC_FOREACH (sample, samples) {
        fputs(sample > samples->items ? "," : "", out);
        json_put_number(sample->weight, out);
        total = bounded_sum(total, sample->weight);
    }
    fprintf(out, "],\"startValue\":0,\"endValue\":%" PRId64 "}", total);
}

static void add_sample(weighted_nodes *samples, uint32_t node, int64_t weight)
{
    struct weighted_node *last = samples->count ? &samples->items[samples->count - 1] : NULL;
    if (last && last->node == node)
        last->weight = bounded_sum(last->weight, weight);
    else if (weight)
        vec_push(samples, {node, weight});
}

static void put_whole(struct writer *writer)
{
    AUTO_FREE weighted_nodes samples = {0};
    VEC_FOREACH (cell, &writer->tree->cells)
        add_sample(&samples, cell->node, cell->amount.of[SIDE_SHOWN]);
    put_profile(writer, "all threads, not in time order", &samples);
}

static void put_track(struct writer *writer, const struct track *track)
{
    const struct tracks *tracks = &writer->tree->tracks;
    AUTO_FREE weighted_nodes samples = {0};
    for (size_t i = 0; i < track->count; i++) {
        const struct track_moment *moment = &tracks->moments.items[track->first + i];
        add_sample(&samples, call_tree_node_of(writer->tree, moment), moment->amount);
    }
    if (!samples.count)
        return;
    AUTO_FREE char *title = tracks_title(tracks, track);
    AUTO_FREE char *name = xasprintf("%s in %s (pid %u)", title,
                                     tracks_string(tracks, track->process), track->key.pid);
    fputc(',', writer->out);
    put_profile(writer, name, &samples);
}

static bool tracks_fit(const struct call_tree *tree)
{
    AUTO_FREE uint32_t *depths = xcalloc(tree->nodes.count, sizeof(*depths));
    for (size_t node = 1; node < tree->nodes.count; node++)
        depths[node] = depths[tree->nodes.items[node].parent] + 1;
    uint64_t frames = 0;
    uint32_t last = CALL_TREE_ROOT;
    VEC_FOREACH (moment, &tree->tracks.moments) {
        uint32_t node = call_tree_node_of(tree, moment);
        frames += node == last ? 0 : depths[node];
        last = node;
    }
    return !tree->tracks.has_too_many && frames <= MAX_TIMED_FRAMES;
}

void write_speedscope(const struct call_tree *tree, const struct layout *layout, FILE *out)
{
    AUTO_FREE uint32_t *frames = xcalloc(intern_count(&tree->sites), sizeof(*frames));
    struct writer writer = {.tree = tree, .out = out, .frames = frames};
    AUTO_FREE char *title = utf8_repair(layout->title, strlen(layout->title));
    fputs("{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
          "\"exporter\":\"profd@" PROFD_VERSION "\",\"name\":",
          out);
    json_put_string(title, out);
    fputs(",\n\"shared\":{\"frames\":[", out);
    put_frames(&writer);
    fputs("]},\n\"profiles\":[", out);
    put_whole(&writer);
    if (tree->tracks.lacks_times) {
        log_message("%s samples have no times, so the export has no threads and no time order",
                    tree->tracks.has_any_times ? "some" : "these");
    } else if (!tracks_fit(tree)) {
        log_message(
            "the export has no threads and no time order, as it would be too large" FEWER_CURE);
    } else {
        VEC_FOREACH (track, &tree->tracks.list)
            put_track(&writer, track);
    }
    fputs("]}\n", out);
    vec_free(&writer.stack);
}
