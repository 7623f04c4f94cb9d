// The parts of a JVM's generated code that stay put once it has started: the code heaps, the
// interpreter and the stub through which native code calls Java.
#pragma once

#include "runtime/hotspot/frame_edges.h"
#include "runtime/hotspot/layout.h"

#define MAX_CODE_HEAPS 4
// Neighbours of one kind count as one.
#define MAX_CODELETS 64

struct code_heap {
    uint64_t start, end;
    uint64_t segment_map;
    uint32_t segment_shift;
};

// The pieces of the interpreter, by what they do to its frame.
enum codelet_kind {
    CODELET_NONE, // not the interpreter
    CODELET_BODY,
    CODELET_CALL,
    CODELET_AFTER_CALL,
    CODELET_ENTRY,       // builds a frame
    CODELET_OTHER_ENTRY, // for a native method or an intrinsic: may also remove it, or need none
    CODELET_EXIT,
};

struct codelet {
    uint32_t end; // from the start of the interpreter
    enum codelet_kind kind;
};

struct code_map {
    struct code_heap heaps[MAX_CODE_HEAPS];
    uint64_t call_stub_return;
    uint64_t return_barrier; // where the thawed frames of a virtual thread return to; or 0
    uint64_t interpreter, interpreter_size;
    struct codelet codelets[MAX_CODELETS];
    size_t codelet_count;
};

// Returns false until the JVM has generated all of it. The edges are those of the interpreter's
// entries and exits, and count from its start.
bool code_map_read(struct code_map *map, frame_edge_list *edges, const struct jvm_layout *layout,
                   struct remote *remote);
// NULL outside the code cache.
const struct code_heap *code_map_heap(const struct code_map *map, uint64_t address);
enum codelet_kind code_map_codelet(const struct code_map *map, uint64_t address);
