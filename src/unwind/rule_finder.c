#include "unwind/rule_finder.h"

#include "object/debug_sections.h"
#include "unwind/cfi.h"
#include "unwind/function_starts.h"
#include "unwind/go_rules.h"

struct rule_finder {
    struct elf_file *file;
    const struct arch *arch;
    Dwarf_CFI *eh_frame;
    // These are read when .eh_frame first fails.
    bool has_tried_go, has_tried_dwarf;
    struct go_table *go;
    struct debug_source source;
    struct elf_file *separate;
    struct debug_sections sections;
    Dwarf *dwarf;
    struct function_starts *functions;
};

struct rule_finder *rule_finder_new(struct elf_file *file)
{
    struct rule_finder *finder = NEW(struct rule_finder);
    finder->file = file;
    finder->arch = arch_of_machine(file->header.e_machine);
    finder->eh_frame = finder->arch ? cfi_open(file) : NULL;
    return finder;
}

void rule_finder_set_debug_source(struct rule_finder *finder, struct debug_source source)
{
    finder->source = source;
}

void rule_finder_free(struct rule_finder *finder)
{
    if (finder->functions)
        function_starts_free(finder->functions);
    dwarf_cfi_end(finder->eh_frame);
    dwarf_end(finder->dwarf);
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
    };
    if (!finder->file->header.e_entry ||
        !elf_file_offset_of(finder->file, finder->file->header.e_entry, &facts.entry_offset))
        facts.entry_offset = 0;
    return facts;
}

static Dwarf *open_debug_frame(struct rule_finder *finder)
{
    GElf_Shdr header;
    struct elf_file *file = finder->file;
    if (!elf_file_find_section(file, ".debug_frame", &header))
        file = finder->separate = debug_file_open(file, &finder->source);
    enum debug_notice problem;
    if (!file || !elf_file_find_section(file, ".debug_frame", &header) ||
        !debug_sections_prepare(&finder->sections, file, (const char *[]){"frame", NULL}, &problem))
        return NULL;
    return dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
}

static Dwarf_CFI *debug_frame(struct rule_finder *finder)
{
    if (!finder->has_tried_dwarf)
        finder->dwarf = open_debug_frame(finder);
    finder->has_tried_dwarf = true;
    return finder->dwarf ? dwarf_getcfi(finder->dwarf) : NULL;
}

static bool find_in_tables(struct rule_finder *finder, uint64_t address, struct rule_draft *draft)
{
    if (finder->eh_frame && cfi_find_rule(finder->eh_frame, finder->arch, address, draft))
        return true;
    if (!finder->has_tried_go)
        finder->go = go_table_open(finder->file);
    finder->has_tried_go = true;
    if (finder->go && go_find_rule(finder->go, finder->file, finder->arch, address, draft))
        return true;
    Dwarf_CFI *cfi = debug_frame(finder);
    return cfi && cfi_find_rule(cfi, finder->arch, address, draft);
}

static size_t find_stubs(const struct elf_file *file, uint64_t offset)
{
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    GElf_Shdr header;
    for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
        if (elf_file_find_section(file, sections[i], &header) &&
            offset - header.sh_offset < header.sh_size)
            return header.sh_offset;
    }
    return SIZE_MAX;
}

static void find_in_code(struct rule_finder *finder, uint64_t address, uint64_t offset,
                         struct rule_draft *draft)
{
    struct bare_code code = {
        .bytes = reader_at(&finder->file->image, offset),
        .function_start = SIZE_MAX,
        .stubs_start = find_stubs(finder->file, offset),
    };
    if (!finder->functions)
        finder->functions = function_starts_new(finder->file);
    uint64_t start;
    if (function_starts_find(finder->functions, address, &start) && address - start <= offset)
        code.function_start = offset - (address - start);
    finder->arch->rule_from_code(&code, draft);
}

bool rule_finder_is_call_end(const struct rule_finder *finder, uint64_t offset)
{
    return finder->arch && finder->arch->follows_call(reader_at(&finder->file->image, offset + 1));
}

void rule_finder_find(struct rule_finder *finder, uint64_t offset, struct rule_draft *draft)
{
    uint64_t address;
    rule_draft_only(draft, RULE_NONE);
    draft->start = offset;
    draft->end = offset + 1;
    draft->ends_in_call = true;
    if (!finder->arch || !elf_file_address_of(finder->file, offset, &address))
        return;
    if (finder->arch->starts_thread &&
        finder->arch->starts_thread(reader_at(&finder->file->image, offset + 1))) {
        rule_draft_only(draft, RULE_ROOT);
    } else if (find_in_tables(finder, address, draft)) {
        draft->start = offset - MIN(address - draft->start, offset);
        draft->end = offset + MIN(draft->end - address, finder->file->image.size);
    } else {
        draft->start = offset;
        draft->end = offset + 1;
        find_in_code(finder, address, offset, draft);
    }
    draft->ends_in_call = finder->arch->follows_call(reader_at(&finder->file->image, draft->end));
}
