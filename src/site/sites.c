#include "site/sites.h"

static const struct {
    const char *name, *meaning;
} DOUBTS[DOUBT_COUNT] = {
    [DOUBT_DUPLICATED] = {"duplicated", "the code is repeated, as in an unrolled loop, and "
                                        "nothing says which repetitions are calls"},
    [DOUBT_VECTORIZED] = {"vectorized", "one pass may do the work of several calls"},
    [DOUBT_SEVERAL_ENTRIES] = {"entries", "some paths enter the code past its beginning"},
    [DOUBT_MERGED] = {"merged", "the beginning is shared with the caller or with another copy"},
    [DOUBT_MOVED] = {"moved", "the code may run more or less often than it is called"},
    [DOUBT_LOOP] = {"loop", "a loop here could be the function's own or the caller's"},
    [DOUBT_RECURSION] = {"recursion", "recursive calls may have been turned into a loop"},
    [DOUBT_UNDECODED] = {"undecoded", "some of the control flow could not be followed"},
    [DOUBT_UNPROBEABLE] = {"unprobeable", "an instruction here cannot take a probe"},
};

const char *site_kind_name(enum site_kind kind)
{
    static const char *const names[SITE_KIND_COUNT] = {"function", "inlined", "clone", "part"};
    return names[kind];
}

const char *site_doubt_name(enum site_doubt doubt)
{
    return DOUBTS[doubt].name;
}

const char *site_doubt_meaning(enum site_doubt doubt)
{
    return DOUBTS[doubt].meaning;
}

void probe_site_free(struct probe_site *site)
{
    free(site->name);
    free(site->caller);
    free(site->file);
    vec_free(&site->points);
}

void probe_sites_free(struct probe_sites *sites)
{
    VEC_FOREACH (site, &sites->list)
        probe_site_free(site);
    vec_free(&sites->list);
}

static void put_number(struct buffer *out, uint64_t number)
{
    buffer_append(out, &number, sizeof(number));
}

static void put_string(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text) + 1);
}

void probe_sites_encode(const struct probe_sites *sites, struct buffer *out)
{
    put_number(out, sites->machine);
    put_number(out, sites->has_dwarf);
    put_number(out, sites->is_go);
    put_number(out, sites->kernel_text);
    VEC_FOREACH (site, &sites->list) {
        put_number(out, site->kind);
        put_string(out, site->name);
        put_string(out, site->caller);
        put_string(out, site->file);
        put_number(out, site->line);
        put_number(out, site->doubts);
        put_number(out, site->has_tail_call);
        put_number(out, site->shown_offset);
        put_number(out, site->points.count);
        VEC_FOREACH (point, &site->points)
            buffer_append(out, point, sizeof(*point));
    }
}

static bool decode_site(struct reader *reader, struct probe_site *site, size_t *points_left)
{
    uint64_t kind = reader_u64(reader);
    site->kind = kind % SITE_KIND_COUNT;
    site->name = xstrdup(reader_string(reader));
    site->caller = xstrdup(reader_string(reader));
    site->file = xstrdup(reader_string(reader));
    site->line = reader_u64(reader);
    site->doubts = reader_u64(reader) & ((1U << DOUBT_COUNT) - 1);
    site->has_tail_call = reader_u64(reader);
    site->shown_offset = reader_u64(reader);
    uint64_t count = reader_u64(reader);
    if (kind >= SITE_KIND_COUNT || count > *points_left)
        return false;
    *points_left -= count;
    for (uint64_t i = 0; i < count; i++) {
        struct probe_point point;
        if (!reader_copy(reader, &point, sizeof(point)) || point.role >= POINT_ROLE_COUNT ||
            point.frame.base > FRAME_UNKNOWN)
            return false;
        vec_push(&site->points, point);
    }
    return !reader->failed;
}

bool probe_sites_decode(struct reader *reader, struct probe_sites *sites)
{
    sites->machine = reader_u64(reader);
    sites->has_dwarf = reader_u64(reader);
    sites->is_go = reader_u64(reader);
    sites->kernel_text = reader_u64(reader);
    size_t points_left = PROBE_MAX_POINTS;
    while (reader_left(reader)) {
        vec_push(&sites->list, (struct probe_site){0});
        if (sites->list.count > PROBE_MAX_SITES ||
            !decode_site(reader, &sites->list.items[sites->list.count - 1], &points_left))
            return false;
    }
    return !reader->failed;
}
