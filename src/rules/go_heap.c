#include "rules/go_heap.h"

#include "base/text.h"
#include "code/global_loads.h"
#include "object/lookup.h"

// The runtime's functions that are searched have a few hundred bytes.
#define MAX_SEARCHED_CODE (16 * KIB)
#define MAX_CALLS_AT_A_LOAD 8

// ---- The runtime's variables ----

// A variable is known by being the only one of its size that a function loads.
struct clue {
    const char *function;
    unsigned size;
    const char *within, *outside; // an inlined call; either may be NULL
};

struct search {
    const struct elf_file *file;
    const struct go_table *table;
};

static bool is_writable(const struct elf_file *file, uint64_t address)
{
    VEC_FOREACH (segment, &file->segments) {
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_memsz)
            return segment->p_flags & PF_W;
    }
    return false;
}

static bool is_within(const struct search *search, const struct go_function *function,
                      uint64_t address, const char *call)
{
    struct go_frame frames[MAX_CALLS_AT_A_LOAD];
    size_t count = go_table_frames(search->table, function, address, frames, ARRAY_SIZE(frames));
    while (count && !text_equal(frames[count - 1].name, call))
        count--;
    return count;
}

static void list_loads(const struct search *search, struct clue clue, global_load_list *fitting)
{
    struct go_function function;
    if (!go_table_find_in_runtime(search->table, clue.function, &function))
        return;
    struct reader code = elf_file_at_address(search->file, function.start);
    code = reader_slice(&code, MIN(function.end - function.start, MAX_SEARCHED_CODE));
    AUTO_FREE global_load_list loads = {0};
    global_loads_find(search->file->header.e_machine, code, function.start, &loads);
    VEC_FOREACH (load, &loads) {
        if (load->size != clue.size || !is_writable(search->file, load->variable) ||
            (clue.within && !is_within(search, &function, load->instruction, clue.within)) ||
            (clue.outside && is_within(search, &function, load->instruction, clue.outside)))
            continue;
        vec_push(fitting, *load);
    }
}

static uint64_t follow(const struct search *search, struct clue clue)
{
    AUTO_FREE global_load_list loads = {0};
    list_loads(search, clue, &loads);
    uint64_t found = 0;
    VEC_FOREACH (load, &loads) {
        if (found && found != load->variable)
            return 0;
        found = load->variable;
    }
    return found;
}

// For a program that was built without inlining, whose code loads through calls.
static uint64_t look_up(const struct search *search, const char *name)
{
    GElf_Sym symbol;
    return symbol_find(search->file, name, &symbol) ? symbol.st_value : 0;
}

static uint64_t find_buckets(const struct search *search)
{
    return follow(search, (struct clue){.function = "mProf_FlushLocked", .size = 8})
               ?: follow(search, (struct clue){.function = "mProf_PublishLocked", .size = 8})
               ?: look_up(search, "runtime.mbuckets");
}

static uint64_t find_rate(const struct search *search)
{
    struct clue in_caller = {.function = "profilealloc", .size = 8, .outside = "runtime.getMCache"};
    return follow(search, (struct clue){.function = "nextSample", .size = 8})
               ?: follow(search, in_caller) ?: look_up(search, "runtime.MemProfileRate");
}

// atomicAllG() has to load the count first, and then the list.
static void find_goroutines(const struct search *search, struct go_heap_layout *layout)
{
    static const struct clue clues[] = {
        {.function = "forEachGRace", .size = 8},
        {.function = "tracebackothers", .size = 8, .within = "runtime.atomicAllG"},
        {.function = "tracebacksomeothers", .size = 8, .within = "runtime.atomicAllG"},
        {.function = "atomicAllG", .size = 8},
    };
    for (size_t i = 0; i < ARRAY_SIZE(clues); i++) {
        AUTO_FREE global_load_list loads = {0};
        list_loads(search, clues[i], &loads);
        if (loads.count == 2) {
            layout->goroutine_count = loads.items[0].variable;
            layout->goroutines = loads.items[1].variable;
            return;
        }
    }
    layout->goroutine_count = look_up(search, "runtime.allglen");
    layout->goroutines = look_up(search, "runtime.allgptr");
}

struct go_heap_layout go_heap_find_layout(const struct elf_file *file, const struct go_table *table)
{
    struct go_heap_layout layout = {.version = go_version_of(file), .was_sought = true};
    struct go_function any;
    uint64_t offset;
    if (!table || layout.version < FIRST_READABLE_GO || layout.version > LAST_READABLE_GO ||
        !go_table_has_inlined_calls(table) || !go_table_find_in_runtime(table, "mallocgc", &any) ||
        !elf_file_offset_of(file, any.start, &offset))
        return layout;
    struct search search = {.file = file, .table = table};
    layout.buckets = find_buckets(&search);
    layout.rate = find_rate(&search);
    layout.cycle = follow(&search, (struct clue){.function = "mProf_Free", .size = 4});
    layout.sweep = follow(
        &search, (struct clue){.function = "bgsweep", .size = 4, .within = "runtime.isSweepDone"});
    find_goroutines(&search, &layout);
    uint64_t *places[] = {&layout.buckets, &layout.rate,       &layout.cycle,
                          &layout.sweep,   &layout.goroutines, &layout.goroutine_count};
    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        *places[i] -= *places[i] ? any.start - offset : 0;
    return layout;
}

// ---- Frames ----

struct region {
    uint64_t address;
    uint8_t flags[RULE_REGION_SIZE];
};

static void mark(struct region *region, uint64_t start, uint64_t end, uint8_t flags)
{
    end = MIN(end, region->address + RULE_REGION_SIZE);
    for (uint64_t address = MAX(start, region->address); address < end; address++)
        region->flags[address - region->address] |= flags;
}

static bool is_of_runtime(const char *name)
{
    return text_after(name, "runtime.") || text_after(name, "internal/runtime/");
}

static void mark_stretch(void *region, const struct go_stretch_of_code *stretch)
{
    bool is_runtime = is_of_runtime(stretch->name);
    mark(region, stretch->start, stretch->end,
         (is_runtime ? GO_CODE_OF_RUNTIME : 0) | (stretch->call_site ? GO_CODE_INLINED : 0));
    if (stretch->call_site)
        mark(region, stretch->call_site, stretch->call_site + 1, GO_CODE_CALL_SITE);
}

static void mark_functions(struct region *region, const struct go_table *table, uint64_t address)
{
    struct go_function function;
    for (; address < region->address + RULE_REGION_SIZE; address = MAX(function.end, address + 1)) {
        if (!go_table_find(table, address, &function))
            continue;
        go_table_visit_stretches(table, &function, mark_stretch, region);
        if (function.flags & GO_TOP_FRAME)
            mark(region, function.start, function.end, GO_CODE_ROOT);
        // In Go 1.23 and 1.24, the runtime defines one of its goroutines for another package.
        if (is_of_runtime(function.name) || text_after(function.name, "unique.runtime_"))
            mark(region, function.start, function.end, GO_CODE_IN_RUNTIME);
    }
}

void go_heap_add_table(const struct elf_file *file, const struct go_table *table, uint64_t offset,
                       struct rule_tables *tables)
{
    uint64_t start = offset - offset % RULE_REGION_SIZE;
    AUTO_FREE struct region *region = NEW(struct region);
    VEC_FOREACH (segment, &file->segments) {
        uint64_t first = MAX(segment->p_offset, start);
        if (!table || segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) ||
            first - segment->p_offset >= segment->p_filesz || first >= start + RULE_REGION_SIZE)
            continue;
        region->address = segment->p_vaddr - segment->p_offset + start;
        mark_functions(region, table, region->address + first - start);
        break;
    }
    rule_tables_begin(tables, start | RULE_VIEW_GO_FRAMES);
    for (size_t end = 1; end <= RULE_REGION_SIZE; end++) {
        if (end == RULE_REGION_SIZE || region->flags[end] != region->flags[end - 1])
            rule_tables_add_call(tables, end, region->flags[end - 1] | GO_CODE_KNOWN);
    }
}
