// The worker that answers for unwind rules.
#include <sys/resource.h>

#include "base/clock.h"
#include "object/lookup.h"
#include "rules/rule_finder.h"
#include "worker/protocol/unwind_protocol.h"
#include "worker/sandboxed/debug_request.h"
#include "worker/sandboxed/serve.h"

#define MAX_OPEN_FILES 32
// A mapping pins its file, and the pages read from it count as profd's memory.
#define OPEN_FILE_LIFETIME (10 * SECOND)
// Notes on code without CFI outlast their file's closing. Those on Node.js take under 100 KiB.
#define MAX_CLOSED_FILES 16
#define MAX_NOTES_SIZE (256 * KIB)
// A debug file may be installed at any time.
#define SEARCH_PERIOD (5 * MINUTE)
// Each fault maps 64 KiB around it.
#define MAX_FAULTS_KEPT 64
// On a slow disk, guesses must not make an answer late.
#define GUESSING_TIME SECOND

struct parsed_file {
    uint64_t object_id, opened_at;
    uint64_t search_again_at; // for a debug file that was not found
    struct rule_finder *finder;
};

struct closed_file {
    uint64_t object_id, search_again_at;
    struct rule_notes notes;
};

// Both lists run from the oldest on.
struct unwind_state {
    VEC(struct parsed_file) files;
    VEC(struct closed_file) closed;
    long faults_at_release;
};

static void *start(void)
{
    return NEW(struct unwind_state);
}

static struct rule_notes take_notes(struct unwind_state *state, size_t index)
{
    struct rule_notes notes = state->closed.items[index].notes;
    vec_splice(&state->closed, index, 1, NULL, 0);
    return notes;
}

static void close_oldest(struct unwind_state *state)
{
    const struct parsed_file *file = &state->files.items[0];
    struct rule_notes notes = rule_finder_take_notes(file->finder);
    if (notes.functions.memory && notes.functions.memory <= MAX_NOTES_SIZE) {
        vec_push(&state->closed, {.object_id = file->object_id,
                                  .search_again_at = file->search_again_at,
                                  .notes = notes});
        notes =
            state->closed.count > MAX_CLOSED_FILES ? take_notes(state, 0) : (struct rule_notes){0};
    }
    function_starts_free(&notes.functions);
    rule_finder_free(file->finder);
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
    struct parsed_file file = {.object_id = object_id,
                               .opened_at = now,
                               .search_again_at = now + SEARCH_PERIOD,
                               .finder = finder};
    for (size_t i = state->closed.count; i-- > 0;) {
        struct closed_file *closed = &state->closed.items[i];
        if (closed->object_id != object_id)
            continue;
        if (now < closed->search_again_at)
            file.search_again_at = closed->search_again_at;
        else
            closed->notes.has_only_eh_frame = false;
        rule_finder_use_notes(finder, take_notes(state, i));
    }
    if (state->files.count == MAX_OPEN_FILES)
        close_oldest(state);
    vec_push(&state->files, file);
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
    for (struct rule_query query; reader_copy(&queries, &query, sizeof(query));) {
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
    struct error error = {0};
    struct rule_finder *finder = find_file(state, request.object_id, fd, &error);
    struct reader queries = reader_slice(&input, request.query_count * sizeof(struct rule_query));
    struct object_facts facts = finder ? rule_finder_facts(finder) : (struct object_facts){0};
    AUTO_FREE struct symbol_match *match =
        finder ? symbol_match_find(rule_finder_file(finder), reader_string(&input)) : NULL;
    CLEANUP(rule_tables_free) struct rule_tables tables = {0};
    if (finder)
        add_tables(state, finder, queries, &tables);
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
