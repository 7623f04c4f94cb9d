#include "runtime/v8/code.h"

#include <xxhash.h>

#include "base/clock.h"
#include "runtime/v8/maglev.h"
#include "runtime/v8/safepoints.h"

// Instructions begin at a multiple of this.
#define CODE_ALIGNMENT 32
// V8 optimizes no function of more than 60 KiB of bytecode.
#define MAX_CODE_SIZE MIB
#define MAX_TABLE (256 * KIB)
// The maps that V8 starts with lie in one of its pages.
#define HEAP_PAGE_SIZE (256 * KIB)
#define STREAM_CODE 8
#define WRAPPER_SHARED 8
#define WEAK_BIT 2
#define WIPED 0xcc
// A position, and the index of a literal.
#define INLINING_SIZE 16
// V8's budget for inlining allows a few hundred.
#define MAX_INLININGS 2048
// Of a translation, in bytes that could be copied meanwhile.
#define OPERATION_COST 128
#define KIND_MASK 15
// The deoptimizer's entries begin this far after the inlinings. Each has a translation second.
#define INLININGS_TO_ENTRIES 4
#define ENTRY_SIZE 3
// A function's code of all tiers, some of which may be dead by now.
#define MAX_CODES_OF_FUNCTION 8

struct inlining {
    struct v8_position call;
    struct v8_function *function; // NULL if it could not be read
};

struct v8_code {
    struct v8_code *next;
    struct v8_function *function;
    uint64_t start, read_at;
    uint32_t size;
    uint32_t exits;      // where the calls of the deoptimizer begin, which have no positions
    bool hides_inlining; // it has inlined functions, and no positions but those of its calls
    struct v8_safepoint_format format;
    v8_calls calls;
    uint64_t calls_hash, calls_checked_at;
    v8_points points;
    VEC(struct inlining) inlinings;
    uint8_t bytes[]; // with half a witness on either side
};

static size_t memory_of(const struct v8_code *code)
{
    return sizeof(*code) + code->size + code->points.count * sizeof(struct v8_point) +
           code->calls.count * sizeof(struct v8_call) +
           code->inlinings.count * sizeof(struct inlining);
}

static void free_code(struct v8_code *code)
{
    vec_free(&code->calls);
    vec_free(&code->points);
    vec_free(&code->inlinings);
    free(code);
}

void v8_code_free_all(struct v8_functions *functions)
{
    U64MAP_FOREACH (slot, &functions->functions) {
        struct v8_function *function = slot->value;
        for (struct v8_code *code; (code = function->code); free_code(code))
            function->code = code->next;
    }
}

// One half will do, as the collector rewrites the pointers that code has in it. V8 wipes code that
// it has deoptimized, and what is left of that serves the samples from before it was read.
static bool fits(const struct v8_code *code, const struct v8_witness *witness, uint64_t time)
{
    uint64_t offset = witness->pc - code->start;
    if (offset > code->size)
        return false;
    bool halves_fit[] = {true, true};
    for (size_t i = 0; i < V8_WITNESS_SIZE; i++) {
        uint8_t byte = code->bytes[offset + i];
        halves_fit[i / (V8_WITNESS_SIZE / 2)] &=
            byte == witness->bytes[i] || (byte == WIPED && time < code->read_at);
    }
    return halves_fit[0] || halves_fit[1];
}

// A frame does not point at its code, and a function only at its newest. So this looks for the
// header before the instructions. Returns where they begin, or 0.
static uint64_t find_start(struct v8_heap *heap, uint64_t pc, uint64_t any_map)
{
    const struct v8_layout *layout = heap->layout;
    uint64_t start = pc - pc % CODE_ALIGNMENT, map;
    for (; pc - start < MAX_CODE_SIZE; start -= CODE_ALIGNMENT) {
        if (!v8_heap_copy(heap, start - layout->version->stream_header, &map, sizeof(map)))
            break;
        if ((map ^ any_map) < HEAP_PAGE_SIZE &&
            (uint16_t)v8_u32(heap, map, V8_MAP_TYPE) ==
                (layout->is.stream_type ?: layout->is.code_type))
            return start;
    }
    return 0;
}

static uint64_t unwrap(struct v8_heap *heap, uint64_t shared)
{
    shared &= ~(uint64_t)WEAK_BIT;
    uint32_t type = v8_type(heap, shared);
    return type && type == heap->layout->is.wrapper_type ? v8_field(heap, shared, WRAPPER_SHARED)
                                                         : shared;
}

static struct v8_position add_frames(struct v8_functions *functions, struct v8_code *code,
                                     uint64_t literals, struct reader translation)
{
    struct v8_heap *heap = &functions->heap;
    struct maglev_frame frames[MAX_INLINE_DEPTH];
    struct v8_position at = V8_NOWHERE;
    size_t operations = 0;
    size_t count = maglev_frames_decode(translation, frames, ARRAY_SIZE(frames), &operations);
    v8_heap_spend(heap, operations * OPERATION_COST);
    for (size_t i = 0; i < count; i++) {
        uint64_t shared = unwrap(heap, v8_element(heap, literals, frames[i].literal));
        struct v8_function *function =
            v8_function_read(functions, code->function->script->id.thread, shared);
        if (!function || (!i && function != code->function) ||
            code->inlinings.count >= MAX_INLININGS)
            return V8_NOWHERE;
        if (i) {
            vec_push(&code->inlinings, (struct inlining){at, function});
            at.inlining = (int32_t)code->inlinings.count - 1;
        }
        const v8_points *points = v8_function_points(functions, function, shared);
        at.character = v8_position_at(points, frames[i].bytecode_offset).character;
    }
    return at;
}

// Its `data` is to free.
static struct reader read_safepoints(struct v8_heap *heap, const struct v8_code *code)
{
    uint8_t head[V8_SAFEPOINTS_HEAD];
    v8_heap_copy(heap, code->start + code->size, head, sizeof(head));
    size_t size = MIN(v8_safepoints_size(reader_of(head, sizeof(head)), code->format), MAX_TABLE);
    void *table = xreallocarray(NULL, 1, size + 1);
    v8_heap_copy(heap, code->start + code->size, table, size);
    return reader_of(table, size);
}

static void read_calls(struct v8_heap *heap, struct v8_code *code, uint64_t object)
{
    const struct v8_constants *is = &heap->layout->is;
    uint32_t kind = is->code_flags ? v8_u32(heap, object, is->code_flags) & KIND_MASK : 0;
    code->format = (struct v8_safepoint_format){
        .has_slot_count = heap->layout->version->has_slot_count,
        .is_maglev = is->baseline_kind && kind == is->baseline_kind + 1U};
    code->calls_checked_at = code->read_at;
    struct reader table = read_safepoints(heap, code);
    code->calls_hash = XXH3_64bits(table.data, table.size);
    v8_calls_decode(&code->calls, table, code->format);
    free((void *)table.data);
}

// The exits of all code look alike, but its table is its own.
static bool still_has_calls(struct v8_functions *functions, struct v8_code *code)
{
    if (functions->time < code->calls_checked_at)
        return true;
    uint64_t now = clock_monotonic();
    struct v8_reading reading = v8_heap_begin(&functions->heap);
    struct reader table = read_safepoints(&functions->heap, code);
    bool is_same = v8_heap_end(&functions->heap, reading) &&
                   XXH3_64bits(table.data, table.size) == code->calls_hash;
    free((void *)table.data);
    if (is_same)
        code->calls_checked_at = now;
    return is_same;
}

static void place_maglev_calls(struct v8_functions *functions, struct v8_code *code, uint64_t data)
{
    struct v8_heap *heap = &functions->heap;
    const struct v8_version *version = heap->layout->version;
    uint64_t literals = v8_element(heap, data, version->data_literals);
    struct reader translations = v8_bytes(heap, v8_element(heap, data, 0), MAX_TABLE);
    for (size_t i = 0; i < MIN(code->calls.count, MAX_INLININGS) && heap->allowance; i++) {
        const struct v8_call *call = &code->calls.items[i];
        uint32_t entry = version->data_inlinings + INLININGS_TO_ENTRIES + call->entry * ENTRY_SIZE;
        uint64_t start = v8_element(heap, data, entry + 1) >> V8_SMI_SHIFT;
        struct v8_position at =
            add_frames(functions, code, literals, reader_at(&translations, start));
        vec_push(&code->points, (struct v8_point){(int32_t)(call->return_offset - 1), at});
        vec_push(&code->points, (struct v8_point){(int32_t)call->return_offset, V8_NOWHERE});
    }
    free((void *)translations.data);
}

static bool read_optimized(struct v8_functions *functions, struct v8_code *code, uint64_t object,
                           struct reader table)
{
    struct v8_heap *heap = &functions->heap;
    const struct v8_version *version = heap->layout->version;
    uint64_t data = v8_field(heap, object, version->code_data);
    uint64_t shared = unwrap(heap, v8_element(heap, data, version->data_function));
    if (!v8_function_is_at(functions, code->function, shared))
        return false;
    v8_points_decode(&code->points, table, version->has_position_flags);
    code->exits = v8_element(heap, data, version->data_inlinings + 1) >> V8_SMI_SHIFT ?: code->size;
    uint64_t literals = v8_element(heap, data, version->data_literals);
    struct reader list = v8_bytes(heap, v8_element(heap, data, version->data_inlinings),
                                  (size_t)MAX_INLININGS * INLINING_SIZE);
    code->hides_inlining = list.size && !table.size;
    read_calls(heap, code, object);
    if (!table.size && version->has_bare_maglev && code->format.is_maglev)
        place_maglev_calls(functions, code, data);
    while (table.size && reader_left(&list) >= INLINING_SIZE) {
        struct inlining inlining = {v8_position_unpack(reader_u64(&list)), code->function};
        int32_t literal = (int32_t)reader_u64(&list);
        if (literal >= 0)
            inlining.function = v8_function_read(functions, code->function->script->id.thread,
                                                 unwrap(heap, v8_element(heap, literals, literal)));
        vec_push(&code->inlinings, inlining);
    }
    free((void *)list.data);
    return true;
}

static bool read_baseline(struct v8_functions *functions, struct v8_code *code, uint64_t bytecode,
                          uint64_t shared, struct reader table)
{
    struct v8_heap *heap = &functions->heap;
    if (!v8_function_is_at(functions, code->function, shared) ||
        v8_bytecode_of(heap, shared) != bytecode)
        return false;
    const v8_points *points = v8_function_points(functions, code->function, shared);
    size_t size = MIN(v8_length(heap, bytecode), MAX_TABLE);
    AUTO_FREE void *bytes = xreallocarray(NULL, 1, size + 1);
    v8_heap_copy(heap, bytecode - V8_TAG + heap->layout->is.bytecode_data, bytes, size);
    v8_points_of_baseline(&code->points, table, reader_of(bytes, size),
                          heap->layout->bytecode_sizes, points);
    return true;
}

static struct v8_code *read_code(struct v8_functions *functions, struct v8_function *function,
                                 const struct v8_seen_frame *seen, uint64_t pc)
{
    struct v8_heap *heap = &functions->heap;
    const struct v8_version *version = heap->layout->version;
    uint64_t start = find_start(heap, pc, seen->map);
    uint64_t object = start ? start - version->stream_header + V8_TAG : 0;
    if (version->code_start)
        object = v8_field(heap, object, STREAM_CODE);
    if (v8_type(heap, object) != heap->layout->is.code_type ||
        (version->code_start && v8_field(heap, object, version->code_start) != start))
        return NULL;
    uint32_t size = v8_u32(heap, object, version->code_size);
    if (size > MAX_CODE_SIZE || pc - start > size)
        return NULL;
    struct v8_code *code = xreallocarray(NULL, 1, sizeof(*code) + size + V8_WITNESS_SIZE);
    *code = (struct v8_code){.function = function,
                             .start = start,
                             .read_at = clock_monotonic(),
                             .size = size,
                             .exits = size};
    v8_heap_copy(heap, start - V8_WITNESS_SIZE / 2, code->bytes, size + V8_WITNESS_SIZE);
    struct reader table =
        v8_bytes(heap, v8_field(heap, object, version->code_positions), MAX_TABLE);
    uint64_t bytecode = v8_bytecode_of(heap, object);
    bool is_own = bytecode ? read_baseline(functions, code, bytecode, seen->shared, table)
                           : read_optimized(functions, code, object, table);
    free((void *)table.data);
    if (is_own)
        return code;
    free_code(code);
    return NULL;
}

// It replaces what it overlaps, and else the oldest if there are too many.
static void keep(struct v8_functions *functions, struct v8_code *code)
{
    code->next = code->function->code;
    code->function->code = code;
    functions->memory += memory_of(code);
    functions->code_epoch = functions->code_epoch ?: code->read_at;
    size_t count = 1;
    for (struct v8_code **link = &code->next, *old; (old = *link);) {
        bool overlaps =
            old->start < code->start + code->size && code->start < old->start + old->size;
        if (!overlaps && count++ < MAX_CODES_OF_FUNCTION) {
            link = &old->next;
            continue;
        }
        *link = old->next;
        functions->memory -= memory_of(old);
        functions->code_epoch = code->read_at;
        free_code(old);
    }
}

bool v8_code_has_exit_at(const struct v8_code *code, uint64_t pc)
{
    return code->calls.count && pc - code->start >= code->exits;
}

const struct v8_code *v8_code_find(struct v8_functions *functions, struct v8_function *function,
                                   const struct v8_witness *witness)
{
    for (struct v8_code *code = function->code; code; code = code->next) {
        if (fits(code, witness, functions->time) &&
            (!v8_code_has_exit_at(code, witness->pc) || still_has_calls(functions, code)))
            return code;
    }
    return NULL;
}

const struct v8_code *v8_code_read(struct v8_functions *functions, struct v8_function *function,
                                   const struct v8_seen_frame *seen,
                                   const struct v8_witness *witness)
{
    if ((functions->time < function->code_tried_at && witness->pc == function->tried_pc) ||
        v8_functions_are_full(functions))
        return NULL;
    struct v8_reading reading = v8_heap_begin(&functions->heap);
    struct v8_code *code = read_code(functions, function, seen, witness->pc);
    if (v8_heap_end(&functions->heap, reading) && code && fits(code, witness, functions->time)) {
        keep(functions, code);
        return code;
    }
    if (code)
        free_code(code);
    function->code_tried_at = clock_monotonic();
    function->tried_pc = witness->pc;
    return NULL;
}

// A frame whose code was deoptimized during a call returns to an exit. This gives that call.
static uint64_t before_deoptimizing(const struct v8_code *code, uint64_t offset)
{
    size_t before = COUNT_LEADING(i, code->calls.count, code->calls.items[i].exit <= offset);
    return before < code->calls.count && code->calls.items[before].exit == offset + 1
               ? code->calls.items[before].return_offset - 1
               : offset;
}

size_t v8_code_frames(struct v8_functions *functions, const struct v8_code *code, uint64_t address,
                      struct runtime_frame *frames)
{
    uint64_t offset = address - code->start;
    if (offset + 1 >= code->exits)
        offset = before_deoptimizing(code, offset);
    struct v8_position at =
        v8_position_at(&code->points, offset < code->exits ? (int64_t)offset : INT64_MIN);
    if ((code->hides_inlining && at.character == V8_NO_CHARACTER) ||
        (code->inlinings.count && offset >= code->exits))
        return 0;
    size_t count = 0;
    for (; at.inlining != V8_NOT_INLINED; at = code->inlinings.items[at.inlining].call) {
        if ((size_t)at.inlining >= code->inlinings.count || count == MAX_INLINE_DEPTH - 1 ||
            !code->inlinings.items[at.inlining].function)
            return 0;
        frames[count++] =
            v8_function_frame(functions, code->inlinings.items[at.inlining].function, at.character);
    }
    frames[count] = v8_function_frame(functions, code->function, at.character);
    return count + 1;
}
