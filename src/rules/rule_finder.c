#include "rules/rule_finder.h"

#include "code/calls.h"
#include "object/debug_sections.h"
#include "rules/call_table.h"
#include "rules/cfi.h"
#include "rules/derived_choice.h"
#include "rules/go_heap.h"
#include "rules/go_rules.h"
#include "rules/lazy_binder.h"
#include "rules/roots.h"

struct rule_finder {
    struct elf_file *file;
    const struct arch *arch;
    struct roots roots;
    struct cfi *eh_frame;
    // These are read when .eh_frame first fails.
    bool has_tried_go, has_tried_debug_frame;
    struct go_table *go;
    struct go_heap_layout go_heap;
    struct debug_source source;
    struct elf_file *separate;
    struct debug_sections sections;
    struct cfi *debug_frame;
    struct file_program code;
};

struct rule_finder *rule_finder_new(struct elf_file *file)
{
    struct rule_finder *finder = NEW(struct rule_finder);
    finder->file = file;
    finder->arch = arch_of_machine(file->header.e_machine);
    finder->roots = roots_of(file);
    finder->eh_frame = finder->arch ? cfi_open_eh_frame(file, finder->arch) : NULL;
    return finder;
}

void rule_finder_set_debug_source(struct rule_finder *finder, struct debug_source source)
{
    finder->source = source;
}

void rule_finder_free(struct rule_finder *finder)
{
    if (!finder)
        return;
    file_program_free(&finder->code);
    cfi_free(finder->eh_frame);
    cfi_free(finder->debug_frame);
    debug_sections_free(&finder->sections);
    elf_file_freep(&finder->separate);
    go_table_freep(&finder->go);
    elf_file_free(finder->file);
    free(finder);
}

const struct elf_file *rule_finder_file(const struct rule_finder *finder)
{
    return finder->file;
}

struct object_facts rule_finder_facts(const struct rule_finder *finder)
{
    struct object_facts facts = {
        .machine = finder->file->header.e_machine,
        .build_id = finder->file->build_id,
        .go_heap = finder->go_heap,
    };
    if (!finder->file->header.e_entry ||
        !elf_file_offset_of(finder->file, finder->file->header.e_entry, &facts.entry_offset))
        facts.entry_offset = 0;
    return facts;
}

static struct cfi *open_debug_frame(struct rule_finder *finder)
{
    GElf_Shdr header;
    struct elf_file *file = finder->file;
    if (!elf_file_find_section(file, ".debug_frame", &header))
        file = finder->separate = debug_file_open(file, &finder->source);
    enum debug_notice problem;
    if (!file || !elf_file_find_section(file, ".debug_frame", &header) ||
        !debug_sections_prepare(&finder->sections, file, (const char *[]){"frame", NULL}, &problem))
        return NULL;
    return cfi_open_debug_frame(debug_section_bytes(file, "frame"), finder->arch);
}

// Goes through what the tables that have been read so far say of rising addresses.
struct cursor {
    struct rule_finder *finder;
    uint64_t rows_end; // `rows` are for the addresses below this
    bool is_in_binder;
    struct cfi_rows rows;
};

static void cursor_start(struct cursor *cursor, struct rule_finder *finder)
{
    cursor->finder = finder;
    cursor->rows_end = 0;
}

// If the CFI lacks the address, `*limit` is lowered to the next one that it has.
static bool enter_function(struct cursor *cursor, struct cfi *cfi, uint64_t address,
                           uint64_t *limit)
{
    struct cfi_function function = {.end = UINT64_MAX};
    bool is_found = cfi && cfi_find_function(cfi, address, &function);
    *limit = function.end = MIN(function.end, *limit);
    if (!is_found || address >= function.end)
        return false;
    cfi_rows_begin(&cursor->rows, &function);
    cursor->rows_end = function.end;
    cursor->is_in_binder = lazy_binder_is_misdescribed(cursor->finder->file, &function);
    return true;
}

// Each table counts only where those before it say nothing. False if none has the address; then
// none has any up to the draft's end.
static bool cursor_find(struct cursor *cursor, uint64_t address, struct rule_draft *draft)
{
    const struct rule_finder *finder = cursor->finder;
    uint64_t limit = UINT64_MAX;
    if (address >= cursor->rows_end && !enter_function(cursor, finder->eh_frame, address, &limit)) {
        draft->end = limit;
        bool is_go =
            finder->go && go_find_rule(finder->go, finder->file, finder->arch, address, draft);
        limit = draft->end = MAX(MIN(draft->end, limit), address + 1);
        if (is_go) {
            draft->rule.source = RULE_FROM_GO;
            return true;
        }
        if (!enter_function(cursor, finder->debug_frame, address, &limit)) {
            draft->end = limit;
            return false;
        }
    }
    cfi_rows_find(&cursor->rows, address, draft);
    if (cursor->is_in_binder)
        lazy_binder_mend(draft);
    return true;
}

// Reads further tables as they are needed.
static bool find_in_tables(struct rule_finder *finder, uint64_t address, struct rule_draft *draft)
{
    struct cursor cursor;
    cursor_start(&cursor, finder);
    while (!cursor_find(&cursor, address, draft)) {
        if (finder->has_tried_debug_frame)
            return false;
        if (finder->has_tried_go)
            finder->debug_frame = open_debug_frame(finder);
        else
            finder->go = go_table_open(finder->file);
        finder->has_tried_debug_frame = finder->has_tried_go;
        finder->has_tried_go = true;
    }
    return true;
}

bool rule_finder_is_call_end(const struct rule_finder *finder, uint64_t offset)
{
    struct reader code = finder->file->image;
    code.position = offset + 1;
    return finder->arch && offset < code.size && call_ends_here(finder->arch, &code);
}

// The row runs on for `size` bytes from a position in the table that starts at `start`. Returns the
// position after it.
static inline size_t add_row(const struct rule_finder *finder, struct rule_tables *tables,
                             size_t position, uint64_t size, size_t limit,
                             const struct rule_draft *draft)
{
    uint64_t start = tables->heads.items[tables->heads.count - 1].start;
    size = MAX(size, 1);
    size_t end = position + MIN(size, limit - position);
    bool lacks_call = draft && end - position == size && start + end <= finder->file->image.size &&
                      finder->arch && !rule_finder_is_call_end(finder, start + end - 1);
    rule_tables_add_row(tables, end, draft, lacks_call);
    return end;
}

// Fills a region from `position` up to `limit`. Its start would lie at the address `base`.
static void add_rows(struct rule_finder *finder, uint64_t base, size_t position, size_t limit,
                     struct rule_tables *tables)
{
    struct cursor cursor;
    struct rule_draft draft;
    cursor_start(&cursor, finder);
    while (position < limit) {
        uint64_t address = base + position;
        bool is_found = cursor_find(&cursor, address, &draft);
        // Until all tables have been read, what is missing is a hole.
        if (!is_found)
            rule_draft_only(&draft, RULE_NONE);
        position = add_row(finder, tables, position, draft.end - address, limit,
                           is_found || finder->has_tried_debug_frame ? &draft : NULL);
    }
}

static void add_region(struct rule_finder *finder, uint64_t start, struct rule_tables *tables)
{
    static const struct rule_draft none = {.rule.kind = RULE_NONE}, root = {.rule.kind = RULE_ROOT};
    rule_tables_begin(tables, start);
    uint64_t file_size = finder->file->image.size, done = start;
    uint64_t end = finder->arch ? MIN(start + RULE_REGION_SIZE, file_size) : 0;
    VEC_FOREACH (segment, &finder->file->segments) {
        uint64_t from = MAX(segment->p_offset, done);
        uint64_t to = MIN(segment->p_offset + MIN(segment->p_filesz, file_size), end);
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) ||
            segment->p_vaddr > UINT64_MAX - file_size)
            continue;
        for (; from < to; from = done) {
            struct root found = roots_find(&finder->roots, from, to);
            if (from > done)
                rule_tables_add_row(tables, from - start, &none, false);
            add_rows(finder, segment->p_vaddr - segment->p_offset + start, from - start,
                     found.start - start, tables);
            if (found.start < found.end)
                add_row(finder, tables, found.start - start, found.end - found.start,
                        RULE_REGION_SIZE, &root);
            done = found.end;
        }
    }
    if (done - start < RULE_REGION_SIZE)
        rule_tables_add_row(tables, RULE_REGION_SIZE, &none, false);
}

static bool is_described(void *finder, uint64_t address, uint64_t *start, uint64_t *end)
{
    struct cursor cursor;
    struct rule_draft draft;
    cursor_start(&cursor, finder);
    if (!cursor_find(&cursor, address, &draft))
        return false;
    *start = cursor.rows_end ? cursor.rows.function.start : draft.start;
    *end = cursor.rows_end ?: draft.end;
    return true;
}

static void add_derived(struct rule_finder *finder, uint64_t offset, struct rule_tables *tables)
{
    const struct described_file file = {finder->file, finder->arch, is_described, finder};
    struct derived_range range = derived_choose(&file, &finder->code, offset);
    derived_add_tables(&finder->code.program, &range, tables);
}

static void add_go_frames(struct rule_finder *finder, uint64_t offset, struct rule_tables *tables)
{
    if (!finder->has_tried_go)
        finder->go = go_table_open(finder->file);
    finder->has_tried_go = true;
    if (!finder->go_heap.was_sought)
        finder->go_heap = go_heap_find_layout(finder->file, finder->go);
    go_heap_add_table(finder->file, finder->go, offset, tables);
}

void rule_finder_add_table(struct rule_finder *finder, uint64_t offset, struct rule_tables *tables)
{
    uint64_t view = offset & RULE_VIEW_MASK, address;
    if (rule_tables_have_rule(tables, offset))
        return;
    offset -= view;
    struct rule_draft draft;
    if (view_has_rules(view) && finder->arch && elf_file_address_of(finder->file, offset, &address))
        find_in_tables(finder, address, &draft);
    if (view == RULE_VIEW_CALLS)
        call_table_add(&finder->code, finder->file, finder->arch, offset, tables);
    else if (view == RULE_VIEW_DERIVED)
        add_derived(finder, offset, tables);
    else if (view == RULE_VIEW_GO_FRAMES)
        add_go_frames(finder, offset, tables);
    else
        add_region(finder, offset - offset % RULE_REGION_SIZE, tables);
}
