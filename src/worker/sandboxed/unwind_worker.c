// The worker that answers for unwind rules.
#include <sys/resource.h>

#include "base/clock.h"
#include "object/lookup.h"
#include "rules/rule_finder.h"
#include "runtime/runtimes.h"
#include "worker/protocol/unwind_protocol.h"
#include "worker/sandboxed/code_lister.h"
#include "worker/sandboxed/debug_request.h"
#include "worker/sandboxed/serve.h"

#define MAX_OPEN_FILES 32
// A mapping pins its file, and the pages read from it count as profd's memory.
#define OPEN_FILE_LIFETIME (10 * SECOND)
// Each fault maps 64 KiB around it.
#define MAX_FAULTS_KEPT 64
// On a slow disk, guesses must not make an answer late.
#define GUESSING_TIME SECOND
// Only derived rules reach this, with a MiB of code. Many such stretches would take too long, and
// not fit in one reply.
#define ENOUGH_TABLES (MIB / RULE_PATCH_SIZE)
_Static_assert(MAX_RULE_QUERIES < ENOUGH_TABLES, "guesses alone do not end an answer");

struct parsed_file {
    uint64_t object_id, opened_at;
    struct rule_finder *finder;
};

struct unwind_state {
    VEC(struct parsed_file) files; // from the oldest on
    long faults_at_release;
};

static void *start(void)
{
    return NEW(struct unwind_state);
}

static void close_oldest(struct unwind_state *state)
{
    rule_finder_free(state->files.items[0].finder);
    vec_splice(&state->files, 0, 1, NULL, 0);
}

static void rest(void *context)
{
    struct unwind_state *state = context;
    while (state->files.count)
        close_oldest(state);
}

static struct rule_finder *find_file(struct unwind_state *state, uint64_t object_id, int fd,
                                     struct error *error)
{
    uint64_t now = clock_monotonic();
    while (state->files.count && now - state->files.items[0].opened_at > OPEN_FILE_LIFETIME)
        close_oldest(state);
    VEC_FOREACH (file, &state->files) {
        if (file->object_id == object_id)
            return file->finder;
    }
    struct elf_file *elf = elf_file_open(fd, error);
    if (!elf)
        return NULL;
    struct rule_finder *finder = rule_finder_new(elf);
    rule_finder_set_debug_source(finder, debug_request_source());
    if (state->files.count == MAX_OPEN_FILES)
        close_oldest(state);
    vec_push(&state->files, {.object_id = object_id, .opened_at = now, .finder = finder});
    return finder;
}

static void limit_mapped_pages(struct unwind_state *state)
{
    struct rusage usage;
    if (getrusage(RUSAGE_SELF, &usage) < 0 ||
        usage.ru_minflt + usage.ru_majflt - state->faults_at_release < MAX_FAULTS_KEPT)
        return;
    state->faults_at_release = usage.ru_minflt + usage.ru_majflt;
    VEC_FOREACH (file, &state->files)
        elf_file_release_pages(rule_finder_file(file->finder));
}

static void add_tables(struct unwind_state *state, struct rule_finder *finder,
                       struct reader queries, struct rule_tables *tables)
{
    uint64_t stop_guessing = clock_monotonic() + GUESSING_TIME;
    for (struct rule_query query;
         tables->heads.count < ENOUGH_TABLES && reader_copy(&queries, &query, sizeof(query));) {
        size_t table_count = tables->heads.count;
        if (!query.is_guess ||
            (clock_monotonic() < stop_guessing && rule_finder_is_call_end(finder, query.offset)))
            rule_finder_add_table(finder, query.offset, tables);
        if (tables->heads.count > table_count && reader_left(&queries))
            limit_mapped_pages(state);
    }
}

static void answer(void *context, const struct buffer *message, int fd, struct buffer *out)
{
    struct unwind_state *state = context;
    struct reader input = reader_of(message->data, message->size);
    struct unwind_request request;
    if (!reader_copy(&input, &request, sizeof(request)))
        return;
    if (request.is_bundle) {
        code_lister_list_file(fd, out);
        return;
    }
    struct error error = {0};
    struct rule_finder *finder = find_file(state, request.object_id, fd, &error);
    struct reader queries = reader_slice(&input, request.query_count * sizeof(struct rule_query));
    const char *groups = reader_string(&input);
    AUTO_FREE struct symbol_match *match =
        finder ? runtimes_examine(rule_finder_file(finder), groups) : NULL;
    CLEANUP(rule_tables_free) struct rule_tables tables = {0};
    if (finder)
        add_tables(state, finder, queries, &tables);
    struct object_facts facts = finder ? rule_finder_facts(finder) : (struct object_facts){0};
    if (finder && *groups)
        facts.context = context_facts_of(rule_finder_file(finder));
    unwind_reply_encode(out, &facts, match, &tables);
    if (finder ? !file_stamp_holds(fd, &request.stamp) : error.code != ENOEXEC)
        buffer_truncate(out, 0);
    limit_mapped_pages(state);
}

const struct worker_kind unwind_worker = {
    .name = "unwind",
    .memory_limit = 256 * MIB,
    .time_limit = 30,
    .idle_period = 3 * SECOND,
    .start = start,
    .answer = answer,
    .rest = rest,
};
