#include "worker/protocol/unwind_protocol.h"

void unwind_request_encode(struct buffer *out, const struct unwind_request *request,
                           const struct rule_query *queries, const char *symbol_groups)
{
    buffer_append(out, request, sizeof(*request));
    if (request->query_count)
        buffer_append(out, queries, request->query_count * sizeof(*queries));
    buffer_append(out, symbol_groups, strlen(symbol_groups) + 1);
}

void unwind_reply_encode(struct buffer *reply, const struct object_facts *facts,
                         const struct symbol_match *match, const struct rule_tables *tables)
{
    uint64_t size = match ? symbol_match_size(match->name_count) : 0;
    buffer_append(reply, facts, sizeof(*facts));
    buffer_append(reply, &size, sizeof(size));
    if (match)
        buffer_append(reply, match, size);
    rule_tables_encode(tables, reply);
}

bool unwind_reply_take(struct reader reply, const char *symbol_groups, struct object *object,
                       struct rule_cache *cache)
{
    struct object_facts facts;
    if (!reader_copy(&reply, &facts, sizeof(facts)) || facts.build_id.size > MAX_BUILD_ID_SIZE)
        return false;
    struct reader symbols = reader_slice(&reply, reader_u64(&reply));
    AUTO_FREE struct symbol_match *match =
        symbols.size && symbol_groups ? symbol_match_check(symbols, symbol_groups) : NULL;
    if (symbols.failed || (symbols.size && !match))
        return false;
    if (!rule_cache_add(cache, object->id, reply))
        return false;
    if (!facts.go_heap.was_sought)
        facts.go_heap = object->facts.go_heap;
    if (!symbol_groups)
        facts.context = object->facts.context;
    object->facts = facts;
    object->has_facts = true;
    if (symbol_groups && !object->was_examined) {
        object->runtime = TAKE_PTR(match);
        object->was_examined = true;
    }
    return true;
}
