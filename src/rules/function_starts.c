#include "rules/function_starts.h"

#include "object/symbols.h"

// Chromium has about a million.
#define MAX_FUNCTIONS (2 * MIB)
// Code without CFI mostly lies in one place, and sorting all of Node.js's symbols takes 15 ms. So
// they are searched once for each window of addresses that is asked about.
#define WINDOW_SIZE MIB
#define MAX_MEMORY (64 * MIB)

struct function {
    uint64_t start, size;
};

struct window {
    uint64_t start;
    struct function before; // the last that starts before the window
    VEC(struct function) functions;
};

// Of those with one start, the longest comes last and so is the one that is found.
static int compare_functions(const void *a, const void *b)
{
    const struct function *left = a, *right = b;
    return left->start != right->start ? COMPARE(left->start, right->start)
                                       : COMPARE(left->size, right->size);
}

static inline void add_function(struct window *window, struct function function)
{
    if (function.start - window->start < WINDOW_SIZE)
        vec_push(&window->functions, function);
    else if (function.start < window->start && compare_functions(&function, &window->before) > 0)
        window->before = function;
}

// Returns whether the table has any function.
static bool add_symbols(struct window *window, const struct elf_file *file, uint32_t type)
{
    bool has_any = false;
    struct elf_symbols symbols = elf_symbols_of_type(file, type);
    for (size_t i = 0; i < MIN(symbols.count, MAX_FUNCTIONS); i++) {
        GElf_Sym symbol = elf_symbols_get(&symbols, i);
        if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF) {
            add_function(window, (struct function){symbol.st_value, MAX(symbol.st_size, 1)});
            has_any = true;
        }
    }
    return has_any;
}

// The start-up code that every program is linked with has no CFI, and is stripped of its symbols.
// A short process is often sampled in the page fault at the first instruction of it.
static void add_constructors(struct window *window, const struct elf_file *file)
{
    static const char *const functions[] = {".init", ".fini"};
    static const char *const tables[] = {".init_array", ".fini_array"};
    size_t word_size = file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    GElf_Shdr header;
    for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
        if (elf_file_find_section(file, functions[i], &header))
            add_function(window, (struct function){header.sh_addr, header.sh_size});
        if (!elf_file_find_section(file, tables[i], &header))
            continue;
        struct reader table = elf_file_section_bytes(file, &header);
        for (size_t count = 0; reader_left(&table) && count < MAX_FUNCTIONS; count++)
            add_function(window, (struct function){reader_uint(&table, word_size), 1});
    }
}

void function_starts_free(struct function_starts *starts)
{
    U64MAP_FOREACH (slot, &starts->windows) {
        vec_free(&((struct window *)slot->value)->functions);
        free(slot->value);
    }
    u64map_free(&starts->windows);
    starts->memory = 0;
}

static const struct window *window_at(struct function_starts *starts, const struct elf_file *file,
                                      uint64_t start)
{
    struct window *window = u64map_get(&starts->windows, start);
    if (window)
        return window;
    if (starts->memory > MAX_MEMORY)
        function_starts_free(starts);
    window = NEW(struct window);
    window->start = start;
    if (!add_symbols(window, file, SHT_SYMTAB))
        add_symbols(window, file, SHT_DYNSYM);
    add_constructors(window, file);
    vec_sort(&window->functions, compare_functions);
    vec_shrink(&window->functions);
    starts->memory += sizeof(*window) + window->functions.count * sizeof(struct function);
    u64map_put(&starts->windows, start, window);
    return window;
}

bool function_starts_find(struct function_starts *starts, const struct elf_file *file,
                          uint64_t address, uint64_t *start)
{
    const struct window *window = window_at(starts, file, address - address % WINDOW_SIZE);
    const struct function *functions = window->functions.items;
    size_t count = COUNT_LEADING(i, window->functions.count, functions[i].start <= address);
    const struct function *found = count ? &functions[count - 1] : &window->before;
    *start = found->start;
    return address - found->start < found->size;
}
