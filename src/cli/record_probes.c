#include "cli/record_probes.h"

#include <sys/stat.h>

#include "base/log.h"
#include "base/text.h"
#include "base/u64map.h"
#include "base/units.h"
#include "cli/probe_summary.h"
#include "profile/display.h"
#include "profile/moments.h"
#include "sample/breakpoints.h"

void record_probes_free(struct record_probes *probes)
{
    VEC_FOREACH (target, &probes->targets)
        probe_target_free(*target);
    VEC_FOREACH (totals, &probes->totals)
        probe_totals_free(totals);
    vec_free(&probes->targets);
    vec_free(&probes->functions);
    vec_free(&probes->totals);
}

static bool is_same_file(const struct probe_target *a, const struct probe_target *b)
{
    struct stat first, second;
    return !a->spec.file == !b->spec.file && fstat(a->fd, &first) == 0 &&
           fstat(b->fd, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

// Two spellings may name one function, or one of its instances.
static bool share_a_site(const struct probe_target *a, const struct probe_target *b)
{
    if (!is_same_file(a, b))
        return false;
    CLEANUP(u64map_free) struct u64map sites = {0};
    VEC_FOREACH (site, &a->sites.list)
        u64map_put(&sites, site->shown_offset, site);
    VEC_FOREACH (site, &b->sites.list) {
        const struct probe_site *other = u64map_get(&sites, site->shown_offset);
        if (other && other->kind == site->kind && text_equal(other->caller, site->caller) &&
            (site->kind != SITE_INLINED || text_equal(other->name, site->name)))
            return true;
    }
    return false;
}

static bool has_namesake(const struct record_probes *probes, const struct probe_target *target)
{
    VEC_FOREACH (other, &probes->targets) {
        if (*other != target && text_equal((*other)->spec.function, target->spec.function))
            return true;
    }
    return false;
}

int record_probes_open(struct record_probes *probes, const string_list *specs, uint64_t slower_than,
                       const string_list *debug_dirs, struct error *error)
{
    // A search can take a while, so a kernel that cannot use its result is refused first.
    VEC_FOREACH (spec, specs) {
        if (breakpoints_check(text_after(*spec, "kernel:"), error) < 0)
            return -ENOTSUP;
    }
    for (size_t i = 0; i < specs->count; i++) {
        struct probe_target *target = probe_target_open(specs->items[i], debug_dirs, error);
        if (!target)
            return -ENOENT;
        vec_push(&probes->targets, target);
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (share_a_site(probes->targets.items[earlier], target))
                return error_set(error, EINVAL,
                                 "%s and %s name the same code, whose calls would count twice "
                                 "(give only one of them)",
                                 specs->items[earlier], specs->items[i]);
        }
    }
    for (size_t i = 0; i < specs->count; i++) {
        struct probe_target *target = probes->targets.items[i];
        vec_push(&probes->functions,
                 {.name = has_namesake(probes, target) ? specs->items[i] : target->spec.function,
                  .sites = &target->sites,
                  .file = target->spec.file ? target->fd : -1,
                  .mode = target->spec.mode,
                  .slower_than = slower_than});
    }
    return 0;
}

static uint64_t slower_than(const struct record_probes *probes)
{
    return probes->functions.count ? probes->functions.items[0].slower_than : 0;
}

void record_probes_settle(struct record_probes *probes, const struct source *source,
                          struct profile *profile)
{
    vec_pad_with_zeros(&probes->totals, probes->functions.count);
    for (size_t i = 0; i < probes->functions.count; i++) {
        const struct source *part = probe_source_part(source, i);
        probe_totals_read(&probes->totals.items[i], part, &probes->functions.items[i]);
        if (!slower_than(probes))
            probe_totals_settle(&probes->totals.items[i], part, &probes->functions.items[i],
                                profile);
        probe_add_comments(probes->targets.items[i], part, profile);
    }
    moments_settle(profile);
    if (profile_only_counts_calls(profile))
        profile->default_sample_type = profile->sample_types.items[0].type;
}

static void show_slow_calls(const struct profile *profile, uint64_t threshold)
{
    VEC_FOREACH (comment, &profile->comments) {
        const char *text = profile_string(profile, *comment);
        const char *count = text_after(text, PROFILE_SLOW_CALLS_COMMENT);
        if (count && text_equal(count, "0"))
            log_message("no call took longer than %s (lower --slower-than)",
                        format_duration(threshold).text);
        else if (count)
            log_message("%s of the calls took longer than %s; report --by call tells them apart",
                        count, format_duration(threshold).text);
        else if (text_ends_with(text, PROFILE_UNSAMPLED_FRAME))
            log_message("%s", text);
    }
}

void record_probes_show(const struct record_probes *probes, uint64_t captured,
                        const struct profile *profile)
{
    uint64_t calls = 0;
    VEC_FOREACH (totals, &probes->totals)
        calls += probe_totals_calls(totals);
    for (size_t i = 0; i < probes->totals.count; i++)
        probe_show_summary(probes->targets.items[i], probes->functions.items[i].name,
                           &probes->totals.items[i], captured < calls && !slower_than(probes),
                           profile->duration_nanos);
    if (slower_than(probes))
        show_slow_calls(profile, slower_than(probes));
}
