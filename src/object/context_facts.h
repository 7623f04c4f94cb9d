// What a file tells of where its programs keep the context of a trace. It has no pointers, so a
// worker can send it as it is.
#pragma once

#include "object/lookup.h"
#include "object/thread_local.h"

#define THREAD_CONTEXT_SYMBOL "otel_thread_ctx_v1"

struct context_facts {
    struct tls_place variable; // OpenTelemetry's; its model is TLS_UNKNOWN if there is none
    struct code_segment code;  // the first
    uint32_t is_musl;
    uint32_t go_minor; // the N of Go 1.N, if the file can set pprof labels; else 0
};

struct context_facts context_facts_of(const struct elf_file *file);

static inline bool context_facts_are_empty(const struct context_facts *facts)
{
    return !facts->variable.model && !facts->go_minor;
}
