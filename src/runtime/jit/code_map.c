#include "runtime/jit/code_map.h"

#include <search.h>

#include "base/text.h"
#include "base/units.h"

// What the tree and malloc add to an entry.
#define OVERHEAD 48

struct code {
    uint64_t start, end;
    uint64_t eh_frame_offset;
    uint32_t eh_frame_size, memory;
    struct runtime_function function;
    char text[];
};

// Ranges that overlap are equal.
static int compare(const void *left, const void *right)
{
    const struct code *a = left, *b = right;
    return a->end <= b->start ? -1 : b->end <= a->start;
}

static struct code *find(const struct code_map *map, uint64_t start, uint64_t end)
{
    struct code **found = tfind(&(struct code){.start = start, .end = end}, &map->tree, compare);
    return found ? *found : NULL;
}

static void take_out(struct code_map *map, struct code *code)
{
    tdelete(code, &map->tree, compare);
    map->memory -= code->memory;
    *map->shared_memory -= code->memory;
}

void code_map_clear(struct code_map *map)
{
    tdestroy(TAKE_PTR(map->tree), free);
    *map->shared_memory -= map->memory;
    map->memory = 0;
}

static bool cut_number(char *text, uint64_t *number)
{
    char *colon = strrchr(text, ':');
    if (!colon || parse_number(colon + 1, 0, INT32_MAX, number, NULL) < 0)
        return false;
    *colon = '\0';
    return true;
}

// V8 writes "JS:*name /the/file.js:12:3". The sign is the tier, and all tiers are one function.
static struct runtime_function split_v8_name(char *text)
{
    static const char *const kinds[] = {"JS:", "LazyCompile:", "Function:", "Script:", "Eval:"};
    static const char *const file_starts[] = {" file:", " node:", " /", " "};
    char *name = NULL, *file = NULL;
    for (size_t i = 0; !name && i < ARRAY_SIZE(kinds); i++)
        name = (char *)text_after(text, kinds[i]);
    for (size_t i = 0; name && !file && i < ARRAY_SIZE(file_starts); i++)
        file = strstr(name, file_starts[i]);
    uint64_t line;
    if (!file || !cut_number(file, &line))
        return (struct runtime_function){.name = text};
    cut_number(file, &line); // that was the column
    *file++ = '\0';
    // The tier, and since Node.js 24 whether the code is specialized to its context.
    if (*name && strchr("~^+*", *name))
        name += 1 + (name[1] == '\'');
    return (struct runtime_function){.name = name, .file = file, .start_line = line};
}

static struct code *code_new(const struct jit_entry *entry)
{
    AUTO_FREE char *text = xstrndup(entry->name, entry->name_size);
    struct runtime_function function = split_v8_name(text);
    const char *file = function.file ? function.file : "";
    AUTO_FREE char *name =
        *function.name ? xstrdup(function.name)
                       : xasprintf("(anonymous %s:%u)", text_basename(file), function.start_line);
    size_t size = sizeof(struct code) + strlen(name) + strlen(file) + 2;
    struct code *code = xcalloc(1, size);
    code->memory = size + OVERHEAD;
    code->eh_frame_offset = entry->eh_frame.offset;
    code->eh_frame_size = entry->eh_frame.size;
    char *file_copy = stpcpy(code->text, name) + 1;
    stpcpy(file_copy, file);
    code->function = (struct runtime_function){
        .name = code->text, .file = file_copy, .start_line = function.start_line};
    return code;
}

static bool is_same_function(const struct runtime_function *a, const struct runtime_function *b)
{
    return text_equal(a->name, b->name) && text_equal(a->file, b->file) &&
           a->start_line == b->start_line;
}

bool code_map_add(struct code_map *map, const struct jit_entry *entry, range_set *ended)
{
    uint64_t end = entry->start + entry->size;
    if (end <= entry->start)
        return true;
    AUTO_FREE struct code *code = NULL;
    if (entry->moved_from && (code = find(map, entry->moved_from, entry->moved_from + 1))) {
        take_out(map, code);
        if (ended)
            range_set_add(ended, code->start, code->end);
    } else if (entry->name_size) {
        code = code_new(entry);
    }
    for (struct code *old; (old = find(map, entry->start, end)); free(old)) {
        take_out(map, old);
        bool is_listed_again = code && old->start >= entry->start && old->end <= end &&
                               is_same_function(&old->function, &code->function);
        if (ended && !is_listed_again)
            range_set_add(ended, old->start, old->end);
    }
    if (!code)
        return true;
    code->start = entry->start;
    code->end = end;
    if (map->memory + code->memory > MAX_CODE_MAP_MEMORY ||
        *map->shared_memory + code->memory > MAX_ALL_CODE_MAPS_MEMORY ||
        !tsearch(code, &map->tree, compare))
        return false;
    map->memory += code->memory;
    *map->shared_memory += TAKE_PTR(code)->memory;
    return true;
}

struct runtime_function *code_map_find(const struct code_map *map, uint64_t address)
{
    struct code *code = find(map, address, address + 1);
    return code ? &code->function : NULL;
}

bool code_map_find_unwind_data(const struct code_map *map, uint64_t address,
                               struct unwind_data *data)
{
    const struct code *code = find(map, address, address + 1);
    if (!code || !code->eh_frame_size)
        return false;
    *data = (struct unwind_data){.start = code->start,
                                 .end = code->end,
                                 .key = code->eh_frame_offset ^ code->start << 16,
                                 .position = code->eh_frame_offset,
                                 .address = code->start + roundup(code->end - code->start, 8),
                                 .size = code->eh_frame_size};
    return true;
}
