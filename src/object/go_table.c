#include "object/go_table.h"

#include "base/text.h"
#include "object/go_module.h"

#define INLINE_INDEX_TABLE 2 // among a function's value tables
#define INLINE_TREE_DATA 3   // among a function's data
#define NO_DATA UINT32_MAX
// `moduledata.gofunc` is this word in Go 1.18, and later versions have put more before it.
#define FIRST_FUNCTION_DATA_WORD 38
#define MAX_FRAME_SIZE (1 << 30) // the compiler's own limit
#define INLINE_TREES_TO_CHECK 16
// The runtime's functions come early and together, with some of other packages among them.
#define MAX_GAP_IN_RUNTIME 2048
// In .go.buildinfo, from Go 1.18 on, the version follows a header.
#define BUILD_INFO_FLAGS 15
#define BUILD_INFO_HAS_TEXT 2
#define BUILD_INFO_TEXT 32

struct go_table {
    struct go_module module;
    struct reader function_data; // failed if it was not found
};

// The runtime's `_func`.
struct record {
    uint32_t name, frame_sizes, files, lines, first_file, start_line;
    uint32_t inline_indexes, inline_tree;
    uint8_t flags;
};

struct inlined_call {
    uint32_t name;
    uint32_t call_site; // an offset in the function that has the call's file and line
    uint32_t start_line;
};

static struct reader part_at(const struct go_table *table, uint64_t part, uint64_t offset)
{
    return reader_at(&table->module.table, part + offset);
}

static uint32_t u32_at(const struct go_table *table, uint64_t part, uint64_t index)
{
    struct reader reader = part_at(table, part, index * sizeof(uint32_t));
    return reader_u32(&reader);
}

static const char *string_at(const struct go_table *table, uint64_t part, uint32_t offset)
{
    struct reader reader = part_at(table, part, offset);
    return reader_string(&reader);
}

static uint64_t start_of(const struct go_table *table, uint64_t index)
{
    return table->module.text + u32_at(table, table->module.functions, 2 * index);
}

static uint32_t record_of(const struct go_table *table, uint64_t index)
{
    return u32_at(table, table->module.functions, 2 * index + 1);
}

static struct record read_record(const struct go_table *table, uint32_t offset)
{
    struct reader input = part_at(table, table->module.functions, offset);
    struct record record = {.inline_tree = NO_DATA};
    reader_u32(&input); // entry
    record.name = reader_u32(&input);
    reader_u64(&input); // size of arguments, deferreturn
    record.frame_sizes = reader_u32(&input);
    record.files = reader_u32(&input);
    record.lines = reader_u32(&input);
    uint64_t table_count = reader_u32(&input);
    record.first_file = reader_u32(&input);
    record.start_line = table->module.has_start_lines ? reader_u32(&input) : 0;
    reader_u8(&input); // funcID, whose values change between versions
    record.flags = reader_u8(&input);
    reader_u8(&input);
    uint8_t data_count = reader_u8(&input);
    if (table_count > INLINE_INDEX_TABLE && data_count > INLINE_TREE_DATA) {
        record.inline_indexes = u32_at(table, input.position, INLINE_INDEX_TABLE);
        record.inline_tree = u32_at(table, input.position, table_count + INLINE_TREE_DATA);
    }
    return record;
}

// Code that has one value, as offsets in its function.
struct run {
    uint64_t start, end;
    int32_t value;
};

// A value table is pairs of a change in value and the length of code that has the new value. The
// first run follows one that ends at 0 with the value -1.
static bool next_run(const struct go_table *table, struct reader *input, struct run *run)
{
    uint32_t change = reader_uleb(input);
    uint64_t length = (uint32_t)reader_uleb(input) * (uint64_t)table->module.quantum;
    if (input->failed || (!change && (run->end || !length)))
        return false;
    uint32_t value = (uint32_t)run->value + ((change >> 1) ^ -(change & 1));
    *run = (struct run){run->end, run->end + length, (int32_t)value};
    return true;
}

// Past the table's end, the run is an empty one there, with the value -1.
static struct run run_at(const struct go_table *table, uint32_t values, uint64_t offset)
{
    struct reader input = part_at(table, table->module.values, values);
    struct run run = {.value = -1};
    while (values && next_run(table, &input, &run)) {
        if (offset < run.end)
            return run;
    }
    return (struct run){run.end, run.end, -1};
}

static int32_t value_at(const struct go_table *table, uint32_t values, uint64_t offset)
{
    return run_at(table, values, offset).value;
}

static bool read_call(const struct go_table *table, const struct record *record, uint64_t index,
                      struct inlined_call *call)
{
    bool is_new = table->module.has_start_lines;
    struct reader input =
        reader_at(&table->function_data, record->inline_tree + index * (is_new ? 16 : 20));
    reader_bytes(&input, is_new ? 4 : 12);
    call->name = reader_u32(&input);
    call->call_site = reader_u32(&input);
    call->start_line = is_new ? reader_u32(&input) : 0;
    return record->inline_tree != NO_DATA && !input.failed;
}

static bool has_sound_inline_trees(const struct go_table *table)
{
    int checked = 0, of_first_name = 0;
    for (uint64_t i = 0; i < table->module.function_count && checked < INLINE_TREES_TO_CHECK; i++) {
        struct record record = read_record(table, record_of(table, i));
        struct inlined_call call;
        if (record.inline_tree == NO_DATA)
            continue;
        if (!read_call(table, &record, 0, &call) ||
            call.name >= table->module.units - table->module.names ||
            (call.name && *string_at(table, table->module.names, call.name - 1)) ||
            call.call_site >= start_of(table, i + 1) - start_of(table, i))
            return false;
        checked++;
        of_first_name += !call.name;
    }
    // Zeros would pass all the rest, but the first function may well be inlined, as in Go 1.21.
    return of_first_name <= checked / 2;
}

struct go_table *go_table_open(const struct elf_file *file)
{
    struct go_module module;
    if (!go_module_find(file, &module))
        return NULL;
    struct go_table *table = NEW(struct go_table);
    table->module = module;
    for (size_t i = FIRST_FUNCTION_DATA_WORD; i < GO_MODULE_WORDS; i++) {
        table->function_data = elf_file_at_address(file, module.words[i]);
        if (module.words[i] && !table->function_data.failed && has_sound_inline_trees(table))
            return table;
    }
    table->function_data = (struct reader){.failed = true};
    return table;
}

void go_table_free(struct go_table *table)
{
    free(table);
}

bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *function)
{
    // One entry more than there are functions tells where the last one ends.
    uint64_t count = table->module.function_count;
    size_t before = COUNT_LEADING(i, count + 1, start_of(table, i) <= address);
    *function = (struct go_function){.start = before ? start_of(table, before - 1) : 0,
                                     .end = before <= count ? start_of(table, before) : UINT64_MAX};
    if (!before || before > count)
        return false;
    function->record = record_of(table, before - 1);
    struct record record = read_record(table, function->record);
    // Padding or foreign code may lie between one function's end and the next one's start.
    uint64_t size = run_at(table, record.frame_sizes, UINT64_MAX).end;
    if (address - function->start >= size) {
        function->start += size;
        return false;
    }
    function->end = MIN(function->end, function->start + size);
    function->name = string_at(table, table->module.names, record.name);
    function->start_line = record.start_line;
    function->flags = record.flags;
    return *function->name;
}

int32_t go_table_frame_size(const struct go_table *table, const struct go_function *function,
                            uint64_t address, uint64_t *start, uint64_t *end)
{
    struct record record = read_record(table, function->record);
    struct run run = run_at(table, record.frame_sizes, address - function->start);
    *start = function->start + run.start;
    *end = function->start + run.end;
    return run.value < 0 || run.value > MAX_FRAME_SIZE ? -1 : run.value;
}

static struct go_frame source_at(const struct go_table *table, const struct record *record,
                                 uint64_t offset)
{
    int32_t file = value_at(table, record->files, offset);
    int32_t line = value_at(table, record->lines, offset);
    if (file < 0 || line < 0)
        return (struct go_frame){.file = ""};
    uint32_t path = u32_at(table, table->module.units, (uint64_t)record->first_file + file);
    return (struct go_frame){.file = string_at(table, table->module.files, path), .line = line};
}

size_t go_table_frames(const struct go_table *table, const struct go_function *function,
                       uint64_t address, struct go_frame *frames, size_t capacity)
{
    struct record record = read_record(table, function->record);
    uint64_t offset = address - function->start;
    size_t count = 0;
    int32_t index;
    struct inlined_call call;
    while ((index = value_at(table, record.inline_indexes, offset)) >= 0 && count + 1 < capacity &&
           read_call(table, &record, index, &call)) {
        frames[count] = source_at(table, &record, offset);
        frames[count].name = string_at(table, table->module.names, call.name);
        frames[count++].start_line = call.start_line;
        offset = call.call_site;
    }
    // If the chain broke off, the line at hand is not one of this function's.
    frames[count] = index < 0 ? source_at(table, &record, offset) : (struct go_frame){.file = ""};
    frames[count].name = function->name;
    frames[count].start_line = function->start_line;
    return count + 1;
}

bool go_table_has_inlined_calls(const struct go_table *table)
{
    return !table->function_data.failed;
}

bool go_table_find_in_runtime(const struct go_table *table, const char *name,
                              struct go_function *function)
{
    uint64_t end = table->module.function_count;
    for (uint64_t i = 0; i < MIN(end, table->module.function_count); i++) {
        struct record record = read_record(table, record_of(table, i));
        const char *own =
            text_after(string_at(table, table->module.names, record.name), "runtime.");
        if (text_equal(own, name))
            return go_table_find(table, start_of(table, i), function);
        end = own ? i + MAX_GAP_IN_RUNTIME : end;
    }
    return false;
}

void go_table_visit_stretches(const struct go_table *table, const struct go_function *function,
                              go_stretch_visitor *visit, void *context)
{
    struct record record = read_record(table, function->record);
    struct reader input = part_at(table, table->module.values, record.inline_indexes);
    uint64_t size = function->end - function->start;
    for (struct run run = {.value = -1}; run.end < size;) {
        if (!record.inline_indexes || !next_run(table, &input, &run) || run.start == run.end)
            run = (struct run){run.end, size, -1};
        struct go_stretch_of_code stretch = {.start = function->start + run.start,
                                             .end = function->start + MIN(run.end, size),
                                             .name = function->name};
        struct inlined_call call;
        if (run.value >= 0 && read_call(table, &record, run.value, &call)) {
            stretch.name = string_at(table, table->module.names, call.name);
            stretch.call_site = function->start + call.call_site;
        }
        visit(context, &stretch);
    }
}

uint32_t go_version_of(const struct elf_file *file)
{
    GElf_Shdr header;
    if (!elf_file_find_section(file, ".go.buildinfo", &header))
        return 0;
    struct reader info = elf_file_section_bytes(file, &header);
    struct reader flags = reader_at(&info, BUILD_INFO_FLAGS);
    reader_seek(&info, BUILD_INFO_TEXT);
    char text[32] = {0}; // "go1.26.3", or "devel go1.27-" and more
    uint64_t length = reader_uleb(&info);
    reader_copy(&info, text, MIN(length, sizeof(text) - 1));
    const char *number = reader_u8(&flags) & BUILD_INFO_HAS_TEXT ? strstr(text, "go1.") : NULL;
    return number ? MAX(strtoul(number + strlen("go1."), NULL, 10) % 1000, 1) : 1;
}
