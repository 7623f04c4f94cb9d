#include "rules/function_starts.h"

#include "object/symbols.h"

// Chromium has about a million.
#define MAX_FUNCTIONS (2 * 1024 * 1024)

struct function {
    uint64_t start, size;
};

struct function_starts {
    VEC(struct function) functions;
};

static void add_symbols(struct function_starts *starts, const struct elf_file *file, uint32_t type)
{
    struct elf_symbols symbols = elf_symbols_of_type(file, type);
    for (size_t i = 0; i < symbols.count && i < (size_t)MAX_FUNCTIONS; i++) {
        GElf_Sym symbol = elf_symbols_get(&symbols, i);
        if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF)
            vec_push(&starts->functions, {symbol.st_value, MAX(symbol.st_size, 1)});
    }
}

// The start-up code that every program is linked with has no CFI, and is stripped of its symbols.
// A short process is often sampled in the page fault at the first instruction of it.
static void add_constructors(struct function_starts *starts, const struct elf_file *file)
{
    static const char *const functions[] = {".init", ".fini"};
    static const char *const tables[] = {".init_array", ".fini_array"};
    size_t word_size = file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    GElf_Shdr header;
    for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
        if (elf_file_find_section(file, functions[i], &header))
            vec_push(&starts->functions, {header.sh_addr, header.sh_size});
        if (!elf_file_find_section(file, tables[i], &header))
            continue;
        struct reader table = elf_file_section_bytes(file, &header);
        while (reader_left(&table) && starts->functions.count < MAX_FUNCTIONS)
            vec_push(&starts->functions, {reader_uint(&table, word_size), 1});
    }
}

// Of those with one start, the longest comes last and so is the one that is found.
static int compare_functions(const void *a, const void *b)
{
    const struct function *left = a, *right = b;
    return left->start != right->start ? COMPARE(left->start, right->start)
                                       : COMPARE(left->size, right->size);
}

struct function_starts *function_starts_new(const struct elf_file *file)
{
    struct function_starts *starts = NEW(struct function_starts);
    add_symbols(starts, file, SHT_SYMTAB);
    if (!starts->functions.count)
        add_symbols(starts, file, SHT_DYNSYM);
    add_constructors(starts, file);
    vec_sort(&starts->functions, compare_functions);
    return starts;
}

void function_starts_free(struct function_starts *starts)
{
    if (!starts)
        return;
    vec_free(&starts->functions);
    free(starts);
}

bool function_starts_find(const struct function_starts *starts, uint64_t address, uint64_t *start)
{
    size_t before =
        COUNT_LEADING(i, starts->functions.count, starts->functions.items[i].start <= address);
    if (!before)
        return false;
    *start = starts->functions.items[before - 1].start;
    return address - *start < starts->functions.items[before - 1].size;
}
