#include "runtime/hotspot/blob.h"

#include <xxhash.h>

#include "base/text.h"
#include "base/u64map.h"
#include "runtime/hotspot/compressed.h"
#include "runtime/hotspot/loops.h"

// C1 and C2 give up on methods long before these.
#define MAX_SECTION_SIZE (2 * MIB)
#define MAX_FRAME_WORDS (16 * KIB)
#define MAX_SCOPE_DEPTH 256
#define MAX_SCOPES (32 * KIB)

// Tracing this much code takes about as long as a read.
#define TRACED_BYTES_PER_WORK 256
// Up to the start of its last instruction, and all of that if it is a jump.
#define DEOPT_HANDLER_SIZE 17

#define FREE_SEGMENT 0xff
#define SEGMENT_MAP_WINDOW 1024
#define MAX_SEGMENT_MAP_READS 64
// Up to version 17, the states after "not entrant" are "unloaded" and "zombie".
#define STATE_NOT_ENTRANT 2

struct section {
    uint64_t start, end;
};

// Where the parts of a compiled method are.
struct method_parts {
    struct section metadata, scopes, points;
    uint64_t entry, deopt_returns[2];
};

struct decoding {
    struct blob *blob;
    uint32_t version;
    struct reader metadata, scopes;
    struct u64map seen; // from a position in `scopes` to the index of a scope, plus one
};

// The map has a byte for each segment: 0 for the first of a block, or else how far to go back.
static uint64_t find_block(struct remote *remote, const struct code_heap *heap, uint64_t address)
{
    uint64_t segment = (address - heap->start) >> heap->segment_shift;
    for (size_t reads = 0; reads < MAX_SEGMENT_MAP_READS; reads++) {
        uint8_t map[SEGMENT_MAP_WINDOW];
        uint64_t first = segment - MIN(segment, sizeof(map) - 1);
        if (remote_read(remote, heap->segment_map + first, map, segment - first + 1).failed)
            return 0;
        while (segment >= first) {
            uint8_t back = map[segment - first];
            if (!back)
                return heap->start + (segment << heap->segment_shift);
            if (back == FREE_SEGMENT || back > segment)
                return 0;
            segment -= back;
        }
    }
    return 0;
}

// A scope starts with the position of its caller's, its method and its bytecode.
static uint32_t decode_scope(struct decoding *decoding, uint32_t position, size_t depth)
{
    uintptr_t seen = (uintptr_t)u64map_get(&decoding->seen, position);
    if (seen)
        return seen - 1;
    struct reader at = reader_at(&decoding->scopes, position);
    uint32_t caller_position = compressed_uint(&at, decoding->version);
    uint32_t method_number = compressed_uint(&at, decoding->version);
    struct reader slot = reader_at(&decoding->metadata, (method_number - 1ULL) * sizeof(uint64_t));
    struct scope scope = {.method = reader_u64(&slot),
                          .bytecode = compressed_uint(&at, decoding->version) - 1,
                          .caller = NO_SCOPE};
    if (at.failed || !scope.method || depth == MAX_SCOPE_DEPTH || caller_position >= position ||
        decoding->blob->scopes.count >= MAX_SCOPES)
        return NO_SCOPE;
    if (caller_position) {
        scope.caller = decode_scope(decoding, caller_position, depth + 1);
        if (scope.caller == NO_SCOPE)
            return NO_SCOPE;
        const struct scope *caller = &decoding->blob->scopes.items[scope.caller];
        uint64_t call[] = {caller->activation, caller->bytecode, scope.method};
        scope.activation = XXH3_64bits(call, sizeof(call));
    }
    vec_push(&decoding->blob->scopes, scope);
    u64map_put(&decoding->seen, position, (void *)decoding->blob->scopes.count);
    return decoding->blob->scopes.count - 1;
}

// The caller frees `*bytes`.
static struct reader read_section(struct remote *remote, struct section section, void **bytes)
{
    size_t size = section.end - section.start;
    if (size > MAX_SECTION_SIZE)
        return (struct reader){.failed = true};
    *bytes = xreallocarray(NULL, 1, size + 1);
    return remote_read(remote, section.start, *bytes, size);
}

static bool read_points(struct blob *blob, const struct jvm_layout *layout, struct remote *remote,
                        const struct method_parts *parts)
{
    AUTO_FREE void *metadata = NULL, *scopes = NULL, *point_bytes = NULL;
    struct decoding decoding = {.blob = blob,
                                .version = layout->version,
                                .metadata = read_section(remote, parts->metadata, &metadata),
                                .scopes = read_section(remote, parts->scopes, &scopes)};
    struct reader points = read_section(remote, parts->points, &point_bytes);
    while (reader_left(&points) >= layout->sizes[TYPE_POINT]) {
        struct reader row = reader_slice(&points, layout->sizes[TYPE_POINT]);
        uint32_t position = jvm_field(layout, &row, POINT_SCOPE);
        struct debug_point point = {jvm_field(layout, &row, POINT_PC),
                                    position ? decode_scope(&decoding, position, 0) : NO_SCOPE};
        if (point.scope != NO_SCOPE)
            vec_push(&blob->points, point);
    }
    u64map_free(&decoding.seen);
    vec_shrink(&blob->points);
    vec_shrink(&blob->scopes);
    return !points.failed && !decoding.metadata.failed && !decoding.scopes.failed;
}

static size_t depth_of(const struct blob *blob, uint32_t scope)
{
    size_t depth = 0;
    for (; scope != NO_SCOPE; scope = blob->scopes.items[scope].caller)
        depth++;
    return depth;
}

// The innermost of `one` and its callers that `other` also lies in.
static uint32_t shared_scope(const struct blob *blob, uint32_t one, uint32_t other)
{
    const struct scope *scopes = blob->scopes.items;
    size_t depth = depth_of(blob, one), other_depth = depth_of(blob, other);
    for (; depth > other_depth; depth--)
        one = scopes[one].caller;
    for (; other_depth > depth; other_depth--)
        other = scopes[other].caller;
    for (; one != NO_SCOPE && !blob_is_same_activation(blob, one, other); one = scopes[one].caller)
        other = scopes[other].caller;
    return one;
}

static void read_loops(struct blob *blob, const struct jvm_cpu *cpu, struct remote *remote,
                       struct reader code, uint32_t entry)
{
    AUTO_VEC(uint32_t) polls = {0};
    bool has_inlined = false;
    VEC_FOREACH (point, &blob->points) {
        if (cpu->is_poll(reader_at(&code, point->offset)))
            vec_push(&polls, point->offset);
        has_inlined |= blob->scopes.items[point->scope].caller != NO_SCOPE;
    }
    if (!polls.count && !has_inlined)
        return;
    AUTO_FREE loop_part_list parts = {0};
    struct program program = {.arch = cpu->arch, .bytes = code};
    loops_find(&parts, &program, entry, polls.items, polls.count);
    remote->work += code.size / TRACED_BYTES_PER_WORK;
    struct u64map scopes = {0}; // from a loop to its scope, both plus one
    VEC_FOREACH (part, &parts) {
        const struct debug_point *poll = blob_point_from(blob, blob->code + part->start);
        if (!part->starts_with_poll || !poll)
            continue;
        uintptr_t known = (uintptr_t)u64map_get(&scopes, part->loop + 1);
        uintptr_t scope = known ? shared_scope(blob, known - 1, poll->scope) : poll->scope;
        u64map_put(&scopes, part->loop + 1, (void *)(scope + 1));
    }
    VEC_FOREACH (part, &parts) {
        // The checks before a loop are mostly its own.
        const struct debug_point *trap =
            part->trap ? blob_point_from(blob, blob->code + part->trap + 1) : NULL;
        struct surroundings around = {
            .scope = part->loop ? (uintptr_t)u64map_get(&scopes, part->loop + 1) - 1 : NO_SCOPE,
            .likely_scope = trap ? trap->scope : NO_SCOPE};
        struct loop_range *last =
            blob->loops.count ? &blob->loops.items[blob->loops.count - 1] : NULL;
        if (last && last->end == part->start && memcmp(&last->around, &around, sizeof(around)) == 0)
            last->end = part->end;
        else
            vec_push(&blob->loops, {part->start, part->end, around});
    }
    u64map_free(&scopes);
    vec_shrink(&blob->loops);
}

// Its stubs end with the handlers for deoptimization.
static uint64_t code_end(const struct blob *blob)
{
    uint64_t end = blob->stubs;
    for (size_t i = 0; i < ARRAY_SIZE(blob->deopt_returns); i++) {
        if (blob->deopt_returns[i] != UINT32_MAX)
            end = MAX(end, blob->deopt_returns[i] + (uint64_t)DEOPT_HANDLER_SIZE);
    }
    return MIN(blob->code + end, blob->end);
}

// Code that cannot be traced gets one edge that leads nowhere.
static void find_edges(struct blob *blob, struct remote *remote, struct reader code,
                       const struct code_outline *outline)
{
    remote->work += code.size / TRACED_BYTES_PER_WORK;
    if (code.failed || !frame_edges_add(&blob->edges, code, outline)) {
        blob->edges.count = 0;
        vec_push(&blob->edges, (struct frame_edge){.end = UINT32_MAX});
    }
    vec_shrink(&blob->edges);
}

#define FIELD(field) jvm_field(layout, header, field)

static struct method_parts parts_within(const struct blob *blob, const struct jvm_layout *layout,
                                        const struct reader *header)
{
    uint64_t points = blob->start + FIELD(NMETHOD_POINTS);
    return (struct method_parts){
        .metadata = {blob->start + FIELD(NMETHOD_METADATA), FIELD(COMPILED_SCOPES)},
        .scopes = {FIELD(COMPILED_SCOPES), points},
        .points = {points, blob->start + FIELD(NMETHOD_DEPENDENCIES)},
        .entry = FIELD(NMETHOD_ENTRY),
        .deopt_returns = {FIELD(COMPILED_DEOPT), FIELD(COMPILED_HANDLE_DEOPT)},
    };
}

// Version 8 has offsets where later ones have addresses.
static struct method_parts parts_by_offsets(const struct blob *blob,
                                            const struct jvm_layout *layout,
                                            const struct reader *header)
{
    struct method_parts parts = parts_within(blob, layout, header);
    parts.metadata.end = parts.scopes.start = blob->start + FIELD(NMETHOD_SCOPES);
    parts.deopt_returns[0] = blob->start + FIELD(NMETHOD_DEOPT);
    parts.deopt_returns[1] = blob->start + FIELD(NMETHOD_HANDLE_DEOPT);
    return parts;
}

// Version 25 keeps the tables outside the code cache.
static struct method_parts parts_outside(const struct blob *blob, const struct jvm_layout *layout,
                                         const struct reader *header)
{
    uint64_t changing = FIELD(BLOB_MUTABLE_DATA), fixed = FIELD(NMETHOD_DATA);
    return (struct method_parts){
        .metadata = {changing + FIELD(BLOB_RELOCATION_SIZE), changing + FIELD(BLOB_MUTABLE_SIZE)},
        .scopes = {fixed + FIELD(NMETHOD_SCOPES), fixed + FIELD(NMETHOD_DATA_SIZE)},
        .points = {fixed + FIELD(NMETHOD_POINTS), fixed + FIELD(NMETHOD_SCOPES)},
        .entry = blob->code + FIELD(NMETHOD_ENTRY_OFFSET),
        .deopt_returns = {blob->start + FIELD(NMETHOD_DEOPT),
                          blob->start + FIELD(NMETHOD_HANDLE_DEOPT)},
    };
}

static bool read_method(struct blob *blob, const struct jvm_layout *layout, struct remote *remote,
                        const struct reader *header, uint64_t known)
{
    struct method_parts parts = layout->version > 21  ? parts_outside(blob, layout, header)
                                : layout->version > 8 ? parts_within(blob, layout, header)
                                                      : parts_by_offsets(blob, layout, header);
    blob->method = FIELD(NMETHOD_METHOD);
    blob->metadata = parts.metadata.start;
    blob->metadata_size = parts.metadata.end - parts.metadata.start;
    blob->identity = (uint32_t)FIELD(NMETHOD_ID) + 1ULL;
    blob->is_doomed = (int8_t)FIELD(NMETHOD_STATE) > STATE_NOT_ENTRANT;
    blob->stubs = blob->start + FIELD(NMETHOD_STUBS) - blob->code;
    blob->original_pc_slot = FIELD(NMETHOD_ORIGINAL_PC);
    for (size_t i = 0; i < ARRAY_SIZE(parts.deopt_returns); i++) {
        bool exists = parts.deopt_returns[i] > blob->code && parts.deopt_returns[i] < blob->end;
        blob->deopt_returns[i] = exists ? parts.deopt_returns[i] - blob->code : UINT32_MAX;
    }
    if (blob->identity == known)
        return true;
    AUTO_FREE void *bytes = NULL;
    struct reader code = read_section(remote, (struct section){blob->code, code_end(blob)}, &bytes);
    uint64_t entry = parts.entry - blob->code, osr_entry = FIELD(NMETHOD_OSR_ENTRY) - blob->code;
    if (code.failed || entry >= code.size)
        return false;
    layout->cpu.restore_method_entry((uint8_t *)bytes + entry, code.size - entry, blob->frame_size);
    struct code_outline outline = {
        .cpu = &layout->cpu,
        .kind = blob->frame_size ? CODE_METHOD : CODE_ADAPTERS, // which link a method handle
        .frame_size = blob->frame_size,
        .entry = entry,
        .osr_entry = osr_entry < blob->stubs ? osr_entry : 0,
        .stubs = blob->stubs,
    };
    find_edges(blob, remote, code, &outline);
    if (blob->kind != BLOB_JAVA)
        return true;
    if (!read_points(blob, layout, remote, &parts))
        return false;
    // Each safepoint has a map of its references.
    blob->has_points_everywhere =
        blob->points.count > jvm_fetch(layout, remote, FIELD(BLOB_MAPS), MAPS_COUNT);
    if (!blob->has_points_everywhere)
        read_loops(blob, &layout->cpu, remote, reader_of(code.data, MIN(code.size, blob->stubs)),
                   outline.osr_entry ?: entry);
    return true;
}

static enum code_kind kind_of_stub(const struct jvm_cpu *cpu, const char *name, struct reader code)
{
    static const struct {
        const char *part_of_name;
        enum code_kind kind;
    } kinds[] = {
        {"vtable chunks", CODE_FRAMELESS},
        {"InlineCacheBuffer", CODE_FRAMELESS},
        {"signature handlers", CODE_FRAMELESS},
        {"StubRoutines", CODE_ROUTINES},
        {"MethodHandles adapters", CODE_HANDLE_ENTRIES},
        {"adapters", CODE_ADAPTERS},
        {"ExceptionBlob", CODE_EXCEPTION_STUB},
        {"forward_exception", CODE_STUB_TAIL},
    };
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        if (strstr(name, kinds[i].part_of_name))
            return kinds[i].kind;
    }
    return text_equal(name, "SafepointBlob") && cpu->lacks_return_address(code) ? CODE_POLL_STUB
                                                                                : CODE_STUB;
}

static void read_stub(struct blob *blob, const struct jvm_cpu *cpu, struct remote *remote,
                      const char *name, uint64_t known)
{
    blob->name = xstrdup(name);
    blob->identity = XXH3_64bits_withSeed(name, strlen(name), blob->end) | 1ULL << 63;
    if (blob->identity == known)
        return;
    AUTO_FREE void *bytes = NULL;
    struct reader code = read_section(remote, (struct section){blob->code, blob->end}, &bytes);
    find_edges(blob, remote, code,
               &(struct code_outline){.cpu = cpu, .kind = kind_of_stub(cpu, name, code)});
}

static bool read_blob(struct blob *blob, const struct jvm_layout *layout, struct remote *remote,
                      const struct reader *header, uint64_t known)
{
    char name[MAX_BLOB_NAME_SIZE];
    uint64_t words = FIELD(BLOB_FRAME_WORDS);
    blob->frame_size = words < MAX_FRAME_WORDS ? words * sizeof(uint64_t) : 0;
    blob->code =
        layout->widths[BLOB_CODE] ? FIELD(BLOB_CODE) : blob->start + FIELD(BLOB_CODE_OFFSET);
    remote_string(remote, FIELD(BLOB_NAME), name, sizeof(name));
    blob->kind = text_equal(name, "nmethod")          ? BLOB_JAVA
                 : text_equal(name, "native nmethod") ? BLOB_NATIVE_WRAPPER
                                                      : BLOB_STUB;
    if (blob->kind != BLOB_STUB)
        return read_method(blob, layout, remote, header, known);
    read_stub(blob, &layout->cpu, remote, name, known);
    return *name;
}

struct blob *blob_read(const struct jvm_layout *layout, struct remote *remote,
                       const struct code_heap *heap, uint64_t address, uint64_t known)
{
    uint8_t bytes[MAX_JVM_STRUCT_SIZE];
    uint64_t block_address = find_block(remote, heap, address);
    struct reader block =
        reader_of(bytes, remote_read_some(remote, block_address, bytes, sizeof(bytes)));
    bool is_used = jvm_field(layout, &block, BLOCK_IS_USED);
    reader_seek(&block, layout->sizes[TYPE_BLOCK]);
    struct reader header = reader_slice(&block, reader_left(&block));
    uint64_t start = block_address + layout->sizes[TYPE_BLOCK];
    uint64_t end = start + jvm_field(layout, &header, BLOB_SIZE);
    if (!is_used || address < start || address >= end || end > heap->end)
        return NULL;
    struct blob *blob = NEW(struct blob);
    *blob = (struct blob){.start = start, .end = end};
    if (read_blob(blob, layout, remote, &header, known))
        return blob;
    blob_free(blob);
    return NULL;
}

void blob_free(struct blob *blob)
{
    if (!blob)
        return;
    free(blob->name);
    vec_free(&blob->points);
    vec_free(&blob->scopes);
    vec_free(&blob->loops);
    VEC_FOREACH (shared, &blob->shared_times)
        free(shared->name);
    vec_free(&blob->shared_times);
    vec_free(&blob->edges);
    free(blob);
}

size_t blob_memory(const struct blob *blob)
{
    return sizeof(*blob) + blob->points.capacity * sizeof(struct debug_point) +
           blob->scopes.capacity * sizeof(struct scope) +
           blob->loops.capacity * sizeof(struct loop_range) + blob->shared_times_memory +
           blob->edges.capacity * sizeof(struct frame_edge);
}

const struct debug_point *blob_point_from(const struct blob *blob, uint64_t address)
{
    size_t before =
        COUNT_LEADING(i, blob->points.count, blob->points.items[i].offset < address - blob->code);
    return before < blob->points.count ? &blob->points.items[before] : NULL;
}

bool blob_is_same_activation(const struct blob *blob, uint32_t one, uint32_t other)
{
    const struct scope *scopes = blob->scopes.items;
    return (one == NO_SCOPE ? 0 : scopes[one].activation) ==
           (other == NO_SCOPE ? 0 : scopes[other].activation);
}

struct surroundings blob_surroundings(const struct blob *blob, uint64_t address)
{
    uint64_t offset = address - blob->code;
    const struct loop_range *loops = blob->loops.items;
    size_t before = COUNT_LEADING(i, blob->loops.count, loops[i].end <= offset);
    bool is_in_loop = before < blob->loops.count && loops[before].start <= offset;
    struct surroundings around =
        is_in_loop ? loops[before].around : (struct surroundings){NO_SCOPE, NO_SCOPE};
    const struct debug_point *next = blob_point_from(blob, address);
    bool is_near = next && (around.scope == NO_SCOPE || next->offset <= loops[before].end);
    if (is_near && blob_is_same_activation(blob, next->scope, around.scope))
        around.scope = next->scope;
    return around;
}

bool blob_has_point_at(const struct blob *blob, uint64_t address)
{
    const struct debug_point *point = blob_point_from(blob, address);
    return point && blob->code + point->offset == address;
}

bool blob_is_deopt_return(const struct blob *blob, uint64_t address)
{
    uint64_t offset = address - blob->code;
    return offset == blob->deopt_returns[0] || offset == blob->deopt_returns[1];
}

const struct frame_edge *blob_edge_at(const struct blob *blob, uint64_t address)
{
    return frame_edges_find(&blob->edges, address - blob->code);
}
