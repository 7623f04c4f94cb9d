#include "worker/client/rule_source.h"

#include "base/clock.h"
#include "base/log.h"
#include "worker/client/debug_relay.h"
#include "worker/protocol/unwind_protocol.h"

// Sampling waits meanwhile. Indexing the CFI of the largest static programs takes under a second.
#define ANSWER_TIMEOUT (3 * SECOND)
// Sampling waits for a search for debug files too, so after one has hung there is a pause.
#define SEARCH_PAUSE MINUTE
// Past this many, files are set aside in silence.
#define MAX_NOTICES 10
// A slow disk or a host short of memory looks like a hostile file, so each gets further chances.
#define FIRST_RETRY_DELAY SECOND
// Users can make slow files without end. Slow answers about one user's files may take a fifth of
// the time, after a first few seconds. Root's files are not held to that.
#define SLOW_ANSWER (20 * MILLISECOND)
#define OWNER_SHARE 5
#define MAX_OWNER_DEBT (30 * SECOND)
#define OWNER_SLOTS 251
// Searching this much of a stack costs less than one round trip.
#define MAX_SEARCHED_WORDS (8 * KIB)

struct rule_source {
    struct worker *worker;
    struct rule_cache *cache;
    struct debug_supply *supply;
    uint64_t next_search;
    struct buffer request, reply;
    uint64_t files_set_aside;
    struct debt owners[OWNER_SLOTS];
};

struct rule_source *rule_source_new(const string_list *debug_dirs, size_t scale,
                                    struct error *error)
{
    struct rule_source *source = NEW(struct rule_source);
    source->worker = worker_new("unwind");
    source->supply = debug_supply_new(&(struct debug_supply_options){debug_dirs, .is_quiet = true});
    source->cache = rule_cache_new(scale);
    if (worker_start(source->worker, error) < 0) {
        rule_source_free(source);
        return NULL;
    }
    return source;
}

void rule_source_free(struct rule_source *source)
{
    worker_free(source->worker);
    debug_supply_free(source->supply);
    rule_cache_free(source->cache);
    buffer_free(&source->request);
    buffer_free(&source->reply);
    free(source);
}

static bool may_ask(const struct rule_source *source, const struct object *object)
{
    if (!object->file || object_is_set_aside(object))
        return false;
    uid_t owner = object->file->owner;
    return !owner ||
           !debt_exceeds(&source->owners[owner % OWNER_SLOTS], MAX_OWNER_DEBT, clock_monotonic());
}

static void charge_owner(struct rule_source *source, const struct object *object, uint64_t start)
{
    uint64_t spent = clock_monotonic() - start;
    uid_t owner = object->file->owner;
    if (owner && spent > SLOW_ANSWER)
        debt_add(&source->owners[owner % OWNER_SLOTS], spent * OWNER_SHARE, start);
}

static void begin_request(struct rule_source *source, enum unwind_question question,
                          const struct object *object, uint64_t offset)
{
    struct unwind_request request = {question, object->id, object->file->stamp, offset};
    buffer_truncate(&source->request, 0);
    buffer_append(&source->request, &request, sizeof(request));
}

static int compare_offsets(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

// A word on the stack that points into the same code is probably a return address, whose rule is
// needed next. Asking for them all at once spares a round trip for each.
static void add_guesses(struct rule_source *source, const struct rule_place *place)
{
    uint64_t guesses[MAX_GUESSES];
    size_t count = 0;
    for (size_t i = 0; i < MIN(place->word_count, MAX_SEARCHED_WORDS) && count < MAX_GUESSES; i++) {
        uint64_t distance = (place->words[i] & place->address_mask) - 1 - place->code_start;
        if (distance < place->code_size &&
            !rule_cache_find(source->cache, place->object->id, place->code_offset + distance).rule)
            guesses[count++] = place->code_offset + distance;
    }
    qsort(guesses, count, sizeof(*guesses), compare_offsets);
    buffer_append(&source->request, guesses, count * sizeof(*guesses));
}

static void ask_worker(struct rule_source *source, const struct rule_place *place, uint64_t offset)
{
    struct object *object = place->object;
    begin_request(source, ASK_RULES, object, offset);
    add_guesses(source, place);
    uint64_t start = clock_monotonic();
    bool is_paused = start < source->next_search;
    struct debug_errand errand = {
        .supply = source->supply,
        .fd = object->file->fd,
        .path = place->path,
        .pid = place->pid,
        .root = object->file->root,
        .owner = object->file->owner,
        .has_hung = is_paused,
    };
    int result = debug_relay_call(source->worker, source->request.data, source->request.size,
                                  &errand, &source->reply, MAX_RULES_REPLY_SIZE, ANSWER_TIMEOUT);
    charge_owner(source, object, start);
    if (errand.has_hung && !is_paused)
        source->next_search = clock_monotonic() + SEARCH_PAUSE;
    if (result == -ECHILD || (result == 0 && !source->reply.size))
        return;
    if (result == 0 &&
        unwind_reply_take(reader_of(source->reply.data, source->reply.size), object,
                          source->cache) &&
        rule_cache_find(source->cache, object->id, offset).rule)
        return;
    backoff_fail(&object->set_aside, FIRST_RETRY_DELAY, clock_monotonic());
    if (++source->files_set_aside <= MAX_NOTICES)
        log_message("reading %s %s; for now its frames will end their stacks", place->path,
                    result == -ETIMEDOUT ? "took too long" : "failed");
}

struct cached_rule rule_source_cached(struct rule_source *source, const struct object *object,
                                      uint64_t offset)
{
    return rule_cache_find(source->cache, object->id, offset);
}

struct cached_rule rule_source_ask(struct rule_source *source, const struct rule_place *place,
                                   uint64_t offset)
{
    if (may_ask(source, place->object))
        ask_worker(source, place, offset);
    return rule_source_cached(source, place->object, offset);
}

struct symbol_lookup *rule_source_look_up(struct rule_source *source, struct object *object,
                                          const char *const *names, size_t count)
{
    if (!may_ask(source, object) || !count)
        return NULL;
    begin_request(source, ASK_SYMBOLS, object, 0);
    for (size_t i = 0; i < count; i++)
        buffer_append(&source->request, names[i], strlen(names[i]) + 1);
    size_t size = symbol_lookup_size(count);
    uint64_t start = clock_monotonic();
    int result = worker_call(source->worker, source->request.data, source->request.size,
                             object->file->fd, &source->reply, size, ANSWER_TIMEOUT);
    charge_owner(source, object, start);
    if (result == -ECHILD || (result == 0 && !source->reply.size))
        return NULL;
    // A file whose symbols cannot be read has none, and may still have good CFI.
    if (result < 0 || source->reply.size != size)
        return xcalloc(1, size);
    struct symbol_lookup *lookup = xmemdup(source->reply.data, size);
    for (size_t i = 0; i < count; i++)
        lookup->symbols[i].byte_count = MIN(lookup->symbols[i].byte_count, MAX_SYMBOL_BYTES);
    return lookup;
}

struct rule_source_stats rule_source_stats(const struct rule_source *source)
{
    return (struct rule_source_stats){rule_cache_count(source->cache), source->files_set_aside,
                                      worker_pid(source->worker)};
}
