// What profd and an unwind worker say to each other.
//
// A request is an `unwind_request`, its queries, and a string of symbol groups (object/lookup.h),
// with the file's descriptor. A reply is the file's `object_facts`, the size of a `symbol_match` as
// a word, that match unless the size is 0, and then tables (unwind/rule_tables.h). An empty reply
// means that the file has changed, or cannot be read now. The reply about a bundle is its listing.
#pragma once

#include "base/buffer.h"
#include "object/lookup.h"
#include "object/object.h"
#include "unwind/rule_cache.h"
#include "unwind/rule_tables.h"

#define MAX_RULE_QUERIES 64

struct unwind_request {
    uint64_t object_id;
    struct file_stamp stamp;
    uint64_t query_count;
    uint64_t is_bundle; // as in object/code_listing.h
};

// The first that is no guess is always answered. Those after it may have to be asked again.
struct rule_query {
    uint64_t offset;
    uint64_t is_guess; // so it is answered only if it can be the last byte of a call
};

// The rules of 4 MiB of compiled code take about 1 MiB. A file that needs more is set aside.
#define MAX_UNWIND_REPLY_SIZE (4 * MIB)

void unwind_request_encode(struct buffer *out, const struct unwind_request *request,
                           const struct rule_query *queries, const char *symbol_groups);

// `match` may be NULL.
void unwind_reply_encode(struct buffer *reply, const struct object_facts *facts,
                         const struct symbol_match *match, const struct rule_tables *tables);
// Puts the facts into the object, and the rules into the cache. With the `symbol_groups` that were
// asked for, the object counts as examined. False if the reply is not sound.
bool unwind_reply_take(struct reader reply, const char *symbol_groups, struct object *object,
                       struct rule_cache *cache);
