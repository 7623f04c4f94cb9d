#include "daemon/page_query.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/oom.h"
#include "base/text.h"
#include "output/store_read.h"
#include "profile/levels.h"
#include "profile/merge.h"
#include "profile/pprof.h"
#include "report/html.h"
#include "report/timeline.h"
#include "report/tree_profile.h"

// Up to 250,000 nodes.
#define GRAPH_MEMORY (4 * MIB)
#define MERGE_MEMORY (12 * MIB)
// For the above and the one stored profile that is being read.
#define PROCESS_MEMORY (48 * MIB)
// Behind the host's own work, yet not starved on the busy host that someone wants to look at.
#define NICENESS 10
// The latest of a timeline. Each is a file to read, and more would not fit side by side.
#define MAX_MARKED_KILLS 500

#define FIELD(name) offsetof(struct page_query, name)
#define TIME_OPTION(name)                                                                          \
    {                                                                                              \
#name, 0, OPTION_NUMBER, FIELD(name), "MS", .help = "", .max = INT64_MAX / MILLISECOND     \
    }

static int check_kind(const char *name, struct error *error)
{
    enum profile_kind kind;
    return kind_parse_stored(name, &kind, error);
}

static enum profile_kind kind_asked_for(const struct page_query *query)
{
    enum profile_kind kind = KIND_CPU;
    if (query->kind)
        kind_parse_stored(query->kind, &kind, NULL);
    return kind;
}

static const char *type_asked_for(const struct page_query *query)
{
    return query->type ?: kind_main_type(kind_asked_for(query));
}

static bool asks_for_level(const struct page_query *query)
{
    return KINDS[kind_asked_for(query)].has_levels && type_is_level(type_asked_for(query));
}

int page_query_check(const struct page_query *query, struct error *error)
{
    const struct kind *kind = &KINDS[kind_asked_for(query)];
    bool has_type = false;
    for (size_t i = 0; i < kind_value_count(kind); i++)
        has_type |= text_equal(kind->values[i].type, type_asked_for(query));
    if (!has_type)
        return error_set(error, EINVAL, "%s profiles have no type '%.80s'", kind->name,
                         query->type);
    if (query->growth && (!asks_for_level(query) || query->base_since || query->base_until))
        return error_set(error, EINVAL, "growth is of memory that is held, and takes no base");
    return 0;
}

const struct option_spec PAGE_QUERY_OPTIONS[] = {
    {"kind", 0, OPTION_TEXT, FIELD(kind), "KIND", .help = "", .check = check_kind},
    TIME_OPTION(since),
    TIME_OPTION(until),
    TIME_OPTION(base_since),
    TIME_OPTION(base_until),
    TIME_OPTION(last),
    {"service", 0, OPTION_TEXT, FIELD(service), "NAME", .help = ""},
    {"by", 0, OPTION_TEXT, FIELD(by), "LABEL", .help = ""},
    {"type", 0, OPTION_TEXT, FIELD(type), "NAME", .help = ""},
    {"growth", 0, OPTION_NUMBER, FIELD(growth), "N", .help = "", .max = 1},
    {"raw", 0, OPTION_NUMBER, FIELD(raw), "N", .help = "", .max = 1},
    {"id", 0, OPTION_NUMBER, FIELD(id), "N", .help = "", .min = 1, .max = INT64_MAX},
    {0},
};

void page_query_confine(void)
{
    prctl(PR_SET_NAME, "profd-query");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    volunteer_for_oom_kill();
    prctl(PR_SET_DUMPABLE, 0);
    setpriority(PRIO_PROCESS, 0, NICENESS);
    // A fixed threshold gives large tables back to the system as soon as they are freed.
    mallopt(M_MMAP_THRESHOLD, MIB);
#ifndef PROFD_SANITIZED
    setrlimit(RLIMIT_DATA, &(struct rlimit){PROCESS_MEMORY, PROCESS_MEMORY});
#endif
}

struct reading {
    const char *directory, *host;
    const struct page_query *query;
    struct filter *filter;
    FILE *out;

    enum side side;
    size_t taken;
    // Profiles go to the one of these that is set.
    struct timeline *timeline;
    struct call_tree *tree;
    struct merger *merger;
};

static int take(const struct profile *profile, const struct store_entry *entry, void *context,
                UNUSED struct error *error)
{
    struct reading *reading = context;
    struct error misfit;
    int result = 0;
    if (reading->timeline && entry->kind == KIND_OOM) {
        timeline_add_kill(reading->timeline, profile, entry->start, entry->first);
    } else if (reading->timeline) {
        timeline_add(reading->timeline, profile, entry->start, entry->start + entry->duration);
    } else if (reading->tree) {
        result = call_tree_add(reading->tree, profile, reading->side, &misfit);
    } else {
        filter_start(reading->filter, profile);
        result = merger_add(reading->merger, profile, &misfit);
        if (merger_memory(reading->merger) > MERGE_MEMORY)
            return -E2BIG;
    }
    reading->taken += result == 0;
    if (result < 0) {
        AUTO_FREE char *path = store_entry_path(reading->directory, entry);
        log_message("skipping %s: %s", path, misfit.text);
    }
    return 0;
}

static int read_side(struct reading *reading, enum side side, struct error *error)
{
    const struct page_query *query = reading->query;
    bool is_start = side == SIDE_BASE && query->growth, is_base = side == SIDE_BASE && !is_start;
    reading->side = side;
    reading->taken = 0;
    struct store_query range = {
        .kind = kind_asked_for(query),
        .since = (is_base ? query->base_since : query->since) * MILLISECOND,
        .until = (is_base ? query->base_until : query->until) * MILLISECOND,
        .serial = query->id,
    };
    if (reading->tree && asks_for_level(query))
        range.choice = is_start ? STORE_LEVEL_AT_START : STORE_LEVEL_AT_END;
    int result = store_read(reading->directory, range, take, reading, error);
    if (result >= 0 && !reading->taken && is_start)
        return error_set(error, ENOENT, "no earlier profile is stored that could tell what grew");
    if (result >= 0 && !reading->taken)
        return error_set(error, ENOENT, "no profile is stored for the %s",
                         is_base ? "range to compare with" : "chosen range");
    return MIN(result, 0);
}

// Gives how many kills are too early to be marked.
static int mark_kills(struct reading *reading, struct store_query range, struct error *error)
{
    range.kind = KIND_OOM;
    AUTO_FREE store_entries kills = {0};
    int result = store_list(reading->directory, range, &kills, error);
    if (result < 0 || !kills.count)
        return result;
    if (kills.count > MAX_MARKED_KILLS)
        range.since = kills.items[kills.count - MAX_MARKED_KILLS].start;
    result = store_read(reading->directory, range, take, reading, error);
    return result < 0 ? result : (int)(kills.count - MIN(kills.count, MAX_MARKED_KILLS));
}

static void write_kinds(kind_set kinds, FILE *out)
{
    fputs("\"kinds\":[", out);
    FOR_EACH_KIND (kind, kinds)
        fprintf(out, "%s\"%s\"", kinds & (KIND_BIT(kind) - 1) ? "," : "", KINDS[kind].name);
    fputs("],", out);
}

static int answer_timeline(struct reading *reading, struct error *error)
{
    const struct page_query *query = reading->query;
    AUTO_FREE store_entries entries = {0};
    int result = store_scan(reading->directory, &entries, error);
    if (result < 0)
        return result;
    uint64_t oldest = UINT64_MAX, newest = 0, now = clock_realtime();
    enum profile_kind kind = kind_asked_for(query);
    kind_set kinds = 0;
    VEC_FOREACH (entry, &entries) {
        kinds |= KIND_BIT(entry->kind);
        // One that was written while the clock was ahead would pull the timeline after it.
        if (entry->start > now)
            continue;
        if (entry->kind == kind)
            oldest = MIN(oldest, entry->start);
        // A kill is stored before its interval is.
        if (entry->kind == kind || entry->kind == KIND_OOM)
            newest = MAX(newest, entry->start + entry->duration);
    }
    // A bar for a sliver of an interval would have a height that is mostly chance.
    struct store_query range = {.cuts_nothing = true,
                                .kind = kind,
                                .since = query->since * MILLISECOND,
                                .until = query->until * MILLISECOND};
    if (!range.until)
        range.until = newest ? newest : now;
    if (query->last)
        range.since = range.until - MIN(query->last * MILLISECOND, range.until);
    // A young store fills the timeline rather than huddling at its end.
    if (!query->since && oldest < range.until)
        range.since = MAX(range.since, oldest);
    range.until = MAX(range.until, range.since + MILLISECOND);

    CLEANUP(timeline_freep)
    struct timeline *timeline = timeline_new(&KINDS[kind], range.since, range.until);
    reading->timeline = timeline;
    result = kind == KIND_OOM ? 0 : store_read(reading->directory, range, take, reading, error);
    if (result >= 0)
        result = kinds & KIND_BIT(KIND_OOM) ? mark_kills(reading, range, error) : 0;
    if (result < 0)
        return result;
    fprintf(reading->out, "{\"unmarked_kills\":%d,", result);
    write_kinds(kinds, reading->out);
    timeline_write(timeline, reading->out);
    fputs("}\n", reading->out);
    return 0;
}

static struct call_tree *new_tree(struct reading *reading, const string_list *labels,
                                  bool is_for_page)
{
    return reading->tree = call_tree_new(&(struct call_tree_options){
               .type = type_asked_for(reading->query),
               .filter = reading->filter,
               .group_labels = labels,
               .keeps_lines = is_for_page,
               .explains_waits = is_for_page && !reading->query->raw,
               .memory_limit = GRAPH_MEMORY,
           });
}

static int answer_graph(struct reading *reading, struct error *error)
{
    char *label = reading->query->by;
    string_list by = {&label, label ? 1 : 0, 0};
    CLEANUP(call_tree_freep) struct call_tree *tree = new_tree(reading, &by, true);
    int result = read_side(reading, SIDE_SHOWN, error);
    const struct page_query *query = reading->query;
    if (result == 0 && (query->base_since || query->base_until || query->growth))
        result = read_side(reading, SIDE_BASE, error);
    if (result < 0)
        return result;
    call_tree_finish(tree);
    write_graph_json(tree, &(struct layout){.title = reading->host, .by = &by}, reading->out);
    return 0;
}

static bool keep_sample(const struct profile *profile, size_t sample, void *filter)
{
    return filter_keeps(filter, profile, sample);
}

static int merge_in_full(struct reading *reading, struct profile **profile, struct error *error)
{
    struct merge_options options = {.keep_sample = keep_sample, .context = reading->filter};
    CLEANUP(merger_freep) struct merger *merger = reading->merger = merger_new(&options);
    merger_start_series(merger);
    int result = read_side(reading, SIDE_SHOWN, error);
    if (result == 0)
        *profile = merger_finish(merger);
    return result;
}

static int merge_by_name(struct reading *reading, struct profile **profile, struct error *error)
{
    string_list by = {(char *[]){"service_name"}, 1, 0};
    CLEANUP(call_tree_freep) struct call_tree *tree = new_tree(reading, &by, false);
    int result = read_side(reading, SIDE_SHOWN, error);
    if (result < 0)
        return result;
    call_tree_finish(tree);
    *profile = call_tree_to_profile(tree);
    profile_add_comment(*profile, "reduced to services and functions to fit the daemon's "
                                  "memory; profd report --format pprof gives all of it");
    if (tree->is_pruned)
        profile_add_comment(*profile, CALL_TREE_PRUNED_NOTE);
    return 0;
}

static int answer_pprof(struct reading *reading, struct error *error)
{
    CLEANUP(profile_freep) struct profile *profile = NULL;
    int result = merge_in_full(reading, &profile, error);
    if (result == -E2BIG) {
        malloc_trim(0);
        result = merge_by_name(reading, &profile, error);
    }
    return result < 0 ? result : pprof_write(profile, fileno(reading->out), error);
}

int page_query_answer(const char *question, const char *directory, const char *host,
                      const struct page_query *query, FILE *out, struct error *error)
{
    AUTO_FREE char *service = query->service ? xasprintf("service_name=%s", query->service) : NULL;
    string_list conditions = {&service, service ? 1 : 0, 0};
    CLEANUP(filter_freep) struct filter *filter = filter_new(&conditions, NULL, error);
    struct reading reading = {directory, host, query, filter, .out = out};
    if (text_equal(question, "timeline"))
        return answer_timeline(&reading, error);
    return (text_equal(question, "graph") ? answer_graph : answer_pprof)(&reading, error);
}
