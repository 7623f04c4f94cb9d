// OpenTelemetry's thread context (OTEP 4947): a thread-local pointer to a record with the ids of
// the span that the thread works for, and attributes.
#pragma once

#include "object/context_facts.h"
#include "runtime/own_labels.h"
#include "runtime/recipe/builder.h"
#include "runtime/trace/published.h"

// Writers are advised to stay within 640 bytes.
#define MAX_THREAD_CONTEXT 1024

struct thread_context_news {
    bool is_valid, has_ids;
    bool lacks_key; // for an attribute
};

struct recipe *thread_context_recipe(const struct context_facts *facts);
// Turns what that has emitted into labels.
struct thread_context_news thread_context_decode(struct reader output,
                                                 const struct published *published,
                                                 struct own_labels *labels);
