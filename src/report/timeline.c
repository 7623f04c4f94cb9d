#include "report/timeline.h"

#include "base/clock.h"
#include "profile/display.h"
#include "report/json.h"

// A few pixels each.
#define MAX_BARS 480
// Further ones count only among "all others".
#define MAX_SERVICES 1024
// As many as the page has colours.
#define SHOWN_SERVICES 8

struct bar {
    uint64_t start, end;
    double total;
    VEC(float) services;
};

struct timeline {
    const char *type;
    uint64_t since, until;
    struct intern services;
    double totals[MAX_SERVICES];
    VEC(struct bar) bars;
};

struct timeline *timeline_new(const char *type, uint64_t since, uint64_t until)
{
    struct timeline *timeline = NEW(struct timeline);
    *timeline = (struct timeline){.type = type, .since = since, .until = until};
    return timeline;
}

void timeline_free(struct timeline *timeline)
{
    VEC_FOREACH (bar, &timeline->bars)
        vec_free(&bar->services);
    vec_free(&timeline->bars);
    intern_free(&timeline->services);
    free(timeline);
}

static struct bar *bar_for(struct timeline *timeline, uint64_t start, uint64_t end)
{
    uint64_t shortest = (timeline->until - timeline->since) / MAX_BARS;
    size_t count = timeline->bars.count;
    if (!count || start >= timeline->bars.items[count - 1].start + shortest)
        vec_push(&timeline->bars, {.start = start});
    struct bar *bar = &timeline->bars.items[timeline->bars.count - 1];
    bar->end = MAX(bar->end, end);
    return bar;
}

static uint32_t service_of(struct timeline *timeline, const struct profile *profile, size_t sample)
{
    const struct profile_label *label =
        profile_find_label(profile, profile_sample(profile, sample)->labels, PROFILE_SERVICE_LABEL);
    const char *name = profile_string(profile, label ? label->text : 0);
    if (intern_count(&timeline->services) < MAX_SERVICES)
        return intern_add(&timeline->services, name, strlen(name));
    return intern_find(&timeline->services, name, strlen(name));
}

void timeline_add(struct timeline *timeline, const struct profile *profile, uint64_t start,
                  uint64_t end)
{
    int column = profile_choose_type(profile, timeline->type, NULL);
    if (column < 0)
        return;
    struct bar *bar = bar_for(timeline, start, MAX(end, start + MILLISECOND));
    for (size_t i = 0; i < profile_sample_count(profile); i++) {
        double value = (double)profile_values(profile, i)[column];
        uint32_t service = service_of(timeline, profile, i);
        bar->total += value;
        if (service == INTERN_NONE)
            continue;
        while (bar->services.count <= service)
            vec_push(&bar->services, 0);
        bar->services.items[service] += (float)value;
        timeline->totals[service] += value;
    }
}

static int compare_services(const void *a, const void *b, void *totals)
{
    return COMPARE(((const double *)totals)[*(const uint32_t *)b],
                   ((const double *)totals)[*(const uint32_t *)a]);
}

static void put_bar(const struct bar *bar, const uint32_t *services, size_t count, bool with_rest,
                    FILE *out)
{
    fprintf(out, "{\"start\":%llu,\"end\":%llu,\"rates\":[", bar->start / MILLISECOND,
            bar->end / MILLISECOND);
    double length = (double)(bar->end - bar->start), rest = bar->total;
    for (size_t i = 0; i < count; i++) {
        double value = services[i] < bar->services.count ? bar->services.items[services[i]] : 0;
        fprintf(out, "%s%.4f", i ? "," : "", value / length);
        rest -= value;
    }
    if (with_rest)
        fprintf(out, ",%.4f", MAX(rest, 0) / length);
    fputs("]}", out);
}

void timeline_write(const struct timeline *timeline, FILE *out)
{
    uint32_t ranking[MAX_SERVICES];
    size_t known = intern_count(&timeline->services), shown = MIN(known, SHOWN_SERVICES);
    for (size_t i = 0; i < known; i++)
        ranking[i] = i;
    qsort_r(ranking, known, sizeof(*ranking), compare_services, (void *)timeline->totals);

    fprintf(out, "\"type\":\"%s\",\"since\":%llu,\"until\":%llu,\"services\":[", timeline->type,
            timeline->since / MILLISECOND, timeline->until / MILLISECOND);
    for (size_t i = 0; i < shown; i++) {
        fputs(i ? "," : "", out);
        json_put_string(intern_bytes(&timeline->services, ranking[i]), out);
    }
    fputs(known > shown ? ",null],\"bars\":[" : "],\"bars\":[", out);
    VEC_FOREACH (bar, &timeline->bars) {
        fputs(bar > timeline->bars.items ? ",\n" : "", out);
        put_bar(bar, ranking, shown, known > shown, out);
    }
    fputc(']', out);
}
