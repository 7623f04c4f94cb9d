#include "object/relocations.h"

static size_t entry_size(const struct elf_relocations *table)
{
    return (size_t)table->word_size * (table->has_addends ? 3 : 2);
}

struct elf_relocations elf_relocations_in(const struct elf_file *file, const GElf_Shdr *section)
{
    if (!(section->sh_flags & SHF_ALLOC) ||
        (section->sh_type != SHT_RELA && section->sh_type != SHT_REL))
        return (struct elf_relocations){0};
    struct elf_relocations table = {
        .entries = elf_file_section_bytes(file, section),
        .word_size = file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4,
        .has_addends = section->sh_type == SHT_RELA,
        .symbols = elf_symbols_in_section(file, section->sh_link),
    };
    table.count = reader_left(&table.entries) / entry_size(&table);
    return table;
}

struct elf_relocation elf_relocations_get(const struct elf_relocations *table, size_t index)
{
    if (index >= table->count)
        return (struct elf_relocation){0};
    size_t word = table->word_size;
    struct reader entry = reader_at(&table->entries, index * entry_size(table));
    uint64_t place = reader_uint(&entry, word), info = reader_uint(&entry, word);
    return (struct elf_relocation){.place = place,
                                   .symbol = word == 8 ? ELF64_R_SYM(info) : ELF32_R_SYM(info),
                                   .type = word == 8 ? ELF64_R_TYPE(info) : ELF32_R_TYPE(info),
                                   .addend = table->has_addends ? reader_uint(&entry, word) : 0};
}
