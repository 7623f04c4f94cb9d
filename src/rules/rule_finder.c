#include "rules/rule_finder.h"

#include "object/debug_sections.h"
#include "rules/cfi.h"
#include "rules/go_rules.h"
#include "rules/roots.h"

static const char *const stub_sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};

struct rule_finder {
    struct elf_file *file;
    const struct arch *arch;
    struct roots roots;
    struct cfi *eh_frame;
    // These are read when .eh_frame first fails.
    bool has_tried_go, has_tried_debug_frame, has_read_stubs;
    struct go_table *go;
    struct debug_source source;
    struct elf_file *separate;
    struct debug_sections sections;
    struct cfi *debug_frame;
    struct function_starts functions;
    GElf_Shdr stubs[ARRAY_SIZE(stub_sections)];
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
    function_starts_free(&finder->functions);
    cfi_free(finder->eh_frame);
    cfi_free(finder->debug_frame);
    debug_sections_free(&finder->sections);
    elf_file_freep(&finder->separate);
    go_table_freep(&finder->go);
    elf_file_free(finder->file);
    free(finder);
}

struct rule_notes rule_finder_take_notes(struct rule_finder *finder)
{
    struct rule_notes notes = {
        .functions = finder->functions,
        .has_only_eh_frame = finder->has_tried_debug_frame && !finder->go && !finder->debug_frame,
    };
    finder->functions = (struct function_starts){0};
    return notes;
}

void rule_finder_use_notes(struct rule_finder *finder, struct rule_notes notes)
{
    function_starts_free(&finder->functions);
    finder->functions = notes.functions;
    if (notes.has_only_eh_frame)
        finder->has_tried_go = finder->has_tried_debug_frame = true;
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
        if (is_go)
            return true;
        if (!enter_function(cursor, finder->debug_frame, address, &limit)) {
            draft->end = limit;
            return false;
        }
    }
    cfi_rows_find(&cursor->rows, address, draft);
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

static void find_in_code(struct rule_finder *finder, uint64_t address, uint64_t offset,
                         struct rule_draft *draft)
{
    for (size_t i = 0; !finder->has_read_stubs && i < ARRAY_SIZE(stub_sections); i++) {
        if (!elf_file_find_section(finder->file, stub_sections[i], &finder->stubs[i]))
            finder->stubs[i].sh_size = 0;
    }
    finder->has_read_stubs = true;
    struct bare_code code = {.bytes = reader_at(&finder->file->image, offset),
                             .function_start = SIZE_MAX,
                             .stubs_start = SIZE_MAX};
    for (size_t i = ARRAY_SIZE(stub_sections); i-- > 0;) {
        if (offset - finder->stubs[i].sh_offset < finder->stubs[i].sh_size)
            code.stubs_start = finder->stubs[i].sh_offset;
    }
    uint64_t start;
    if (code.stubs_start == SIZE_MAX &&
        function_starts_find(&finder->functions, finder->file, address, &start) &&
        address - start <= offset)
        code.function_start = offset - (address - start);
    finder->arch->rule_from_code(&code, draft);
}

bool rule_finder_is_call_end(const struct rule_finder *finder, uint64_t offset)
{
    struct reader code = finder->file->image;
    code.position = offset + 1;
    return finder->arch && offset < code.size && finder->arch->follows_call(&code);
}

// Sets `end` to the offset up to which the rule holds.
static void find_rule(struct rule_finder *finder, uint64_t offset, struct rule_draft *draft)
{
    uint64_t address, size = 1;
    rule_draft_only(draft, RULE_NONE);
    if (finder->arch && elf_file_address_of(finder->file, offset, &address)) {
        struct root root = roots_find(&finder->roots, offset, offset + RULE_PATCH_SIZE);
        // Where instructions are aligned, all of one's bytes have the same rule.
        size_t into = offset % finder->arch->instruction_alignment;
        if (root.start == offset) {
            rule_draft_only(draft, RULE_ROOT);
            size = root.end - offset;
        } else if (find_in_tables(finder, address, draft)) {
            size = MIN(draft->end - address, root.start - offset);
        } else {
            find_in_code(finder, address - into, offset - into, draft);
            size = MIN(finder->arch->instruction_alignment - into, root.start - offset);
        }
    }
    draft->end = offset + MAX(size, 1);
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

static void add_patch(struct rule_finder *finder, uint64_t start, struct rule_tables *tables)
{
    rule_tables_begin(tables, start, RULE_PATCH_SIZE);
    struct rule_draft draft;
    for (size_t position = 0; position < RULE_PATCH_SIZE;) {
        uint64_t offset = start + position;
        find_rule(finder, offset, &draft);
        position = add_row(finder, tables, position, draft.end - offset, RULE_PATCH_SIZE, &draft);
    }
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
        position =
            add_row(finder, tables, position, draft.end - address, limit, is_found ? &draft : NULL);
    }
}

static void add_region(struct rule_finder *finder, uint64_t start, struct rule_tables *tables)
{
    rule_tables_begin(tables, start, RULE_REGION_SIZE);
    uint64_t file_size = finder->file->image.size, done = start;
    uint64_t end = MIN(start + RULE_REGION_SIZE, file_size);
    VEC_FOREACH (segment, &finder->file->segments) {
        uint64_t from = MAX(segment->p_offset, done);
        uint64_t to = MIN(segment->p_offset + MIN(segment->p_filesz, file_size), end);
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) ||
            segment->p_vaddr > UINT64_MAX - file_size)
            continue;
        // Roots are left to patches.
        while (from < to) {
            struct root root = roots_find(&finder->roots, from, to);
            if (from > done)
                rule_tables_add_row(tables, from - start, NULL, false);
            add_rows(finder, segment->p_vaddr - segment->p_offset + start, from - start,
                     root.start - start, tables);
            done = root.start;
            from = root.end;
        }
    }
    if (done - start < RULE_REGION_SIZE)
        rule_tables_add_row(tables, RULE_REGION_SIZE, NULL, false);
}

void rule_finder_add_table(struct rule_finder *finder, uint64_t offset, struct rule_tables *tables)
{
    if (rule_tables_have_rule(tables, offset))
        return;
    uint64_t address;
    struct rule_draft draft;
    if (finder->arch && offset < finder->file->image.size &&
        !rule_tables_have_table(tables, offset, RULE_REGION_SIZE) &&
        elf_file_address_of(finder->file, offset, &address) &&
        find_in_tables(finder, address, &draft))
        add_region(finder, offset - offset % RULE_REGION_SIZE, tables);
    if (!rule_tables_have_rule(tables, offset))
        add_patch(finder, offset - offset % RULE_PATCH_SIZE, tables);
}
