#include "worker/protocol/unwind_protocol.h"

void unwind_reply_add_rule(struct buffer *reply, uint64_t offset, const struct rule_draft *draft)
{
    struct packed_rule packed;
    buffer_append(reply, &offset, sizeof(offset));
    buffer_append(reply, &packed, rule_draft_pack(draft, &packed));
}

static bool read_rule(struct reader *reply, struct packed_rule *packed)
{
    if (!reader_copy(reply, packed, offsetof(struct packed_rule, rest)))
        return false;
    size_t size = rule_size(&packed->rule), rest = size - sizeof(packed->rule);
    return rest <= sizeof(packed->rest) && reader_copy(reply, packed->rest, rest) &&
           rule_is_valid(&packed->rule, size);
}

bool unwind_reply_take(struct reader reply, struct object *object, struct rule_cache *cache)
{
    struct object_facts facts;
    if (!reader_copy(&reply, &facts, sizeof(facts)) || facts.build_id.size > MAX_BUILD_ID_SIZE)
        return false;
    while (reader_left(&reply)) {
        uint64_t offset = reader_u64(&reply);
        struct packed_rule packed;
        if (!read_rule(&reply, &packed) || offset < packed.start || offset >= packed.end)
            return false;
        if (!rule_cache_find(cache, object->id, offset).rule)
            rule_cache_add(cache, object->id, offset, &packed);
    }
    object->facts = facts;
    object->has_facts = true;
    return true;
}
