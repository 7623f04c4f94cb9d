// The tracks as page/moments.js reads them. Most numbers are differences, which are short.
#include <inttypes.h>

#include "base/clock.h"
#include "report/html.h"
#include "report/json.h"

static void put_numbers(const int64_t *numbers, size_t count, bool is_first, FILE *out)
{
    for (size_t i = 0; i < count; i++) {
        if (i || !is_first)
            fputc_unlocked(',', out);
        json_put_number(numbers[i], out);
    }
}

static void put_list(const struct tracks *tracks, FILE *out)
{
    VEC_FOREACH (track, &tracks->list) {
        const int64_t row[] = {track->name,    track->process, track->key.host,
                               track->key.pid, track->key.tid, track->key.task != 0,
                               track->first,   track->count};
        put_numbers(row, ARRAY_SIZE(row), track == tracks->list.items, out);
    }
}

static void put_samples(const struct tracks *tracks, FILE *out)
{
    VEC_FOREACH (sample, &tracks->samples) {
        const int64_t row[] = {(int32_t)sample->task, sample->state};
        put_numbers(row, ARRAY_SIZE(row), sample == tracks->samples.items, out);
    }
}

static void put_moments(const struct tracks *tracks, FILE *out)
{
    // A timer's samples repeat their length, and a wait's is about its span.
    int64_t time = 0, period = 0;
    bool has_amounts = false;
    VEC_FOREACH (moment, &tracks->moments) {
        const int64_t row[] = {moment->time - time, moment->span,
                               moment->length - (moment->span ?: period), moment->sample};
        put_numbers(row, ARRAY_SIZE(row), moment == tracks->moments.items, out);
        time = moment->time;
        period = moment->span ? period : moment->length;
        has_amounts |= moment->amount != moment->length;
    }
    if (!has_amounts)
        return;
    fputs("],\n\"amounts\":[", out);
    VEC_FOREACH (moment, &tracks->moments)
        put_numbers(&moment->amount, 1, moment == tracks->moments.items, out);
}

static void put_cells(const struct tracks *tracks, FILE *out)
{
    fputs(",\n\"sampleCells\":[", out);
    VEC_FOREACH (sample, &tracks->samples)
        put_numbers(&(int64_t){sample->cell}, 1, sample == tracks->samples.items, out);
    fputc(']', out);
}

static void put_tracks(const struct tracks *tracks, FILE *out)
{
    fprintf(out,
            ",\n\"tracks\":{\"start\":%.3f,\"duration\":%" PRId64 ",\"step\":%" PRId64
            ",\"period\":%" PRId64 ",\"countsAtStart\":%s,\"states\":[",
            (double)tracks->start / MILLISECOND, tracks->end - tracks->start, tracks->step,
            tracks->period, tracks->counts_at_start ? "true" : "false");
    for (enum track_state state = 0; state < TRACK_STATE_COUNT; state++)
        fprintf(out, "%s\"%s\"", state ? "," : "", TRACK_STATE_NAMES[state]);
    fputs("],\n\"strings\":[", out);
    json_put_strings(&tracks->strings, out);
    fputs("],\n\"list\":[", out);
    put_list(tracks, out);
    fputs("],\n\"samples\":[", out);
    put_samples(tracks, out);
    fputs("],\n\"moments\":[", out);
    put_moments(tracks, out);
    fputs("]}", out);
}

void write_tracks_json(const struct call_tree *tree, bool with_moments, FILE *out)
{
    const struct tracks *tracks = &tree->tracks;
    if (tree->has_base || !tracks->has_any_times)
        return;
    if (tracks->lacks_times)
        fputs(",\"whyNoTracks\":\"There are no tracks, as some profiles have no times.\"", out);
    else if (tracks->has_too_many)
        fprintf(out,
                ",\"whyNoTracks\":\"There are no tracks for more than %zu samples and "
                "waits" FEWER_CURE ".\"",
                tracks->max_moments);
    else
        put_cells(tracks, out);
    if (with_moments && tracks->moments.count)
        put_tracks(tracks, out);
}
