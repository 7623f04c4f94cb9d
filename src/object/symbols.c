#include "object/symbols.h"

// Linkers keep a few symbols in each.
#define MAX_HASH_CHAIN 1024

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

struct elf_symbol_hash elf_symbol_hash_of(const struct elf_file *file)
{
    struct reader table = dynamic_table(file, DT_GNU_HASH);
    struct elf_symbol_hash hash = {.bucket_count = reader_u32(&table)};
    hash.first = reader_u32(&table);
    uint64_t filter_words = reader_u32(&table);
    reader_bytes(&table, 4 + filter_words * (file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4));
    hash.buckets = reader_slice(&table, hash.bucket_count * sizeof(uint32_t));
    hash.chains = reader_slice(&table, reader_left(&table));
    return table.failed ? (struct elf_symbol_hash){0} : hash;
}

GElf_Sym elf_symbol_hash_find(const struct elf_symbol_hash *hash, const struct elf_symbols *symbols,
                              const char *name)
{
    uint32_t wanted = elf_gnu_hash(name);
    struct reader bucket = reader_at(&hash->buckets, wanted % hash->bucket_count * sizeof(wanted));
    size_t start = reader_u32(&bucket);
    struct reader chain = reader_at(&hash->chains, (start - hash->first) * sizeof(wanted));
    // The low bit of a hash marks the end of its chain.
    for (size_t i = start, found = 0; start && !(found & 1) && i - start < MAX_HASH_CHAIN; i++) {
        found = reader_u32(&chain);
        GElf_Sym symbol = (found ^ wanted) >> 1 ? (GElf_Sym){0} : elf_symbols_get(symbols, i);
        if (symbol.st_name && strcmp(elf_symbols_name(symbols, &symbol), name) == 0)
            return symbol;
    }
    return (GElf_Sym){0};
}

// Only the hash table tells where the dynamic symbols end.
static size_t count_dynamic_symbols(const struct elf_file *file)
{
    struct reader old_hash = dynamic_table(file, DT_HASH);
    if (reader_u32(&old_hash))
        return reader_u32(&old_hash);
    struct elf_symbol_hash hash = elf_symbol_hash_of(file);
    uint64_t last = 0;
    while (reader_left(&hash.buckets)) {
        uint32_t start = reader_u32(&hash.buckets);
        last = MAX(last, start);
    }
    if (last < hash.first)
        return 0;
    reader_bytes(&hash.chains, (last - hash.first) * sizeof(uint32_t));
    while (!(reader_u32(&hash.chains) & 1) && !hash.chains.failed)
        last++;
    return hash.chains.failed ? 0 : last + 1;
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
