#include "runtime/v8/wasm.h"

#include "base/clock.h"

// The way from a script to its NativeModule, which is a C++ object.
#define SCRIPT_MANAGED 80
#define MANAGED_DESTRUCTOR 8
#define DESTRUCTOR_POINTER 24
// Where its members lie depends on the C library, so they are known by their contents.
#define MODULE_SIZE (96 * V8_WORD)
#define CODE_MODULE 0
#define CODE_START 8

// A std::map of libstdc++, whose head is a node too, with a count in place of a key. In the module,
// a vector of the code that is not yet in the map follows.
#define NODE_PARENT 8
#define NODE_LEFT 16
#define NODE_RIGHT 24
#define NODE_KEY 32
#define NODE_VALUE 40
#define MAP_SIZE 40
#define MAX_TREE_DEPTH 48
// V8 moves these to the map whenever it looks for an address itself.
#define MAX_NEW_CODES (64 * 1024)

#define WASM_MAGIC 0x16d736100
#define MAX_SECTIONS 64
#define SECTION_HEAD 32
#define FUNCTION_NAMES 1
// Those of some 40,000 functions. The rest have numbers.
#define MAX_NAMES (2 * MIB)

struct wasm_range {
    uint64_t start, end;
    struct v8_function *function; // NULL for a stub
};

struct v8_module {
    uint64_t tried_at, tried_address;
    bool has_names;
    struct reader names;
    VEC(struct wasm_range) ranges; // by address
};

void v8_wasm_free_all(struct v8_functions *functions)
{
    U64MAP_FOREACH (slot, &functions->scripts) {
        struct v8_module *module = ((struct v8_script *)slot->value)->module;
        if (module) {
            free((void *)module->names.data);
            vec_free(&module->ranges);
            free(module);
        }
    }
}

// For what may be no pointer, or may change without harm.
static uint64_t peek(struct v8_heap *heap, uint64_t address)
{
    uint64_t word = 0;
    size_t failures = heap->failures;
    if (address % sizeof(uint32_t) == 0)
        v8_heap_copy(heap, address, &word, sizeof(word));
    heap->failures = failures;
    return word;
}

static bool has_address(struct v8_heap *heap, uint64_t native, uint64_t code, uint64_t address)
{
    return peek(heap, code + CODE_MODULE) == native &&
           address - peek(heap, code + CODE_START) <
               (uint32_t)peek(heap, code + heap->layout->version->wasm_code_size);
}

static uint64_t search_map(struct v8_heap *heap, uint64_t node, uint64_t address)
{
    uint64_t code = 0;
    for (size_t depth = 0; node && depth < MAX_TREE_DEPTH; depth++) {
        bool is_before = peek(heap, node + NODE_KEY) <= address;
        code = is_before ? peek(heap, node + NODE_VALUE) : code;
        node = peek(heap, node + (is_before ? NODE_RIGHT : NODE_LEFT));
    }
    return code;
}

static uint64_t find_code(struct v8_heap *heap, uint64_t native, uint64_t address)
{
    for (uint64_t map = native; map < native + MODULE_SIZE; map += V8_WORD) {
        uint64_t root = peek(heap, map + NODE_PARENT), count = peek(heap, map + NODE_KEY);
        uint64_t first = peek(heap, map + MAP_SIZE), end = peek(heap, map + MAP_SIZE + V8_WORD);
        if (count > UINT32_MAX || end < first || !root != !count ||
            peek(heap, root ? root + NODE_PARENT : map + NODE_LEFT) != map)
            continue;
        uint64_t code = search_map(heap, root, address);
        if (has_address(heap, native, code, address))
            return code;
        for (size_t i = 0; i < MIN((end - first) / V8_WORD, MAX_NEW_CODES); i++) {
            code = peek(heap, end - (i + 1) * V8_WORD);
            if (has_address(heap, native, code, address))
                return code;
            if (peek(heap, code + CODE_MODULE) != native)
                break;
        }
    }
    return 0;
}

// Goes through the module's file to the names of its functions, which are a part of a section.
static struct reader read_names(struct v8_heap *heap, uint64_t file, uint64_t size)
{
    static const char title[] = "\4name";
    uint64_t at = V8_WORD, end = size;
    bool is_inside = false;
    for (size_t i = 0; i < MAX_SECTIONS && at < end; i++) {
        uint8_t bytes[SECTION_HEAD];
        struct reader head = reader_of(bytes, MIN(sizeof(bytes), end - at));
        v8_heap_copy(heap, file + at, bytes, head.size);
        uint8_t kind = reader_u8(&head);
        uint64_t length = (uint32_t)reader_uleb(&head);
        at += head.position;
        if (head.failed || length > end - at)
            break;
        if (is_inside && kind == FUNCTION_NAMES) {
            void *names = xreallocarray(NULL, 1, MIN(length, MAX_NAMES) + 1);
            v8_heap_copy(heap, file + at, names, MIN(length, MAX_NAMES));
            return reader_of(names, MIN(length, MAX_NAMES));
        }
        const void *name = reader_bytes(&head, strlen(title));
        if (!is_inside && !kind && name && !memcmp(name, title, strlen(title))) {
            is_inside = true;
            end = at + length;
            length = strlen(title);
        }
        at += length;
    }
    return (struct reader){0};
}

static struct reader find_names(struct v8_heap *heap, uint64_t native)
{
    for (uint64_t member = native; member < native + MODULE_SIZE; member += V8_WORD) {
        uint64_t vector = peek(heap, member), file = peek(heap, vector);
        if (peek(heap, file) == WASM_MAGIC)
            return read_names(heap, file, peek(heap, vector + V8_WORD));
    }
    return (struct reader){0};
}

// To free.
static char *name_of(struct reader names, uint32_t index)
{
    for (reader_uleb(&names); reader_left(&names);) {
        uint64_t named = reader_uleb(&names);
        struct reader name = reader_slice(&names, reader_uleb(&names));
        if (named == index && reader_left(&name))
            return xasprintf("%.*s", (int)MIN(name.size, V8_MAX_NAME), (const char *)name.data);
    }
    return xasprintf("wasm-function[%u]", index);
}

static bool read_range(struct v8_functions *functions, struct v8_script *script, uint64_t address,
                       struct wasm_range *range)
{
    struct v8_heap *heap = &functions->heap;
    const struct v8_version *version = heap->layout->version;
    struct v8_module *module = script->module;
    struct v8_reading reading = v8_heap_begin(heap);
    uint64_t native = 0;
    if (v8_script_is_in_place(heap, script)) {
        uint64_t managed = v8_field(heap, script->id.address, SCRIPT_MANAGED);
        uint64_t destructor = v8_field(heap, managed, MANAGED_DESTRUCTOR);
        native = v8_heap_word(heap, v8_heap_word(heap, destructor + DESTRUCTOR_POINTER));
    }
    uint64_t code = native ? find_code(heap, native, address) : 0;
    range->start = v8_heap_word(heap, code + CODE_START);
    range->end = range->start + (uint32_t)v8_heap_word(heap, code + version->wasm_code_size);
    int32_t index = (int32_t)v8_heap_word(heap, code + version->wasm_code_index);
    struct reader names =
        code && !module->has_names ? find_names(heap, native) : (struct reader){0};
    if (!v8_heap_end(heap, reading) || !code || address < range->start || address >= range->end) {
        free((void *)names.data);
        return false;
    }
    if (!module->has_names) {
        module->has_names = true;
        module->names = names;
        functions->memory += names.size;
    }
    AUTO_FREE char *name = name_of(module->names, index);
    struct v8_function_id id = {script->id, index};
    range->function = index < 0 ? NULL : v8_function_named(functions, &id, name, V8_NO_CHARACTER);
    return true;
}

struct v8_function *v8_wasm_find(struct v8_functions *functions, const struct v8_script_id *id,
                                 uint64_t address)
{
    struct v8_script *script = v8_script_of(functions, id);
    if (!script->module) {
        script->module = NEW(struct v8_module);
        functions->memory += sizeof(struct v8_module);
    }
    struct v8_module *module = script->module;
    size_t before =
        COUNT_LEADING(i, module->ranges.count, module->ranges.items[i].start <= address);
    if (before && address < module->ranges.items[before - 1].end)
        return module->ranges.items[before - 1].function;
    if ((functions->time < module->tried_at && address == module->tried_address) ||
        v8_functions_are_full(functions))
        return NULL;
    struct wasm_range range;
    if (!read_range(functions, script, address, &range)) {
        module->tried_at = clock_monotonic();
        module->tried_address = address;
        return NULL;
    }
    vec_splice(&module->ranges, before, 0, &range, 1);
    functions->memory += sizeof(range);
    return range.function;
}
