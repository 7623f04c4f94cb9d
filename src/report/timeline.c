#include "report/timeline.h"

#include <inttypes.h>

#include "base/clock.h"
#include "profile/display.h"
#include "profile/peaks.h"
#include "report/json.h"
#include "report/kills.h"

// A few pixels each.
#define MAX_BARS 480
// Further ones count only among "all others".
#define MAX_SERVICES 1024
// As many as the page has colours.
#define SHOWN_SERVICES 8

struct heights {
    double total;
    VEC(float) services;
};

struct bar {
    uint64_t start, end;
    struct heights values; // for levels, those at its end
    bool is_timed;         // all of its profiles have moments
    struct heights peaks;  // only for levels
};

struct mark {
    uint64_t time, id;
    int64_t pid, bytes;
    char *comm, *service;
};

struct timeline {
    const struct kind *kind;
    uint64_t since, until;
    struct intern services;
    double totals[MAX_SERVICES];
    VEC(struct bar) bars;
    VEC(struct mark) marks;
};

struct timeline *timeline_new(const struct kind *kind, uint64_t since, uint64_t until)
{
    struct timeline *timeline = NEW(struct timeline);
    *timeline = (struct timeline){.kind = kind, .since = since, .until = until};
    return timeline;
}

void timeline_free(struct timeline *timeline)
{
    VEC_FOREACH (bar, &timeline->bars) {
        vec_free(&bar->values.services);
        vec_free(&bar->peaks.services);
    }
    VEC_FOREACH (mark, &timeline->marks) {
        free(mark->comm);
        free(mark->service);
    }
    vec_free(&timeline->marks);
    vec_free(&timeline->bars);
    intern_free(&timeline->services);
    free(timeline);
}

static const struct kind_value *main_value(const struct timeline *timeline)
{
    return &timeline->kind->values[timeline->kind->main_value];
}

static struct bar *bar_for(struct timeline *timeline, uint64_t start, uint64_t end)
{
    uint64_t shortest = (timeline->until - timeline->since) / MAX_BARS;
    size_t count = timeline->bars.count;
    if (!count || start >= timeline->bars.items[count - 1].start + shortest)
        vec_push(&timeline->bars, {.start = start, .is_timed = true});
    struct bar *bar = &timeline->bars.items[timeline->bars.count - 1];
    bar->end = MAX(bar->end, end);
    return bar;
}

static uint32_t service_of(struct timeline *timeline, const char *name)
{
    if (intern_count(&timeline->services) < MAX_SERVICES)
        return intern_add(&timeline->services, name, strlen(name));
    return intern_find(&timeline->services, name, strlen(name));
}

static float *height_of(struct heights *heights, uint32_t service)
{
    vec_pad_with_zeros(&heights->services, service + 1);
    return &heights->services.items[service];
}

// Services are ranked by their peaks, so that one that ran out of memory has a colour.
static void add_peaks(struct timeline *timeline, struct bar *bar, const struct profile *profile)
{
    CLEANUP(peaks_free) struct peaks peaks = {0};
    peaks_add(&peaks, profile);
    bar->peaks.total = MAX(bar->peaks.total, (double)peaks.total);
    for (size_t id = 0; id < peaks.of_services.count; id++) {
        uint32_t service = service_of(timeline, intern_bytes(&peaks.services, id));
        if (service == INTERN_NONE)
            continue;
        float *peak = height_of(&bar->peaks, service);
        *peak = MAX(*peak, (float)peaks.of_services.items[id]);
        timeline->totals[service] = MAX(timeline->totals[service], *peak);
    }
}

void timeline_add(struct timeline *timeline, const struct profile *profile, uint64_t start,
                  uint64_t end)
{
    int column = profile_choose_type(profile, main_value(timeline)->type, NULL);
    if (column < 0)
        return;
    struct bar *bar = bar_for(timeline, start, MAX(end, start + MILLISECOND));
    bar->is_timed &= profile->has_moments;
    bool is_level = timeline->kind->has_levels;
    if (is_level) {
        add_peaks(timeline, bar, profile);
        bar->values.total = 0;
        bar->values.services.count = 0;
    }
    for (size_t i = 0; i < profile_sample_count(profile); i++) {
        double value = (double)profile_values(profile, i)[column];
        const struct profile_label *label =
            profile_find_label(profile, profile_sample(profile, i)->labels, PROFILE_SERVICE_LABEL);
        uint32_t service = service_of(timeline, profile_string(profile, label ? label->text : 0));
        bar->values.total += value;
        if (service == INTERN_NONE)
            continue;
        *height_of(&bar->values, service) += (float)value;
        timeline->totals[service] += is_level ? 0 : value;
    }
}

void timeline_add_kill(struct timeline *timeline, const struct profile *profile, uint64_t time,
                       uint64_t id)
{
    struct oom_kill victim = oom_kill_of(profile);
    vec_push(&timeline->marks, {.time = time,
                                .id = id,
                                .pid = victim.pid,
                                .bytes = victim.bytes,
                                .comm = xstrdup(victim.comm),
                                .service = xstrdup(victim.service)});
}

static int compare_services(const void *a, const void *b, void *totals)
{
    return COMPARE(((const double *)totals)[*(const uint32_t *)b],
                   ((const double *)totals)[*(const uint32_t *)a]);
}

// The services that have a colour of their own, the largest first.
struct ranking {
    uint32_t services[MAX_SERVICES];
    size_t count;
    bool has_rest;
};

// Gives what the others have.
static double put_heights(const struct heights *heights, const struct ranking *ranking,
                          double divisor, FILE *out)
{
    double rest = heights->total;
    for (size_t i = 0; i < ranking->count; i++) {
        uint32_t service = ranking->services[i];
        double value = service < heights->services.count ? heights->services.items[service] : 0;
        fprintf(out, "%s%.*f", i ? "," : "", divisor == 1 ? 0 : 4, value / divisor);
        rest -= value;
    }
    return MAX(rest, 0) / divisor;
}

static void put_bar(const struct bar *bar, const struct ranking *ranking, bool is_level, FILE *out)
{
    fprintf(out, "{\"start\":%llu,\"end\":%llu,\"values\":[", bar->start / MILLISECOND,
            bar->end / MILLISECOND);
    double rest =
        put_heights(&bar->values, ranking, is_level ? 1 : (double)(bar->end - bar->start), out);
    if (ranking->has_rest)
        fprintf(out, ",%.4f", rest);
    if (is_level) {
        fprintf(out, "],\"peak\":%.0f,\"peaks\":[", bar->peaks.total);
        put_heights(&bar->peaks, ranking, 1, out);
    }
    fputs(bar->is_timed ? "],\"timed\":true}" : "]}", out);
}

static void put_mark(const struct mark *mark, FILE *out)
{
    fprintf(out,
            "{\"time\":%llu,\"id\":%" PRIu64 ",\"pid\":%" PRId64 ",\"bytes\":%" PRId64 ",\"comm\":",
            mark->time / MILLISECOND, mark->id, mark->pid, mark->bytes);
    json_put_string(mark->comm, out);
    fputs(",\"service\":", out);
    json_put_string(mark->service, out);
    fputc('}', out);
}

void timeline_write(const struct timeline *timeline, FILE *out)
{
    size_t known = intern_count(&timeline->services);
    struct ranking ranking = {.count = MIN(known, SHOWN_SERVICES),
                              .has_rest = known > SHOWN_SERVICES};
    for (size_t i = 0; i < known; i++)
        ranking.services[i] = i;
    qsort_r(ranking.services, known, sizeof(*ranking.services), compare_services,
            (void *)timeline->totals);

    bool is_level = timeline->kind->has_levels;
    fprintf(out, "\"kind\":\"%s\",", timeline->kind->name);
    fprintf(out, "\"type\":\"%s\",\"level\":%s,\"since\":%llu,\"until\":%llu,\"services\":[",
            main_value(timeline)->type, is_level ? "true" : "false", timeline->since / MILLISECOND,
            timeline->until / MILLISECOND);
    for (size_t i = 0; i < ranking.count; i++) {
        fputs(i ? "," : "", out);
        json_put_string(intern_bytes(&timeline->services, ranking.services[i]), out);
    }
    fputs(ranking.has_rest ? ",null],\"bars\":[" : "],\"bars\":[", out);
    VEC_FOREACH (bar, &timeline->bars) {
        fputs(bar > timeline->bars.items ? ",\n" : "", out);
        put_bar(bar, &ranking, is_level, out);
    }
    fputs("],\"kills\":[", out);
    VEC_FOREACH (mark, &timeline->marks) {
        fputs(mark > timeline->marks.items ? ",\n" : "", out);
        put_mark(mark, out);
    }
    fputc(']', out);
}
