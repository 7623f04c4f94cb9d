// What profd and its unwind worker say to each other. Each request comes with the file.
#pragma once

#include "object/object.h"
#include "unwind/rule.h"

// If names follow it, each with its NUL, the reply is their struct symbol_lookup instead.
struct unwind_request {
    uint64_t object_id;
    struct file_stamp stamp;
    uint64_t offset;
};

// Cut off after the rule. An empty reply means that the file has changed, or cannot be read now.
struct unwind_reply {
    struct object_facts facts;
    struct packed_rule packed;
};
