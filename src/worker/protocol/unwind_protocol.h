// What profd and its unwind worker say to each other. Each request comes with the file, and an
// empty reply means that the file has changed, or cannot be read now.
#pragma once

#include "base/buffer.h"
#include "object/object.h"
#include "unwind/rule_cache.h"

#define MAX_GUESSES 64

enum unwind_question {
    // Guesses follow, in rising order: offsets that may be the last byte of a call. The reply is
    // the file's struct object_facts, then the rules of good guesses, then the one for `offset`.
    ASK_RULES,
    // Names follow, each with its NUL. The reply is their struct symbol_lookup.
    ASK_SYMBOLS,
};

struct unwind_request {
    uint64_t question;
    uint64_t object_id;
    struct file_stamp stamp;
    uint64_t offset;
};

#define MAX_RULES_REPLY_SIZE                                                                       \
    (sizeof(struct object_facts) +                                                                 \
     (MAX_GUESSES + 1) * (sizeof(uint64_t) + sizeof(struct packed_rule)))

void unwind_reply_add_rule(struct buffer *reply, uint64_t offset, const struct rule_draft *draft);
// Puts the facts into the object, and the rules into the cache. False if the reply is not sound.
bool unwind_reply_take(struct reader reply, struct object *object, struct rule_cache *cache);
