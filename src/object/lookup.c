#include "object/lookup.h"

#include "object/symbols.h"

// Every program on the host is searched, and sampling waits meanwhile.
#define MAX_SEARCHED_SYMBOLS ((size_t)500000)

static void take_symbol(struct found_symbol *found, const struct elf_file *file,
                        const GElf_Sym *symbol)
{
    found->address = symbol->st_value;
    found->size = symbol->st_size;
    if (GELF_ST_TYPE(symbol->st_info) != STT_OBJECT)
        return;
    struct reader bytes = elf_file_at_address(file, symbol->st_value);
    found->byte_count = MIN(MIN(symbol->st_size, MAX_SYMBOL_BYTES), reader_left(&bytes));
    reader_copy(&bytes, found->bytes, found->byte_count);
}

static void search_table(struct symbol_lookup *lookup, const struct elf_file *file, uint32_t type,
                         const char *const *names, size_t count)
{
    struct elf_symbols symbols = elf_symbols_of_type(file, type);
    for (size_t i = 0; i < MIN(symbols.count, MAX_SEARCHED_SYMBOLS); i++) {
        GElf_Sym symbol = elf_symbols_get(&symbols, i);
        if (symbol.st_shndx == SHN_UNDEF || !symbol.st_value)
            continue;
        const char *name = elf_symbols_name(&symbols, &symbol);
        for (size_t j = 0; j < count; j++) {
            if (!lookup->symbols[j].address && *name == *names[j] && strcmp(name, names[j]) == 0)
                take_symbol(&lookup->symbols[j], file, &symbol);
        }
    }
}

void symbol_lookup_fill(struct symbol_lookup *lookup, const struct elf_file *file,
                        const char *const *names, size_t count)
{
    size_t used = 0;
    VEC_FOREACH (segment, &file->segments) {
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && used < MAX_CODE_SEGMENTS)
            lookup->segments[used++] =
                (struct code_segment){segment->p_offset, segment->p_filesz, segment->p_vaddr};
    }
    search_table(lookup, file, SHT_DYNSYM, names, count);
    search_table(lookup, file, SHT_SYMTAB, names, count);
}

bool symbol_lookup_bias(const struct symbol_lookup *lookup, uint64_t start, uint64_t offset,
                        uint64_t size, uint64_t *bias)
{
    for (size_t i = 0; i < MAX_CODE_SEGMENTS; i++) {
        const struct code_segment *segment = &lookup->segments[i];
        if (segment->offset < offset + size && offset < segment->offset + segment->size) {
            *bias = start - offset + segment->offset - segment->address;
            return true;
        }
    }
    return false;
}
