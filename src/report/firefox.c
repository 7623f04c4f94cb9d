// The Firefox Profiler's processed format, which Perfetto reads too. Perfetto ignores weights, so
// all samples have the same one. Waits and calls are also markers, with their true times.
#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "profile/moments.h"
#include "report/formats.h"
#include "report/json.h"
#include "report/resample.h"
#include "report/wording.h"

// The first in which threads share their stacks. The Firefox Profiler upgrades it, and Perfetto
// does not read the stacks of 66 and later.
#define PROCESSED_VERSION 60
#define GECKO_VERSION 32
// Above every id that Linux gives out.
#define FIRST_MADE_UP_ID (4 * MIB + 1)
#define NO_STACK UINT32_MAX

// The first are for the kinds of frame, and the rest for the states that are not running.
static const struct category {
    const char *name, *colour;
} CATEGORIES[] = {
    [FRAME_MARKER] = {"Other", "grey"},
    [FRAME_NATIVE] = {"Native", "orange"},
    [FRAME_INLINED] = {"Inlined", "yellow"},
    [FRAME_KERNEL] = {"Kernel", "brown"},
    [FRAME_INTERPRETED] = {"Interpreted", "green"},
    [FRAME_KIND_COUNT + TRACK_RUNNABLE - 1] = {"Runnable", "purple"},
    [FRAME_KIND_COUNT + TRACK_THROTTLED - 1] = {"Throttled", "red"},
    [FRAME_KIND_COUNT + TRACK_SLEEPING - 1] = {"Sleeping", "lightblue"},
};

struct frame {
    uint32_t site, category;
};

struct stack {
    uint32_t parent, frame;
};

struct timed_stack {
    int64_t time, until;
    uint32_t stack;
};

struct writer {
    const struct call_tree *tree;
    const struct tracks *tracks;
    FILE *out;
    struct resampling resampling;
    bool is_time;
    struct intern frames, stacks; // the first stacks are the tree's nodes
    uint32_t *stack_of_sample;
    struct intern tids, pids, processes; // that are taken
    VEC(uint32_t) process_ids;
    uint32_t next_id;
};

int check_firefox(const struct call_tree *tree, struct error *error)
{
    const struct tracks *tracks = &tree->tracks;
    if (tree->has_base)
        return error_set(error, EINVAL, "a timeline cannot show a difference (use --format html)");
    if (tracks->lacks_times && tracks->has_any_times)
        return error_set(error, EINVAL,
                         "--format firefox needs times, and profiles up to %s have none (choose "
                         "later ones, or use --format speedscope)",
                         word_moment(tracks->untimed_end).text);
    if (tracks->lacks_times)
        return error_set(
            error, EINVAL,
            "--format firefox needs times, which memory profiles, the store's merged "
            "files and other programs' profiles lack (use --format speedscope or html)");
    if (tracks->has_too_many)
        return error_set(error, EINVAL, "there are more than %zu samples and waits" FEWER_CURE,
                         tracks->max_moments);
    if (!tracks->moments.count)
        return error_set(error, EINVAL, "a timeline needs at least one sample");
    return 0;
}

// Writes `"name":[...],`. The statement writes the item at `index`.
#define PUT_COLUMN(out, name, index, count, statement)                                             \
    do {                                                                                           \
        fputs("\"" name "\":[", out);                                                              \
        for (size_t index = 0; (index) < (count); (index)++) {                                     \
            if (index)                                                                             \
                fputc_unlocked(',', out);                                                          \
            statement;                                                                             \
        }                                                                                          \
        fputs("],", out);                                                                          \
    } while (0)
#define PUT_SAME(out, name, count, text)                                                           \
    PUT_COLUMN(out, name, each, count, fputs_unlocked(text, out))

static void end_table(size_t length, FILE *out)
{
    fprintf(out, "\"length\":%zu},\n", length);
}

static void put_milliseconds(int64_t nanoseconds, FILE *out)
{
    json_put_number(nanoseconds / (int64_t)MILLISECOND, out);
    int digits = 6, fraction = (int)(nanoseconds % (int64_t)MILLISECOND);
    for (; fraction && fraction % 10 == 0; digits--)
        fraction /= 10;
    if (fraction)
        fprintf(out, ".%0*d", digits, fraction);
}

static void put_stack_id(uint32_t stack, FILE *out)
{
    if (stack == NO_STACK)
        fputs_unlocked("null", out);
    else
        json_put_number(stack, out);
}

static bool is_wait(enum track_state state)
{
    return state >= TRACK_RUNNABLE && state <= TRACK_SLEEPING;
}

static uint32_t category_of(enum track_state state)
{
    return is_wait(state) ? FRAME_KIND_COUNT + state - 1 : FRAME_MARKER;
}

// A thread's graph has the colour of its leaves, so a wait ends in a frame of its state's category.
static uint32_t add_stack(struct writer *writer, uint32_t node, enum track_state state)
{
    const struct call_node *call = &writer->tree->nodes.items[node];
    struct frame frame = {.site = call->site,
                          .category = is_wait(state)
                                          ? category_of(state)
                                          : call_tree_site(writer->tree, call->site)->kind};
    struct stack stack = {.parent = call->parent,
                          .frame = intern_add_record(&writer->frames, &frame, sizeof(frame))};
    return intern_add_record(&writer->stacks, &stack, sizeof(stack));
}

static void make_stacks(struct writer *writer)
{
    const struct call_tree *tree = writer->tree;
    for (size_t node = 0; node < tree->nodes.count; node++)
        add_stack(writer, node, TRACK_RUNNING);
    VEC_FOREACH (sample, &writer->tracks->samples)
        writer->stack_of_sample[sample - writer->tracks->samples.items] =
            add_stack(writer, tree->cells.items[sample->cell].node, sample->state);
}

static void put_meta(const struct writer *writer, const struct layout *layout)
{
    FILE *out = writer->out;
    AUTO_FREE char *title = utf8_repair(layout->title, strlen(layout->title));
    // Perfetto knows the format by its first key.
    fprintf(out, "{\"meta\":{\"version\":%d,\"preprocessedProfileVersion\":%d,\"product\":",
            GECKO_VERSION, PROCESSED_VERSION);
    json_put_string(title, out);
    fputs(",\"interval\":", out);
    put_milliseconds(writer->is_time ? writer->resampling.weight : (int64_t)MILLISECOND, out);
    fputs(",\"startTime\":", out);
    put_milliseconds(MAX(writer->tracks->start, 0), out);
    fputs(",\"profilingStartTime\":0,\"profilingEndTime\":", out);
    put_milliseconds(writer->tracks->end - writer->tracks->start, out);
    // Unless it is told that all is named, the viewer asks Mozilla's servers for symbols.
    fputs(",\"importedFrom\":\"profd " PROFD_VERSION "\",\"processType\":0,\"stackwalk\":1,"
          "\"symbolicated\":true,\"symbolicationNotSupported\":true,\"usesOnlyOneStackType\":true,"
          "\"sourceCodeIsNotOnSearchfox\":true,\n\"markerSchema\":[{\"name\":\"span\","
          "\"display\":[\"marker-chart\",\"marker-table\"],\"fields\":[]}],\n",
          out);
    PUT_COLUMN(out, "categories", i, ARRAY_SIZE(CATEGORIES),
               fprintf(out, "{\"name\":\"%s\",\"color\":\"%s\",\"subcategories\":[\"Other\"]}",
                       CATEGORIES[i].name, CATEGORIES[i].colour));
    fprintf(out,
            "\n\"extra\":[{\"label\":\"profd\",\"entries\":[{\"label\":\"Weight of a sample\","
            "\"format\":\"integer\",\"value\":%" PRId64 "},"
            "{\"label\":\"Unit\",\"format\":\"string\",\"value\":",
            writer->resampling.weight);
    json_put_string(writer->tree->unit, out);
    fputs("}]}]},\n\"libs\":[],\n", out);
}

// The strings are the states' names, the root's, and then the tree's.
static uint32_t string_index(string_id id)
{
    return TRACK_STATE_COUNT + 1 + id;
}

static void put_strings(const struct writer *writer)
{
    FILE *out = writer->out;
    fputs("\"stringArray\":[", out);
    for (enum track_state state = 0; state < TRACK_STATE_COUNT; state++)
        fprintf(out, "\"%s\",", TRACK_STATE_NAMES[state]);
    json_put_string(NO_STACK_FRAME, out);
    for (size_t id = 0; id < intern_count(&writer->tree->strings); id++) {
        fputc(',', out);
        json_put_string(call_tree_string(writer->tree, id), out);
    }
    fputc(']', out);
}

// For each site, its function. Free the result.
static uint32_t *put_functions(const struct writer *writer)
{
    const struct call_tree *tree = writer->tree;
    FILE *out = writer->out;
    CLEANUP(intern_free) struct intern names = {0};
    uint32_t *functions = xcalloc(intern_count(&tree->sites), sizeof(*functions));
    for (size_t site = 0; site < intern_count(&tree->sites); site++) {
        uint32_t name = site ? string_index(tree->titles.items[site]) : TRACK_STATE_COUNT;
        functions[site] = intern_add_record(&names, &name, sizeof(name));
    }
    size_t count = intern_count(&names);
    fputs("\"funcTable\":{", out);
    PUT_COLUMN(out, "name", i, count,
               json_put_number(*(const uint32_t *)intern_bytes(&names, i), out));
    PUT_SAME(out, "isJS", count, "false");
    PUT_SAME(out, "relevantForJS", count, "false");
    PUT_SAME(out, "resource", count, "-1");
    PUT_SAME(out, "source", count, "null");
    PUT_SAME(out, "lineNumber", count, "null");
    PUT_SAME(out, "columnNumber", count, "null");
    end_table(count, out);
    return functions;
}

static const struct frame *frame_at(const struct writer *writer, size_t index)
{
    return intern_bytes(&writer->frames, index);
}

static const struct stack *stack_at(const struct writer *writer, size_t index)
{
    return intern_bytes(&writer->stacks, index);
}

static void put_shared(const struct writer *writer)
{
    FILE *out = writer->out;
    fputs("\"shared\":{", out);
    AUTO_FREE uint32_t *functions = put_functions(writer);
    size_t count = intern_count(&writer->frames);
    fputs("\"frameTable\":{", out);
    PUT_COLUMN(out, "func", i, count, json_put_number(functions[frame_at(writer, i)->site], out));
    PUT_COLUMN(out, "category", i, count, json_put_number(frame_at(writer, i)->category, out));
    PUT_SAME(out, "subcategory", count, "0");
    PUT_SAME(out, "address", count, "-1");
    PUT_SAME(out, "inlineDepth", count, "0");
    PUT_SAME(out, "nativeSymbol", count, "null");
    PUT_SAME(out, "innerWindowID", count, "null");
    PUT_SAME(out, "line", count, "null");
    PUT_SAME(out, "column", count, "null");
    end_table(count, out);
    count = intern_count(&writer->stacks);
    fputs("\"stackTable\":{", out);
    PUT_COLUMN(out, "frame", i, count, json_put_number(stack_at(writer, i)->frame, out));
    // The root is no frame of the stacks below it.
    PUT_COLUMN(out, "prefix", i, count, put_stack_id(stack_at(writer, i)->parent ?: NO_STACK, out));
    end_table(count, out);
    fputs("\"resourceTable\":{\"lib\":[],\"name\":[],\"host\":[],\"type\":[],\"length\":0},\n"
          "\"nativeSymbols\":{\"libIndex\":[],\"address\":[],\"name\":[],\"functionSize\":[],"
          "\"length\":0},\n\"sources\":{\"uuid\":[],\"filename\":[],\"length\":0},\n",
          out);
    put_strings(writer);
    fputs("},\n", out);
}

typedef VEC(struct timed_stack) timed_stacks;

static int compare_times(const void *left, const void *right)
{
    const struct timed_stack *a = left, *b = right;
    return COMPARE(a->time, b->time) ?: COMPARE(a->stack, b->stack);
}

// A timer's sample gives way to what follows it. The Firefox Profiler drops what is past the end.
static int64_t extent_of(const struct tracks *tracks, const struct track *track,
                         const struct track_moment *moment)
{
    bool is_last = moment + 1 == tracks->moments.items + track->first + track->count;
    int64_t next = is_last ? tracks->end - tracks->start : moment[1].time;
    return moment->span ?: MIN(moment->length, next - moment->time);
}

// A moment's samples are spread evenly over it.
static void spread_samples(const struct writer *writer, const struct track *track,
                           timed_stacks *samples)
{
    for (size_t i = track->first; i < track->first + track->count; i++) {
        const struct track_moment *moment = &writer->tracks->moments.items[i];
        int64_t extent = extent_of(writer->tracks, track, moment),
                count = writer->resampling.counts[i];
        for (int64_t j = 0; j < count; j++) {
            int64_t time = moment->time + moment_share(extent, j, count);
            vec_push(samples, {.time = time - time % (int64_t)MICROSECOND,
                               .until = moment->time + moment_share(extent, j + 1, count),
                               .stack = writer->stack_of_sample[moment->sample]});
        }
    }
    vec_sort(samples, compare_times);
}

// The stack chart draws each sample up to the next, so a gap starts with one that has no stack.
static void mark_gaps(const timed_stacks *samples, timed_stacks *marked)
{
    VEC_FOREACH (sample, samples) {
        vec_push(marked, *sample);
        int64_t length = sample->until - sample->time;
        if (sample + 1 < samples->items + samples->count && length >= (int64_t)MICROSECOND &&
            sample[1].time - sample->until > length)
            vec_push(marked, {.time = sample->until - sample->until % (int64_t)MICROSECOND,
                              .stack = NO_STACK});
    }
}

static void put_weight(const struct writer *writer, const struct timed_stack *sample)
{
    int64_t weight = sample->stack == NO_STACK ? 0 : writer->resampling.weight;
    (writer->is_time ? put_milliseconds : json_put_number)(weight, writer->out);
}

static void put_samples(const struct writer *writer, const struct track *track)
{
    FILE *out = writer->out;
    AUTO_FREE timed_stacks spread = {0};
    AUTO_FREE timed_stacks samples = {0};
    spread_samples(writer, track, &spread);
    mark_gaps(&spread, &samples);
    fprintf(out, "\"samples\":{\"weightType\":\"%s\",", writer->is_time ? "tracing-ms" : "samples");
    PUT_COLUMN(out, "stack", i, samples.count, put_stack_id(samples.items[i].stack, out));
    PUT_COLUMN(out, "time", i, samples.count, put_milliseconds(samples.items[i].time, out));
    PUT_COLUMN(out, "weight", i, samples.count, put_weight(writer, &samples.items[i]));
    end_table(samples.count, out);
}

struct marker {
    int64_t start, end;
    enum track_state state;
    uint32_t stack;
};

static void put_marker_data(const struct marker *marker, FILE *out)
{
    fprintf(out, "{\"type\":\"span\",\"cause\":{\"stack\":%u}}", marker->stack);
}

static void put_markers(const struct writer *writer, const struct track *track)
{
    FILE *out = writer->out;
    AUTO_VEC(struct marker) markers = {0};
    for (size_t i = track->first; i < track->first + track->count; i++) {
        const struct track_moment *moment = &writer->tracks->moments.items[i];
        const struct track_sample *sample = &writer->tracks->samples.items[moment->sample];
        // What was joined, or lay at some time within its span, has no true times. Each marker ends
        // a nanosecond early, or Perfetto's rounding could make it overlap the next.
        if (moment->span && moment->length >= moment->span / 2 && !writer->tracks->step)
            vec_push(&markers, {.start = moment->time,
                                .end = moment->time + moment->span - 1,
                                .state = sample->state,
                                .stack = writer->stack_of_sample[moment->sample]});
    }
    const struct marker *all = markers.items;
    fputs("\"markers\":{", out);
    PUT_COLUMN(out, "name", i, markers.count, json_put_number(all[i].state, out));
    PUT_COLUMN(out, "category", i, markers.count, json_put_number(category_of(all[i].state), out));
    PUT_COLUMN(out, "startTime", i, markers.count, put_milliseconds(all[i].start, out));
    PUT_COLUMN(out, "endTime", i, markers.count, put_milliseconds(all[i].end, out));
    PUT_SAME(out, "phase", markers.count, "1"); // an interval
    PUT_COLUMN(out, "data", i, markers.count, put_marker_data(&all[i], out));
    end_table(markers.count, out);
}

// Viewers take one id for one thread or process. Tasks have none, and hosts reuse each other's.
static uint32_t unique_id(struct writer *writer, struct intern *taken, uint32_t id)
{
    size_t known = intern_count(taken);
    if (id && id < FIRST_MADE_UP_ID && intern_add_record(taken, &id, sizeof(id)) == known)
        return id;
    return writer->next_id++;
}

static uint32_t pid_of(struct writer *writer, const struct track *track)
{
    struct track_key process = {.host = track->key.host, .pid = track->key.pid};
    uint32_t index = intern_add_record(&writer->processes, &process, sizeof(process));
    if (index == writer->process_ids.count)
        vec_push(&writer->process_ids, unique_id(writer, &writer->pids, process.pid));
    return writer->process_ids.items[index];
}

static void put_thread(struct writer *writer, const struct track *track)
{
    FILE *out = writer->out;
    uint32_t pid = pid_of(writer, track);
    bool is_main = track->key.tid && track->key.tid == track->key.pid;
    uint32_t tid =
        is_main && pid != track->key.pid ? pid : unique_id(writer, &writer->tids, track->key.tid);
    fputc('{', out);
    put_samples(writer, track);
    put_markers(writer, track);
    AUTO_FREE char *title = tracks_title(writer->tracks, track);
    fputs("\"name\":", out);
    json_put_string(title, out);
    fputs(",\"processName\":", out);
    json_put_string(tracks_string(writer->tracks, track->process), out);
    fprintf(out,
            ",\"pid\":\"%u\",\"tid\":%u,\"isMainThread\":%s,\"processType\":\"default\","
            "\"processStartupTime\":0,\"processShutdownTime\":null,\"registerTime\":0,"
            "\"unregisterTime\":null,\"pausedRanges\":[]}",
            pid, tid, is_main ? "true" : "false");
}

void write_firefox(const struct call_tree *tree, const struct layout *layout, FILE *out)
{
    AUTO_FREE uint32_t *stack_of_sample = xcalloc(tree->tracks.samples.count, sizeof(uint32_t));
    struct writer writer = {
        .tree = tree,
        .tracks = &tree->tracks,
        .out = out,
        .resampling = resample(tree),
        .is_time = text_equal(tree->unit, "nanoseconds"),
        .stack_of_sample = stack_of_sample,
        .next_id = FIRST_MADE_UP_ID,
    };
    make_stacks(&writer);
    put_meta(&writer, layout);
    put_shared(&writer);
    fputs("\"threads\":[", out);
    const char *separator = "";
    VEC_FOREACH (track, &tree->tracks.list) {
        if (!track->count)
            continue;
        fputs(separator, out);
        put_thread(&writer, track);
        separator = ",\n";
    }
    fputs("]}\n", out);
    if (!writer.resampling.is_exact || (!writer.is_time && writer.resampling.weight > 1))
        log_message("each sample of the export stands for %s",
                    word_value(tree, writer.resampling.weight, false).text);
    resampling_free(&writer.resampling);
    intern_free(&writer.frames);
    intern_free(&writer.stacks);
    intern_free(&writer.tids);
    intern_free(&writer.pids);
    intern_free(&writer.processes);
    vec_free(&writer.process_ids);
}
