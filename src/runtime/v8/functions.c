#include "runtime/v8/functions.h"

#include <xxhash.h>

#include "base/clock.h"
#include "base/text.h"

#define ANONYMOUS "(anonymous)"
#define MAX_PATH 1024
// Seven times the TypeScript compiler. A larger source has no lines.
#define MAX_SOURCE (64 * MIB)
#define MAX_LINES (1024 * 1024)
// A new source is soon moved by the collector, perhaps just while it is read.
#define SCRIPT_TRIES 2
// That of a function of some 20,000 lines.
#define MAX_TABLE (256 * KIB)
// What the allocator and a table add to each thing that is kept.
#define OVERHEAD 96
#define INTERPRETER_DATA_BYTECODE 8
// Of noting one, in bytes that could be copied meanwhile.
#define LINE_COST 64
#define LINE_SEPARATOR 0x2028 // and the next, for paragraphs

void v8_functions_empty(struct v8_functions *functions)
{
    U64MAP_FOREACH (slot, &functions->functions) {
        struct v8_function *function = slot->value;
        free((char *)function->shown.name);
        vec_free(&function->points);
        free(function);
    }
    U64MAP_FOREACH (slot, &functions->scripts) {
        struct v8_script *script = slot->value;
        free(script->name);
        vec_free(&script->line_starts);
        free(script);
    }
    u64map_free(&functions->functions);
    u64map_free(&functions->scripts);
    functions->memory = functions->code_epoch = 0;
}

static struct v8_function *find(const struct v8_functions *functions,
                                const struct v8_function_id *id)
{
    return u64map_get(&functions->functions, XXH3_64bits(id, sizeof(*id)));
}

struct v8_script *v8_script_of(struct v8_functions *functions, const struct v8_script_id *id)
{
    uint64_t key = XXH3_64bits(id, sizeof(*id));
    struct v8_script *script = u64map_get(&functions->scripts, key);
    if (!script) {
        script = NEW(struct v8_script);
        script->id = *id;
        u64map_put(&functions->scripts, key, script);
        functions->memory += sizeof(*script) + OVERHEAD;
    }
    return script;
}

struct v8_function *v8_function_named(struct v8_functions *functions,
                                      const struct v8_function_id *id, const char *name,
                                      int32_t start)
{
    struct v8_function *function = find(functions, id);
    if (function)
        return function;
    function = NEW(struct v8_function);
    *function = (struct v8_function){.shown.name = xstrdup(*name ? name : ANONYMOUS),
                                     .script = v8_script_of(functions, &id->script),
                                     .start = start};
    u64map_put(&functions->functions, XXH3_64bits(id, sizeof(*id)), function);
    functions->memory += sizeof(*function) + strlen(name) + OVERHEAD;
    return function;
}

struct v8_function *v8_function_of_frame(struct v8_functions *functions,
                                         const struct v8_seen_frame *frame)
{
    struct v8_function *function = find(functions, &frame->id);
    if (function)
        return function;
    char name[2 * V8_MAX_NAME + 1];
    utf8_from_characters(frame->name, frame->width, name);
    return v8_function_named(functions, &frame->id, name, frame->start);
}

// All zeros for what is no script.
static struct v8_script_id identify_script(struct v8_heap *heap, uint64_t thread, uint64_t script)
{
    if (v8_type(heap, script) != heap->layout->is.script_type)
        return (struct v8_script_id){0};
    uint64_t source = v8_field(heap, script, V8_SCRIPT_SOURCE);
    return (struct v8_script_id){.thread = thread,
                                 .address = script,
                                 .number = v8_field(heap, script, V8_SCRIPT_ID) >> V8_SMI_SHIFT,
                                 .hash = v8_u32(heap, source, V8_STRING_HASH),
                                 .length = v8_u32(heap, source, V8_STRING_LENGTH)};
}

bool v8_script_is_in_place(struct v8_heap *heap, const struct v8_script *script)
{
    struct v8_script_id id = identify_script(heap, script->id.thread, script->id.address);
    return id.address && !memcmp(&id, &script->id, sizeof(id));
}

static struct v8_function_id identify(struct v8_heap *heap, uint64_t thread, uint64_t shared)
{
    const struct v8_constants *is = &heap->layout->is;
    if (v8_type(heap, shared) != is->shared_type)
        return (struct v8_function_id){0};
    uint64_t script = v8_field(heap, shared, is->shared_script);
    if (v8_type(heap, script) == is->debug_info_type)
        script = v8_field(heap, script, V8_DEBUG_INFO_SCRIPT);
    return (struct v8_function_id){identify_script(heap, thread, script),
                                   v8_u32(heap, shared, is->shared_flags + V8_FLAGS_TO_NUMBER)};
}

bool v8_function_is_at(struct v8_functions *functions, const struct v8_function *function,
                       uint64_t shared)
{
    struct v8_function_id id = identify(&functions->heap, function->script->id.thread, shared);
    return id.script.address && find(functions, &id) == function;
}

// Returns the name, to free, or NULL. The twin of copy_scope() in snapshot.c.
static char *read_scope(struct v8_heap *heap, uint64_t scope, int32_t *start)
{
    const struct v8_layout *layout = heap->layout;
    if (v8_type(heap, scope) != layout->is.scope_type)
        return NULL;
    uint64_t count = (uint32_t)v8_smi(heap, scope, V8_SCOPE_VARIABLE_COUNT);
    uint64_t slots = count + (count < V8_SCOPE_MANY_VARIABLES ? count : 1);
    uint64_t at = (1 + layout->is.scope_fixed_slots + slots) * V8_WORD;
    *start = v8_smi(heap, scope, layout->version->scope_start ?: at + V8_NAME_TO_START);
    char *name = v8_text(heap, v8_field(heap, scope, at), V8_MAX_NAME);
    if (*name)
        return name;
    free(name);
    return v8_text(heap, v8_field(heap, scope, at + V8_NAME_TO_INFERRED), V8_MAX_NAME);
}

struct v8_function *v8_function_read(struct v8_functions *functions, uint64_t thread,
                                     uint64_t shared)
{
    struct v8_heap *heap = &functions->heap;
    struct v8_function_id id = identify(heap, thread, shared);
    struct v8_function *function = find(functions, &id);
    if (function || !id.script.address)
        return function;
    struct v8_reading reading = v8_heap_begin(heap);
    int32_t start = 0;
    id = identify(heap, thread, shared);
    AUTO_FREE char *name =
        read_scope(heap, v8_field(heap, shared, heap->layout->is.shared_name), &start);
    if (!v8_heap_end(heap, reading) || !name || !id.script.address)
        return NULL;
    return v8_function_named(functions, &id, name, start);
}

uint64_t v8_bytecode_of(struct v8_heap *heap, uint64_t holder)
{
    const struct v8_layout *layout = heap->layout;
    if (v8_type(heap, holder) == layout->is.shared_type)
        holder = v8_field(heap, holder, V8_SHARED_DATA);
    if (v8_type(heap, holder) == layout->is.code_type)
        holder = v8_field(heap, holder, layout->version->code_data);
    if (v8_type(heap, holder) == layout->is.interpreter_data_type)
        holder = v8_field(heap, holder, INTERPRETER_DATA_BYTECODE);
    return v8_type(heap, holder) == layout->is.bytecode_type ? holder : 0;
}

// Bytecode that is dropped and made again is the same, so this is read once.
const v8_points *v8_function_points(struct v8_functions *functions, struct v8_function *function,
                                    uint64_t shared)
{
    if (function->bytecode_size || functions->time < function->tried_at ||
        v8_functions_are_full(functions))
        return &function->points;
    struct v8_heap *heap = &functions->heap;
    const struct v8_version *version = heap->layout->version;
    struct v8_reading reading = v8_heap_begin(heap);
    uint64_t bytecode =
        v8_function_is_at(functions, function, shared) ? v8_bytecode_of(heap, shared) : 0;
    struct reader table =
        v8_bytes(heap, v8_field(heap, bytecode, version->bytecode_positions), MAX_TABLE);
    uint32_t size = v8_length(heap, bytecode);
    if (v8_heap_end(heap, reading) && table.size && size) {
        function->bytecode_size = size;
        v8_points_decode(&function->points, table, version->has_position_flags);
    }
    function->tried_at = clock_monotonic();
    functions->memory += function->points.count * sizeof(struct v8_point);
    free((void *)table.data);
    return &function->points;
}

struct line_count {
    struct v8_script *script;
    uint32_t done;
    bool is_after_return;
};

static void start_line(struct line_count *count, uint32_t at)
{
    if (count->script->line_starts.count < MAX_LINES)
        vec_push(&count->script->line_starts, at);
}

static void count_lines(void *context, struct reader text, unsigned width)
{
    struct line_count *count = context;
    if (width == 1 && !count->is_after_return && !memchr(text.data, '\r', text.size)) {
        const uint8_t *end = text.data + text.size;
        for (const uint8_t *at = text.data; (at = memchr(at, '\n', end - at));)
            start_line(count, count->done + (++at - text.data));
        count->done += text.size;
        return;
    }
    for (; reader_left(&text); count->done++) {
        uint32_t character = width == 1 ? reader_u8(&text) : reader_u16(&text);
        if (count->is_after_return && character != '\n')
            start_line(count, count->done);
        if (character == '\n' || (character & ~1U) == LINE_SEPARATOR)
            start_line(count, count->done + 1);
        count->is_after_return = character == '\r';
    }
}

// V8 lists a script's lines only when it needs one, so they are counted here.
static void read_script(struct v8_functions *functions, struct v8_script *script)
{
    struct v8_heap *heap = &functions->heap;
    struct v8_reading reading = v8_heap_begin(heap);
    struct v8_script_id id = script->id;
    if (v8_script_is_in_place(heap, script)) {
        struct line_count count = {.script = script};
        start_line(&count, 0);
        uint64_t source = v8_field(heap, id.address, V8_SCRIPT_SOURCE);
        bool is_read = id.length <= MAX_SOURCE &&
                       v8_read_string(heap, source, MAX_SOURCE, count_lines, &count);
        v8_heap_spend(heap, script->line_starts.count * LINE_COST);
        if (!is_read || script->line_starts.count == MAX_LINES)
            script->line_starts.count = 0;
        script->first_line = v8_smi(heap, id.address, V8_SCRIPT_LINE_OFFSET);
        script->name = v8_text(heap, v8_field(heap, id.address, V8_SCRIPT_NAME), MAX_PATH);
    }
    if (v8_heap_end(heap, reading) && script->name) {
        vec_shrink(&script->line_starts);
        functions->memory += strlen(script->name) + script->line_starts.count * sizeof(uint32_t);
        return;
    }
    free(script->name);
    script->name = NULL;
    vec_free(&script->line_starts);
    script->tried_at = clock_monotonic();
}

static uint32_t line_of(const struct v8_script *script, int32_t character)
{
    if (character < 0 || (uint64_t)character > script->id.length || !script->line_starts.count)
        return 0;
    int64_t line = COUNT_LEADING(i, script->line_starts.count,
                                 script->line_starts.items[i] <= (uint32_t)character);
    line += script->first_line;
    return line > 0 && line <= INT32_MAX ? line : 0;
}

struct runtime_frame v8_function_frame(struct v8_functions *functions, struct v8_function *function,
                                       int32_t character)
{
    struct v8_script *script = function->script;
    if (!script->name && functions->time >= script->tried_at && !v8_functions_are_full(functions)) {
        for (size_t i = 0; i < SCRIPT_TRIES && !script->name; i++)
            read_script(functions, script);
    }
    if (function->shown.file != script->name) {
        function->shown = (struct runtime_function){.name = function->shown.name,
                                                    .file = script->name,
                                                    .start_line = line_of(script, function->start)};
    }
    return (struct runtime_frame){&function->shown, line_of(script, character)};
}
