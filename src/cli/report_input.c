#include "cli/report_input.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/report_stores.h"
#include "profile/levels.h"
#include "profile/pprof.h"
#include "profile/slice.h"
#include "report/when.h"

void report_input_release(struct report_input *input)
{
    string_list_free(&input->files);
}

static int resolve_range(const char *since, const char *until, uint64_t now,
                         struct store_query *query, struct error *error)
{
    if ((since && parse_when(since, now, 0, &query->since, error) < 0) ||
        (until && parse_when(until, now, query->since, &query->until, error) < 0))
        return -EINVAL;
    if (until && query->until <= query->since)
        return error_set(error, EINVAL, "the range from '%.80s' until '%.80s' is empty",
                         since ? since : "the start", until);
    return 0;
}

static int resolve_base_range(struct report_input *input, uint64_t now, struct error *error)
{
    const struct store_query *shown = &input->queries[SIDE_SHOWN];
    struct store_query *base = &input->queries[SIDE_BASE];
    if (!input->base_since || (!input->since && !input->base_until))
        return error_set(error, EINVAL,
                         "a base range needs --base-since, and --since or --base-until");
    // The 02:00 that goes with "2026-12-24 03:00" is that night's.
    if (shown->since && when_is_time_of_day(input->base_since))
        now = shown->since - SECOND;
    if (resolve_range(input->base_since, NULL, now, base, error) < 0 ||
        (input->base_until &&
         parse_when(input->base_until, clock_realtime(), base->since, &base->until, error) < 0))
        return -EINVAL;
    if (base->since >= (input->base_until ? base->until : shown->since))
        return error_set(error, EINVAL, "the base range is empty: --base-since must lie before %s",
                         input->base_until ? "--base-until" : "--since");
    return 0;
}

// The shell turns --dir stores/* into one flag and many operands.
static void add_operand(struct report_input *input, const char *path)
{
    struct error ignored;
    bool is_store = input->directories.count && command_check_directory(path, &ignored) == 0;
    vec_push(is_store ? &input->directories : &input->files, xstrdup(path));
}

static int resolve_kind(const struct report_input *input, enum profile_kind *kind,
                        struct error *error)
{
    const bool is_given[KIND_COUNT] = {[KIND_OFF_CPU] = input->off_cpu,
                                       [KIND_MEMORY] = input->memory,
                                       [KIND_HEAP] = input->heap,
                                       [KIND_OOM] = input->oom};
    *kind = KIND_CPU;
    FOR_EACH_KIND (each, ALL_KINDS) {
        if (is_given[each] && *kind != KIND_CPU)
            return error_set(error, EINVAL, "give only one of --%s and --%s", KINDS[*kind].name,
                             KINDS[each].name);
        *kind = is_given[each] ? each : *kind;
    }
    if (*kind != KIND_CPU && input->files.count)
        return error_set(error, EINVAL,
                         "--%s chooses among a store's profiles, but '%.80s' counts as a file, "
                         "which needs no such flag",
                         KINDS[*kind].name, input->files.items[0]);
    bool has_base = input->base_files.count || input->base_since || input->base_until;
    if (input->lists && (*kind != KIND_OOM || has_base))
        return error_set(error, EINVAL, "--list goes with --oom, and with no base");
    if (input->growth && !KINDS[*kind].has_levels)
        return error_set(error, EINVAL,
                         "--growth is for a store's --memory or --heap (for files, give the "
                         "earlier one as --base)");
    if (input->growth && has_base)
        return error_set(error, EINVAL, "--growth has its own base: the start of the range");
    return 0;
}

int report_input_resolve(struct report_input *input, const struct arguments *arguments,
                         uint64_t now, struct error *error)
{
    VEC_FOREACH (operand, &arguments->operands)
        add_operand(input, *operand);
    for (char **operand = arguments->after_dashes; operand && *operand; operand++)
        add_operand(input, *operand);
    enum profile_kind kind;
    if (resolve_kind(input, &kind, error) < 0)
        return -EINVAL;
    bool has_base_range = input->base_since || input->base_until;
    bool reads_store = input->directories.count || input->since || input->until ||
                       kind != KIND_CPU || has_base_range;
    if (reads_store && input->files.count)
        return error_set(
            error, EINVAL,
            "give either files, or --dir and times, not both: '%.80s' counts as a file",
            input->files.items[0]);
    if (!reads_store && !input->files.count)
        return error_set(error, EINVAL, "name a profile, or a range of the store: --since 1h");
    if (reads_store && (input->from || input->to))
        return error_set(error, EINVAL,
                         "--from and --to are for files: a store takes --since and --until");
    if (input->to && input->to <= input->from)
        return error_set(error, EINVAL, "the range is empty: --from must lie before --to");
    if (reads_store && !input->directories.count)
        vec_push(&input->directories, xstrdup(REPORT_DEFAULT_DIRECTORY));
    report_stores_drop_repeats(&input->directories);
    for (int side = 0; side < SIDE_COUNT; side++)
        input->queries[side].kind = kind;
    if (resolve_range(input->since, input->until, now, &input->queries[SIDE_SHOWN], error) < 0)
        return -EINVAL;
    return has_base_range ? resolve_base_range(input, now, error) : 0;
}

int report_input_choose_files(struct report_input *input, const char *type, bool needs_all_types,
                              struct error *error)
{
    struct store_query *shown = &input->queries[SIDE_SHOWN], *base = &input->queries[SIDE_BASE];
    bool is_level =
        KINDS[shown->kind].has_levels && type_is_level(type ?: kind_main_type(shown->kind));
    if (is_level && !needs_all_types)
        shown->choice = base->choice = STORE_LEVEL_AT_END;
    if (!input->growth)
        return 0;
    *base = *shown;
    base->choice = STORE_LEVEL_AT_START;
    return is_level
               ? 0
               : error_set(error, EINVAL, "--growth is of what is held, and not of '%.80s'", type);
}

char *report_input_title(const struct report_input *input)
{
    const string_list *all = input->files.count ? &input->files : &input->directories;
    const char *first = input->files.count ? text_basename(all->items[0]) : all->items[0];
    return all->count == 1 ? xstrdup(first) : xasprintf("%s and %zu more", first, all->count - 1);
}

static int add_file(const struct report_input *input, const char *path, struct profile *profile,
                    enum side side, struct report *report, struct error *error)
{
    if (!input->from && !input->to)
        return report_add(report, profile, side, error);
    if (profile_has_levels(profile))
        return error_set(error, EINVAL,
                         "it tells what memory was held at its end, so --from and --to cannot take "
                         "a part of it");
    if (!profile->has_moments)
        return error_set(
            error, EINVAL,
            "its samples have no times, which --from and --to need (profd record writes "
            "them, but a difference, a store's merged files and other programs' files lack them)");
    int64_t end = profile_end(profile);
    if ((int64_t)input->from >= end)
        return error_set(error, EINVAL, "--from lies past its end, which is at %s",
                         format_rough_duration(end).text);
    if (profile->moment_step)
        log_message("%s had so many samples that their times are only exact to %s", path,
                    format_rough_duration(profile->moment_step).text);
    return report_add_slice(report, profile, (int64_t)input->from,
                            (int64_t)input->to ?: SLICE_NO_END, side, error);
}

static int read_files(const struct report_input *input, enum side side, struct report *report,
                      struct error *error)
{
    const string_list *paths = side == SIDE_BASE ? &input->base_files : &input->files;
    VEC_FOREACH (path, paths) {
        CLEANUP(profile_freep)
        struct profile *profile =
            pprof_read_file(text_equal(*path, "-") ? "/dev/stdin" : *path, error);
        if (!profile && error->code == EISDIR)
            error_cure(error, "for the daemon's store, use --dir");
        if (!profile)
            return -error->code;
        if (add_file(input, *path, profile, side, report, error) < 0) {
            error_wrap(error, "cannot use %s", *path);
            return -error->code;
        }
    }
    return 0;
}

int report_input_read(const struct report_input *input, struct report *report, struct error *error)
{
    const struct store_query *base =
        input->base_since || input->growth ? &input->queries[SIDE_BASE] : NULL;
    int result = input->files.count
                     ? read_files(input, SIDE_SHOWN, report, error)
                     : report_stores_read(&input->directories, input->queries[SIDE_SHOWN], base,
                                          report, error);
    return result < 0 ? result : read_files(input, SIDE_BASE, report, error);
}
