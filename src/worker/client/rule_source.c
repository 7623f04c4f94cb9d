#include "worker/client/rule_source.h"

#include <assert.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/log.h"
#include "worker/client/ledger.h"
#include "worker/client/unwind_pool.h"
#include "worker/protocol/unwind_protocol.h"

// A search for debug files that hangs leaves a thread behind, so its account then gets a pause.
#define SEARCH_PAUSE MINUTE
// Past this many, files are set aside in silence.
#define MAX_NOTICES 10
// A slow disk or a host short of memory looks like a hostile file, so each gets further chances.
#define FIRST_RETRY_DELAY SECOND
// Users can make questions without end, and what those cost counts against profd's ceiling. After a
// first six seconds, the answers for one account may take a quarter of that, and its slow answers a
// hundredth of a CPU. So may those about the files of one user other than root, who may be able to
// make accounts without end too.
#define DEFAULT_CPU_CREDIT (6 * SECOND)
#define SHARE_OF_CEILING 0.25
#define SLOW_ANSWER (50 * MILLISECOND)
#define SLOW_CPU_SHARE 0.01
// A question holds its file open, with up to two descriptors. This lets one account ask about as
// many files as the object cache keeps open.
#define DESCRIPTORS_PER_QUESTION 4
#define MAX_QUESTIONS 16384
// Of one account about one file. Each has room for many places, and the line is searched.
#define MAX_QUESTIONS_IN_LINE 64
// Searching this much of a stack costs less than one round trip.
#define MAX_SEARCHED_WORDS (8 * KIB)

// What one account wants to know of one file. Only the first in such a line is with the pool. Its
// answer most often settles those behind it, which gather queries meanwhile.
struct question {
    struct unwind_job job;
    struct rule_source *source; // NULL once that is gone
    struct object *object;
    struct question *next; // about the same file, for any account
    bool is_submitted;
    bool wants_symbols;
    VEC(struct rule_query) queries;
};

struct allowance {
    double share; // of a CPU
    uint64_t credit;
    struct ledger accounts, owners;
};

struct rule_source {
    struct inbox *inbox;
    struct unwind_pool *pool;
    struct rule_cache *cache;
    char *symbol_groups;
    struct u64map questions;   // the oldest about each object
    struct u64map open_counts; // of each account's questions
    size_t open_count, max_open;
    struct allowance all_answers, slow_answers;
    struct ledger search_pauses;
    struct rule_source_stats counts;
};

static void allowance_free(struct allowance *allowance)
{
    ledger_free(&allowance->accounts);
    ledger_free(&allowance->owners);
}

static void spend(struct allowance *allowance, const struct unwind_job *job, uint64_t now)
{
    uint64_t debt = (uint64_t)((double)job->cpu_time / allowance->share);
    ledger_add(&allowance->accounts, job->turn.account, debt, now);
    if (job->file->owner)
        ledger_add(&allowance->owners, job->file->owner, debt, now);
}

static bool is_spent(const struct allowance *allowance, uint64_t account, uid_t owner, uint64_t now)
{
    uint64_t limit = (uint64_t)((double)allowance->credit / allowance->share);
    return ledger_exceeds(&allowance->accounts, account, limit, now) ||
           ledger_exceeds(&allowance->owners, owner, limit, now);
}

struct rule_source *rule_source_new(const struct rule_source_options *options, struct error *error)
{
    struct unwind_pool *pool = unwind_pool_new(options->debug_dirs, options->inbox, error);
    if (!pool)
        return NULL;
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    uint64_t credit = options->cpu_credit ?: DEFAULT_CPU_CREDIT;
    struct rule_source *source = NEW(struct rule_source);
    *source = (struct rule_source){
        .inbox = options->inbox,
        .pool = pool,
        .cache = rule_cache_new(options->scale),
        .symbol_groups = xstrdup(options->symbol_groups ?: ""),
        .max_open = MIN(limit.rlim_cur / DESCRIPTORS_PER_QUESTION, MAX_QUESTIONS),
        .all_answers = {.share = MAX(options->cpu_ceiling * SHARE_OF_CEILING, SLOW_CPU_SHARE),
                        .credit = credit},
        .slow_answers = {.share = SLOW_CPU_SHARE, .credit = credit},
    };
    return source;
}

void rule_source_free(struct rule_source *source)
{
    if (!source)
        return;
    unwind_pool_free(source->pool);
    U64MAP_FOREACH (slot, &source->questions) {
        for (struct question *question = slot->value; question; question = question->next) {
            question->source = NULL;
            if (!question->is_submitted)
                inbox_post(source->inbox, &question->job.letter);
        }
    }
    u64map_free(&source->questions);
    U64MAP_FOREACH (slot, &source->open_counts)
        free(slot->value);
    u64map_free(&source->open_counts);
    allowance_free(&source->all_answers);
    allowance_free(&source->slow_answers);
    ledger_free(&source->search_pauses);
    rule_cache_free(source->cache);
    free(source->symbol_groups);
    free(source);
}

void rule_source_forget(struct rule_source *source, uint64_t object_id)
{
    rule_cache_forget(source->cache, object_id);
}

void rule_source_warm(const struct rule_source *source)
{
    rule_cache_warm(source->cache);
}

struct cached_rule rule_source_cached(struct rule_source *source, const struct object *object,
                                      uint64_t offset)
{
    // A file that is not ELF, such as a JIT's memfd, has no rule anywhere.
    static const struct rule none = {.kind = RULE_NONE};
    if (object->has_facts && !object->facts.machine)
        return (struct cached_rule){.rule = &none};
    return rule_cache_find(source->cache, object->id, offset);
}

static bool is_resting(const struct object *object, uint64_t now)
{
    return now < object->set_aside.until || now < object->ask_again_at;
}

static bool is_in_debt(const struct rule_source *source, uint64_t account, uid_t owner,
                       uint64_t now)
{
    return is_spent(&source->all_answers, account, owner, now) ||
           is_spent(&source->slow_answers, account, owner, now);
}

// Sends what is still unknown to the pool. With nothing left, the letter comes at once.
static void submit(struct rule_source *source, struct question *question)
{
    struct unwind_job *job = &question->job;
    const struct object *object = question->object;
    size_t count = 0;
    bool wants_rules = false;
    VEC_FOREACH (query, &question->queries) {
        if (!rule_source_cached(source, object, query->offset).rule) {
            question->queries.items[count++] = *query;
            wants_rules |= !query->is_guess;
        }
    }
    question->queries.count = wants_rules ? count : 0;
    // Once a file has failed, its symbols and its rules are kept from taking each other down.
    question->wants_symbols =
        !object->was_examined &&
        (question->wants_symbols || (wants_rules && !object->set_aside.failures));
    question->is_submitted = true;
    uint64_t now = clock_monotonic();
    if (!(wants_rules || question->wants_symbols) || is_resting(object, now) ||
        is_in_debt(source, job->turn.account, job->file->owner, now)) {
        job->result = -ECANCELED;
        inbox_post(source->inbox, &job->letter);
        return;
    }
    struct unwind_request request = {.object_id = object->id,
                                     .stamp = job->file->stamp,
                                     .query_count = question->queries.count,
                                     .is_bundle = object->is_bundle};
    unwind_request_encode(&job->request, &request, question->queries.items,
                          question->wants_symbols ? source->symbol_groups : "");
    job->search_has_hung = ledger_exceeds(&source->search_pauses, job->turn.account, 0, now);
    unwind_pool_submit(source->pool, job);
}

static void charge(struct rule_source *source, const struct unwind_job *job, uint64_t now)
{
    uint64_t account = job->turn.account;
    if (job->search_has_hung && !ledger_exceeds(&source->search_pauses, account, 0, now))
        ledger_add(&source->search_pauses, account, SEARCH_PAUSE, now);
    spend(&source->all_answers, job, now);
    if (job->cpu_time > SLOW_ANSWER)
        spend(&source->slow_answers, job, now);
    // It may have queued thousands of questions before the first was charged.
    if (is_in_debt(source, account, job->file->owner, now))
        unwind_pool_cancel(source->pool, account);
}

static bool take_reply(struct rule_source *source, const struct question *question)
{
    const struct buffer *reply = &question->job.reply;
    if (question->object->is_bundle) {
        buffer_append(&question->object->listing, reply->data, reply->size);
        question->object->was_examined = true;
        return true;
    }
    if (!unwind_reply_take(reader_of(reply->data, reply->size),
                           question->wants_symbols ? source->symbol_groups : NULL, question->object,
                           source->cache))
        return false;
    VEC_FOREACH (query, &question->queries) {
        if (!query->is_guess)
            return rule_source_cached(source, question->object, query->offset).rule;
    }
    return true;
}

static void take_answer(struct rule_source *source, const struct question *question)
{
    const struct unwind_job *job = &question->job;
    struct object *object = question->object;
    if (job->result == -ECANCELED)
        return;
    uint64_t now = clock_monotonic();
    charge(source, job, now);
    if (job->result == -ECHILD || (job->result == 0 && !job->reply.size)) {
        object->ask_again_at = now + FIRST_RETRY_DELAY;
        return;
    }
    if (job->result == 0 && take_reply(source, question))
        return;
    // A file whose symbols cannot be read has none, and may still have good CFI.
    if (!question->queries.count) {
        object->was_examined = true;
        return;
    }
    backoff_fail(&object->set_aside, FIRST_RETRY_DELAY, now);
    if (++source->counts.files_set_aside <= MAX_NOTICES)
        log_message("reading %s %s; for now its frames will end their stacks", job->path,
                    job->result == -ETIMEDOUT ? "took too long" : "failed");
}

// Returns the next in its line, if any.
static struct question *leave_line(struct rule_source *source, struct question *question)
{
    uint64_t id = question->object->id, account = question->job.turn.account;
    struct question *first = u64map_remove(&source->questions, id), **link = &first;
    while (*link != question)
        link = &(*link)->next;
    *link = question->next;
    if (first)
        u64map_put(&source->questions, id, first);
    question->object->users--;
    source->open_count--;
    size_t *count = u64map_get(&source->open_counts, account);
    if (!--*count)
        free(u64map_remove(&source->open_counts, account));

    struct question *next = question->next;
    while (next && next->job.turn.account != account)
        next = next->next;
    return next;
}

static void open_letter(struct letter *letter)
{
    struct question *question = (struct question *)letter;
    struct rule_source *source = question->source;
    if (source) {
        take_answer(source, question);
        struct question *next = leave_line(source, question);
        if (next)
            submit(source, next);
    }
    open_file_unref(question->job.file);
    free(question->job.path);
    buffer_free(&question->job.request);
    buffer_free(&question->job.reply);
    vec_free(&question->queries);
    free(question);
}

// An account may take half of the room that the others leave. NULL past that.
static struct question *join_line(struct rule_source *source, const struct rule_place *place)
{
    size_t *count = u64map_get(&source->open_counts, place->account);
    if ((count ? *count : 0) + source->open_count >= source->max_open)
        return NULL;
    if (!count) {
        count = NEW(size_t);
        u64map_put(&source->open_counts, place->account, count);
    }
    ++*count;
    source->open_count++;
    struct object *object = place->object;
    object->users++;
    struct question *question = NEW(struct question);
    *question = (struct question){
        .job = {.letter = {.ticket = inbox_ticket(source->inbox), .open = open_letter},
                .turn = {.account = place->account, .file = object->id},
                .file = open_file_ref(object->file),
                .path = xstrdup(place->path),
                .pid = place->pid},
        .source = source,
        .object = object,
    };
    struct question *last = u64map_get(&source->questions, object->id);
    while (last && last->next)
        last = last->next;
    if (last)
        last->next = question;
    else
        u64map_put(&source->questions, object->id, question);
    return question;
}

// `query` is NULL for the symbols.
static bool will_answer(const struct question *question, const struct rule_query *query)
{
    if (!query)
        return question->wants_symbols;
    VEC_FOREACH (other, &question->queries) {
        if (!other->is_guess && other->offset == query->offset)
            return true;
    }
    return false;
}

// A word on the stack that points into the same code is probably a return address, whose rule is
// needed next. Asking for them all at once spares a round trip for each.
static void add_guesses(struct rule_source *source, struct question *question,
                        const struct rule_place *place)
{
    size_t word_count = MIN(place->word_count, MAX_SEARCHED_WORDS);
    for (size_t i = 0; i < word_count && question->queries.count < MAX_RULE_QUERIES; i++) {
        uint64_t distance = (place->words[i] & place->address_mask) - 1 - place->code_start;
        uint64_t offset = place->code_offset + distance;
        if (distance < place->code_size && !rule_source_cached(source, place->object, offset).rule)
            vec_push(&question->queries, {.offset = offset, .is_guess = true});
    }
}

static uint64_t ask(struct rule_source *source, const struct rule_place *place,
                    const struct rule_query *query)
{
    struct object *object = place->object;
    struct question *last = NULL;
    size_t line_length = 0;
    for (struct question *other = u64map_get(&source->questions, object->id); other;
         other = other->next) {
        if (other->job.turn.account != place->account)
            continue;
        if (will_answer(other, query))
            return other->job.letter.ticket;
        last = other;
        line_length++;
    }
    uint64_t now = clock_monotonic();
    if (!object->file || is_resting(object, now))
        return 0;
    struct question *question = NULL;
    if (last && !last->is_submitted && last->queries.count < MAX_RULE_QUERIES)
        question = last;
    else if (line_length < MAX_QUESTIONS_IN_LINE &&
             !is_in_debt(source, place->account, object->file->owner, now))
        question = join_line(source, place);
    if (!question) {
        source->counts.refusals++;
        return 0;
    }
    if (query)
        vec_push(&question->queries, *query);
    else
        question->wants_symbols = true;
    if (!last) {
        if (query)
            add_guesses(source, question, place);
        submit(source, question);
    }
    return question->job.letter.ticket;
}

uint64_t rule_source_request(struct rule_source *source, const struct rule_place *place,
                             uint64_t offset)
{
    source->counts.misses++;
    return ask(source, place, &(struct rule_query){.offset = offset});
}

uint64_t rule_source_examine(struct rule_source *source, const struct rule_place *place)
{
    assert(!place->object->was_examined);
    return ask(source, place, NULL);
}

struct rule_source_stats rule_source_stats(const struct rule_source *source)
{
    struct rule_source_stats stats = source->counts;
    stats.worker_cpu_time = unwind_pool_cpu_time(source->pool);
    stats.cached_rules = rule_cache_count(source->cache);
    stats.cache_bytes = rule_cache_memory(source->cache);
    unwind_pool_pids(source->pool, stats.workers);
    return stats;
}
