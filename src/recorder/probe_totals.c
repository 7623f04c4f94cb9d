#include "recorder/probe_totals.h"

#include "base/u64map.h"

struct share {
    int64_t total[2];     // as counted
    int64_t estimated[2]; // by all of the site's samples
    int64_t passed[2];    // of that, by the samples that have been scaled
};

// Rounding the running sum, not each value, makes the values add up exactly.
static int64_t scale(struct share *share, size_t type, int64_t value)
{
    if (!share->estimated[type])
        return 0;
    __int128 before = (__int128)share->passed[type] * share->total[type] / share->estimated[type];
    share->passed[type] += value;
    return (__int128)share->passed[type] * share->total[type] / share->estimated[type] - before;
}

static void add_stackless_sample(struct profile *profile, const char *name, string_id site,
                                 const struct share *share)
{
    int64_t values[2];
    for (size_t type = 0; type < ARRAY_SIZE(values); type++)
        values[type] = share->estimated[type] ? 0 : share->total[type];
    if (!values[0] && !values[1])
        return;
    uint32_t location = profile_add_named_location(profile, PROFILE_TRUNCATED_FRAME);
    struct profile_label labels[] = {
        {profile_add_string(profile, PROBE_LABEL), .text = profile_add_string(profile, name)},
        {profile_add_string(profile, PROBE_SITE_LABEL), .text = site}};
    struct profile_sample sample = {profile_add_stack(profile, &location, 1),
                                    profile_add_label_set(profile, labels, ARRAY_SIZE(labels))};
    profile_add_sample(profile, sample, values);
}

static struct share *share_of(const struct profile *profile, const struct u64map *shares,
                              size_t sample)
{
    const struct profile_label *label =
        profile_find_label(profile, profile_sample(profile, sample)->labels, PROBE_SITE_LABEL);
    return label ? u64map_get(shares, label->text) : NULL;
}

void probe_totals_read(struct probe_totals *totals, const struct source *source,
                       const struct probed_function *function)
{
    probe_source_latencies(source, totals->latencies);
    for (size_t site = 0; site < function->sites->list.count; site++)
        vec_push(&totals->sites, probe_source_totals(source, site));
}

void probe_totals_settle(const struct probe_totals *totals, const struct source *source,
                         const struct probed_function *function, struct profile *profile)
{
    size_t site_count = function->sites->list.count;
    AUTO_FREE struct share *shares = xcalloc(site_count, sizeof(*shares));
    CLEANUP(u64map_free) struct u64map by_label = {0};
    for (size_t site = 0; site < site_count; site++) {
        struct site_totals counted = totals->sites.items[site];
        shares[site] = (struct share){.total = {counted.calls, counted.nanoseconds}};
        if (counted.calls)
            u64map_put(&by_label,
                       profile_add_string(profile, probe_source_site_label(source, site)),
                       &shares[site]);
    }
    for (size_t i = 0; i < profile_sample_count(profile); i++) {
        struct share *share = share_of(profile, &by_label, i);
        for (size_t type = 0; share && type < ARRAY_SIZE(share->total); type++)
            share->estimated[type] += profile_values(profile, i)[type];
    }
    for (size_t i = 0; i < profile_sample_count(profile); i++) {
        struct share *share = share_of(profile, &by_label, i);
        int64_t *values = profile_values(profile, i);
        for (size_t type = 0; share && type < ARRAY_SIZE(share->total); type++)
            values[type] = scale(share, type, values[type]);
    }
    U64MAP_FOREACH (slot, &by_label)
        add_stackless_sample(profile, function->name, slot->key, slot->value);
}

uint64_t probe_totals_calls(const struct probe_totals *totals)
{
    uint64_t calls = 0;
    VEC_FOREACH (site, &totals->sites)
        calls += site->calls;
    return calls;
}

void probe_totals_free(struct probe_totals *totals)
{
    vec_free(&totals->sites);
}
