#include "symbol/symbol_table.h"

#include "base/text.h"

// Chromium has about a million. A sparse file could otherwise offer billions.
#define MAX_SYMBOLS ((size_t)16 << 20)

void symbol_table_free(struct symbol_table *table)
{
    ranges_free(&table->functions);
}

static void build_index(struct symbol_table *table)
{
    table->is_indexed = true;
    for (size_t i = 0; i < MIN(table->symbols.count, MAX_SYMBOLS); i++) {
        GElf_Sym symbol = elf_symbols_get(&table->symbols, i);
        int type = GELF_ST_TYPE(symbol.st_info);
        // Assembly often gives a size but no type.
        bool is_code =
            type == STT_FUNC || type == STT_GNU_IFUNC || (type == STT_NOTYPE && symbol.st_size);
        // Without a size, what follows the first byte may be a function that has no symbol.
        if (is_code && symbol.st_name && symbol.st_shndx != SHN_UNDEF)
            ranges_add(&table->functions, symbol.st_value, MAX(symbol.st_size, 1), i);
    }
    ranges_sort(&table->functions);
}

// Lower is better: the name that a caller would have written, such as `free` rather than `cfree`,
// `__libc_free` or `__GI___libc_free`.
static uint64_t alias_rank(const GElf_Sym *symbol, const char *name)
{
    uint64_t is_local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL;
    uint64_t underscores = text_after(name, "_Z") ? 0 : MIN(strspn(name, "_"), UINT8_MAX);
    return is_local << 48 | underscores << 40 | (uint32_t)strcspn(name, "@");
}

struct candidate {
    const char *name;
    uint64_t start, rank;
    bool has_size;
};

static bool is_better(const struct candidate *a, const struct candidate *b)
{
    if (!b->name || a->has_size != b->has_size)
        return !b->name || a->has_size;
    if (a->start != b->start)
        return a->start > b->start;
    return a->rank != b->rank ? a->rank < b->rank : strcmp(a->name, b->name) < 0;
}

static const char *find(struct symbol_table *table, uint64_t address, struct span *span,
                        bool only_indirect)
{
    if (!table->is_indexed)
        build_index(table);
    struct candidate best = {0};
    struct range_search search = ranges_search(&table->functions, address, span);
    for (const struct range *range; (range = ranges_next(&search));) {
        GElf_Sym symbol = elf_symbols_get(&table->symbols, range->value);
        if (only_indirect && GELF_ST_TYPE(symbol.st_info) != STT_GNU_IFUNC)
            continue;
        const char *name = elf_symbols_name(&table->symbols, &symbol);
        struct candidate candidate = {name, range->start, alias_rank(&symbol, name),
                                      symbol.st_size};
        if (*name && is_better(&candidate, &best))
            best = candidate;
    }
    return best.name;
}

const char *symbol_table_find(struct symbol_table *table, uint64_t address, struct span *span)
{
    return find(table, address, span, false);
}

uint64_t symbol_table_find_unsized(struct symbol_table *table, uint64_t address)
{
    if (!table->is_indexed)
        build_index(table);
    size_t before = ranges_search(&table->functions, address, NULL).next;
    const struct range *all = table->functions.all.items;
    uint64_t start = before ? all[before - 1].start : 0;
    // An alias may have the size. The index mostly tells, which saves a page fault in the file.
    for (; before && all[before - 1].start == start; before--) {
        if (all[before - 1].size > 1 ||
            elf_symbols_get(&table->symbols, all[before - 1].value).st_size)
            return 0;
    }
    return start;
}

const char *symbol_table_find_indirect(struct symbol_table *table, uint64_t address)
{
    return find(table, address, NULL, true);
}
