#include "object/symbols.h"

static struct elf_symbols table_of(const struct elf_file *file, struct reader entries,
                                   struct reader strings)
{
    bool is_64_bit = file->header.e_ident[EI_CLASS] == ELFCLASS64;
    size_t count = reader_left(&entries) / (is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym));
    return (struct elf_symbols){entries, strings, reader_left(&strings) ? count : 0, is_64_bit};
}

struct elf_symbols elf_symbols_in_section(const struct elf_file *file, size_t index)
{
    GElf_Shdr table, strings;
    if (!gelf_getshdr(elf_getscn(file->elf, index), &table) ||
        !gelf_getshdr(elf_getscn(file->elf, table.sh_link), &strings))
        return (struct elf_symbols){0};
    return table_of(file, elf_file_section_bytes(file, &table),
                    elf_file_section_bytes(file, &strings));
}

// The bytes that an entry of the dynamic segment points at.
static struct reader dynamic_table(const struct elf_file *file, uint64_t tag)
{
    size_t word = file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    VEC_FOREACH (segment, &file->segments) {
        if (segment->p_type != PT_DYNAMIC)
            continue;
        struct reader entries = elf_file_at_address(file, segment->p_vaddr);
        for (uint64_t found; (found = reader_uint(&entries, word)) != DT_NULL;) {
            uint64_t address = reader_uint(&entries, word);
            if (found == tag)
                return elf_file_at_address(file, address);
        }
        break;
    }
    return (struct reader){.failed = true};
}

// Only the hash table tells where the dynamic symbols end.
static size_t count_dynamic_symbols(const struct elf_file *file)
{
    struct reader hash = dynamic_table(file, DT_HASH);
    if (reader_u32(&hash))
        return reader_u32(&hash);
    hash = dynamic_table(file, DT_GNU_HASH);
    uint64_t buckets = reader_u32(&hash), first = reader_u32(&hash), words = reader_u32(&hash);
    reader_bytes(&hash, 4 + words * (file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4));
    uint64_t last = 0;
    while (buckets-- && !hash.failed) {
        uint32_t start = reader_u32(&hash);
        last = MAX(last, start);
    }
    if (last < first)
        return 0;
    reader_bytes(&hash, (last - first) * sizeof(uint32_t));
    while (!(reader_u32(&hash) & 1) && !hash.failed)
        last++;
    return hash.failed ? 0 : last + 1;
}

struct elf_symbols elf_symbols_of_type(const struct elf_file *file, uint32_t type)
{
    struct elf_symbols symbols = {0};
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; !symbols.count && (section = elf_nextscn(file->elf, section));) {
        if (gelf_getshdr(section, &header) && header.sh_type == type)
            symbols = elf_symbols_in_section(file, elf_ndxscn(section));
    }
    // The loader needs no section headers, so they may be gone or wrong.
    if (!symbols.count && type == SHT_DYNSYM) {
        symbols = table_of(file, dynamic_table(file, DT_SYMTAB), dynamic_table(file, DT_STRTAB));
        size_t count = count_dynamic_symbols(file);
        symbols.count = MIN(symbols.count, count);
    }
    return symbols;
}

GElf_Sym elf_symbols_get(const struct elf_symbols *symbols, size_t index)
{
    GElf_Sym symbol = {0};
    if (index >= symbols->count)
        return symbol;
    if (symbols->is_64_bit) {
        memcpy(&symbol, symbols->entries.data + index * sizeof(symbol), sizeof(symbol));
        return symbol;
    }
    Elf32_Sym narrow;
    memcpy(&narrow, symbols->entries.data + index * sizeof(narrow), sizeof(narrow));
    return (GElf_Sym){narrow.st_name,  narrow.st_info,  narrow.st_other,
                      narrow.st_shndx, narrow.st_value, narrow.st_size};
}

const char *elf_symbols_name(const struct elf_symbols *symbols, const GElf_Sym *symbol)
{
    struct reader name = reader_at(&symbols->strings, symbol->st_name);
    return reader_string(&name);
}
