#include "object/go_module.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
// Each false lead costs a pass over the program's data.
#define MAX_LEADS 8

static size_t word_size(const struct elf_file *file)
{
    return file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
}

static bool read_header(const struct elf_file *file, uint64_t address, struct go_module *module)
{
    struct reader header = elf_file_at_address(file, address);
    *module = (struct go_module){.table = header};
    uint32_t magic = reader_u32(&header);
    uint16_t padding = reader_u16(&header);
    module->has_start_lines = magic == MAGIC_1_20;
    module->quantum = reader_u8(&header);
    size_t word = reader_u8(&header);
    if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || padding || !module->quantum ||
        word != word_size(file))
        return false;
    module->function_count = reader_uint(&header, word);
    reader_uint(&header, word); // the number of files
    module->text = reader_uint(&header, word);
    uint64_t *parts[] = {&module->names, &module->units, &module->files, &module->values,
                         &module->functions};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        *parts[i] = reader_uint(&header, word);
        if (*parts[i] > header.size || *parts[i] < (i ? *parts[i - 1] : header.position))
            return false;
    }
    return !header.failed && module->function_count &&
           module->function_count < (header.size - module->functions) / 8;
}

static struct reader relocations_of(const struct elf_file *file)
{
    GElf_Shdr header;
    if (word_size(file) == 8 && (elf_file_find_section(file, ".rela.dyn", &header) ||
                                 elf_file_find_section(file, ".rela", &header)))
        return elf_file_section_bytes(file, &header);
    return (struct reader){0};
}

static bool describes(const struct go_module *module, uint64_t table)
{
    return module->words[GO_MODULE_TABLE] == table &&
           module->words[GO_MODULE_NAMES] == table + module->names;
}

static bool find_in_data(const struct elf_file *file, const GElf_Phdr *segment, uint64_t table,
                         struct go_module *module)
{
    size_t word = word_size(file);
    struct reader data = elf_file_at_address(file, roundup(segment->p_vaddr, word));
    while (reader_left(&data)) {
        struct reader fields = data;
        if ((word == 8 ? reader_u64(&data) : reader_u32(&data)) != table)
            continue;
        for (size_t i = 0; i < GO_MODULE_WORDS; i++)
            module->words[i] = reader_uint(&fields, word);
        if (describes(module, table))
            return true;
    }
    return false;
}

// Some linkers leave a position-independent program's pointers to its relocations alone.
static bool find_in_relocations(const struct elf_file *file, uint64_t table,
                                struct go_module *module)
{
    struct reader leads = relocations_of(file);
    Elf64_Rela lead, entry;
    for (int tried = 0; tried < MAX_LEADS && reader_copy(&leads, &lead, sizeof(lead));) {
        if ((uint64_t)lead.r_addend != table)
            continue;
        tried++;
        memset(module->words, 0, sizeof(module->words));
        for (struct reader all = relocations_of(file); reader_copy(&all, &entry, sizeof(entry));) {
            if (entry.r_offset - lead.r_offset < sizeof(module->words))
                module->words[(entry.r_offset - lead.r_offset) / 8] = entry.r_addend;
        }
        if (describes(module, table))
            return true;
    }
    return false;
}

static bool find_moduledata(const struct elf_file *file, uint64_t table, struct go_module *module)
{
    bool found = false;
    for (size_t i = file->segments.count; !found && i-- > 0;) {
        const GElf_Phdr *segment = &file->segments.items[i];
        found = segment->p_type == PT_LOAD && segment->p_flags & PF_W &&
                find_in_data(file, segment, table, module);
    }
    if (found || find_in_relocations(file, table, module)) {
        // Since Go 1.26 the table's own header gives zero.
        module->text = module->words[GO_MODULE_TEXT];
        return true;
    }
    memset(module->words, 0, sizeof(module->words));
    return false;
}

// An external linker merges the table into another section.
static bool scan(const struct elf_file *file, struct go_module *module)
{
    static const char magic_tail[] = {'\xff', '\xff', '\xff', 0, 0};
    int leads = 0;
    for (size_t i = file->segments.count; i-- > 0;) {
        const GElf_Phdr *segment = &file->segments.items[i];
        struct reader data = elf_file_at_address(file, segment->p_vaddr);
        while (segment->p_type == PT_LOAD && leads < MAX_LEADS && reader_left(&data)) {
            const uint8_t *hit = memmem(data.data + data.position, reader_left(&data), magic_tail,
                                        sizeof(magic_tail));
            if (!hit)
                break;
            reader_seek(&data, hit - data.data + 1);
            uint64_t address = segment->p_vaddr + (hit - data.data) - 1;
            if (address % 4 || !read_header(file, address, module))
                continue;
            if (find_moduledata(file, address, module))
                return true;
            leads++;
        }
    }
    return false;
}

bool go_module_find(const struct elf_file *file, struct go_module *module)
{
    GElf_Shdr header;
    if ((elf_file_find_section(file, ".gopclntab", &header) ||
         elf_file_find_section(file, ".data.rel.ro.gopclntab", &header)) &&
        read_header(file, header.sh_addr, module))
        return find_moduledata(file, header.sh_addr, module) || module->text;
    return (elf_file_find_section(file, ".go.buildinfo", &header) ||
            elf_file_find_section(file, ".note.go.buildid", &header)) &&
           scan(file, module);
}
