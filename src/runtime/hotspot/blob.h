// What unwinding needs of one piece of a JVM's code cache: a compiled method or a stub.
#pragma once

#include "runtime/hotspot/code_map.h"
#include "runtime/hotspot/frame_edges.h"

#define NO_SCOPE UINT32_MAX
#define NO_BYTECODE UINT32_MAX
#define MAX_BLOB_NAME_SIZE 48

enum blob_kind {
    BLOB_STUB,
    BLOB_JAVA,
    BLOB_NATIVE_WRAPPER,
};

// A place in a method, which may be inlined into another.
struct scope {
    uint64_t method;
    uint32_t bytecode, caller;
    uint64_t activation; // a hash of its method and of the calls that lead to it; 0 unless inlined
};

// Calls return to such points. The JIT says nothing of the code between them.
struct debug_point {
    uint32_t offset, scope;
};

// What is known of an instruction that has no point.
struct surroundings {
    // The innermost that it surely lies in, or in whose inlined callees. Its bytecode is only a
    // near one. NO_SCOPE stands for the compiled method.
    uint32_t scope;
    uint32_t likely_scope; // one within that, or NO_SCOPE
};

struct loop_range {
    uint32_t start, end;
    struct surroundings around;
};

// The name of a frame for the time that a scope shares with what it may have inlined, or "".
struct shared_time {
    struct surroundings around;
    char *name;
};

// Offsets count from `code`.
struct blob {
    uint64_t start, end, code;
    uint64_t identity; // among the blobs that could hold one address; never 0
    enum blob_kind kind;
    uint32_t frame_size; // with the return address; 0 if it is not fixed
    char *name;          // a stub's

    uint64_t method;
    bool is_doomed;            // about to be freed
    uint32_t stubs;            // where the method's own code ends
    uint32_t deopt_returns[2]; // put in place of the return address of a deoptimized frame
    uint32_t original_pc_slot; // and where in the frame that address then is
    VEC(struct debug_point) points;
    VEC(struct scope) scopes;
    bool has_points_everywhere;   // as with -XX:+DebugNonSafepoints
    VEC(struct loop_range) loops; // only without them
    uint64_t metadata, metadata_size;
    frame_edge_list edges;

    // The cache's.
    VEC(struct shared_time) shared_times;
    size_t shared_times_memory;
    uint64_t epoch, used_at;
    bool is_proven;
};

// The blob that holds an address, or NULL. If it has the identity `known`, its tables are left
// empty.
struct blob *blob_read(const struct jvm_layout *layout, struct remote *remote,
                       const struct code_heap *heap, uint64_t address, uint64_t known);
// Accepts NULL.
void blob_free(struct blob *blob);
size_t blob_memory(const struct blob *blob);

// The first point at or after an address, or NULL.
const struct debug_point *blob_point_from(const struct blob *blob, uint64_t address);
// Whether two scopes are places in the same call of a method. NO_SCOPE is one in the compiled
// method.
bool blob_is_same_activation(const struct blob *blob, uint32_t one, uint32_t other);
struct surroundings blob_surroundings(const struct blob *blob, uint64_t address);
bool blob_has_point_at(const struct blob *blob, uint64_t address);
bool blob_is_deopt_return(const struct blob *blob, uint64_t address);
// NULL where just a method's whole frame is on the stack, and in a stub where nothing is known.
const struct frame_edge *blob_edge_at(const struct blob *blob, uint64_t address);
