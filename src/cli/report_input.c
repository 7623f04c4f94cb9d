#include "cli/report_input.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "profile/pprof.h"
#include "report/when.h"
#include "report/wording.h"

// Whole intervals always stick out a little. More than this means that the store has merged them.
#define NOTABLE_OVERHANG MINUTE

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

int report_input_resolve(struct report_input *input, const struct arguments *arguments,
                         uint64_t now, struct error *error)
{
    VEC_FOREACH (operand, &arguments->operands)
        vec_push(&input->files, xstrdup(*operand));
    for (char **operand = arguments->after_dashes; operand && *operand; operand++)
        vec_push(&input->files, xstrdup(*operand));
    bool has_base_range = input->base_since || input->base_until;
    bool reads_store =
        input->directory || input->since || input->until || input->off_cpu || has_base_range;
    if (reads_store && input->files.count)
        return error_set(error, EINVAL, "give either files, or --dir and times, not both");
    if (!reads_store && !input->files.count)
        return error_set(error, EINVAL, "name a profile, or a range of the store: --since 1h");
    if (reads_store && !input->directory)
        input->directory = xstrdup(REPORT_DEFAULT_DIRECTORY);
    for (int side = 0; side < SIDE_COUNT; side++)
        input->queries[side].kind = input->off_cpu ? KIND_OFF_CPU : KIND_CPU;
    if (resolve_range(input->since, input->until, now, &input->queries[SIDE_SHOWN], error) < 0)
        return -EINVAL;
    return has_base_range ? resolve_base_range(input, now, error) : 0;
}

char *report_input_title(const struct report_input *input)
{
    if (!input->files.count)
        return xstrdup(input->directory);
    const char *first = text_basename(input->files.items[0]);
    if (input->files.count == 1)
        return xstrdup(first);
    return xasprintf("%s and %zu more", first, input->files.count - 1);
}

static int read_files(const string_list *paths, enum side side, struct report *report,
                      struct error *error)
{
    VEC_FOREACH (path, paths) {
        CLEANUP(profile_freep)
        struct profile *profile =
            pprof_read_file(text_equal(*path, "-") ? "/dev/stdin" : *path, error);
        if (!profile && error->code == EISDIR)
            error_cure(error, "for the daemon's store, use --dir");
        if (!profile)
            return -error->code;
        if (report_add(report, profile, side, error) < 0) {
            error_wrap(error, "cannot use %s", *path);
            return -error->code;
        }
    }
    return 0;
}

struct range_reader {
    const char *directory;
    struct report *report;
    enum side side;
    uint64_t start, end; // of what was read
};

static int add_stored(const struct profile *profile, const struct store_entry *entry, void *context,
                      struct error *error)
{
    struct range_reader *reader = context;
    int result = report_add(reader->report, profile, reader->side, error);
    if (result < 0) {
        AUTO_FREE char *path = store_entry_path(reader->directory, entry);
        error_wrap(error, "cannot use %s", path);
    }
    // A file with other sample types than those before it is as good as damaged.
    if (result < 0 && reader->end)
        log_message("%s (skipped)", error->text);
    else if (result < 0)
        return result;
    reader->start = reader->end ? reader->start : entry->start;
    reader->end = MAX(reader->end, entry->start + entry->duration);
    return 0;
}

static int explain_empty_range(const struct range_reader *reader, enum profile_kind kind,
                               struct error *error)
{
    AUTO_FREE store_entries all = {0};
    store_list(reader->directory, (struct store_query){.kind = kind}, &all, NULL);
    error_set(error, ENOENT, "%s has no readable %s profile in the %srange", reader->directory,
              KINDS[kind].name, reader->side == SIDE_BASE ? "base " : "");
    if (all.count) {
        const struct store_entry *last = &all.items[all.count - 1];
        AUTO_FREE char *span = word_span(all.items[0].start, last->start + last->duration);
        error_cure(error, "it covers %s", span);
    }
    return -ENOENT;
}

static int read_range(struct range_reader *reader, struct store_query query, struct error *error)
{
    int count = store_read(reader->directory, query, add_stored, reader, error);
    if (count <= 0)
        return count < 0 ? count : explain_empty_range(reader, query.kind, error);
    if (reader->start + NOTABLE_OVERHANG < query.since ||
        (query.until && reader->end > query.until + NOTABLE_OVERHANG)) {
        AUTO_FREE char *span = word_span(reader->start, reader->end);
        log_message("stored profiles are read whole, so the %srange grew to %s",
                    reader->side == SIDE_BASE ? "base " : "", span);
    }
    return 0;
}

int report_input_read(const struct report_input *input, struct report *report, struct error *error)
{
    struct range_reader shown = {input->directory, report, .side = SIDE_SHOWN};
    int result = input->directory ? read_range(&shown, input->queries[SIDE_SHOWN], error)
                                  : read_files(&input->files, SIDE_SHOWN, report, error);
    if (result == 0 && input->base_since) {
        struct range_reader base = {input->directory, report, .side = SIDE_BASE};
        struct store_query query = input->queries[SIDE_BASE];
        // The profile that straddles the boundary belongs to one side only.
        if (!query.until)
            query.until = MIN(shown.start, input->queries[SIDE_SHOWN].since);
        result = read_range(&base, query, error);
    }
    return result < 0 ? result : read_files(&input->base_files, SIDE_BASE, report, error);
}
