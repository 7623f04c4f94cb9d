#include "object/lookup.h"

#include "object/relocations.h"
#include "object/symbols.h"

static bool is_defined(const GElf_Sym *symbol)
{
    return symbol->st_shndx != SHN_UNDEF && symbol->st_value;
}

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
    struct elf_symbol_hash hash =
        type == SHT_DYNSYM ? elf_symbol_hash_of(file) : (struct elf_symbol_hash){0};
    if (hash.bucket_count) {
        for (size_t i = 0; i < count; i++) {
            GElf_Sym symbol = elf_symbol_hash_find(&hash, &symbols, names[i]);
            if (is_defined(&symbol))
                take_symbol(&lookup->symbols[i], file, &symbol);
        }
        return;
    }
    for (size_t i = 0; i < MIN(symbols.count, MAX_SEARCHED_SYMBOLS); i++) {
        GElf_Sym symbol = elf_symbols_get(&symbols, i);
        if (!is_defined(&symbol))
            continue;
        const char *name = elf_symbols_name(&symbols, &symbol);
        for (size_t j = 0; j < count; j++) {
            // Two letters tell most apart, also among the mangled names of C++.
            if (*name == *names[j] && *name && name[1] == names[j][1] &&
                !lookup->symbols[j].address && strcmp(name, names[j]) == 0)
                take_symbol(&lookup->symbols[j], file, &symbol);
        }
    }
}

static struct symbol_match *look_up(const struct elf_file *file, const char *const *names,
                                    size_t count)
{
    struct symbol_match *match = xcalloc(1, symbol_match_size(count));
    struct symbol_lookup *lookup = &match->lookup;
    match->name_count = count;
    size_t used = 0;
    VEC_FOREACH (segment, &file->segments) {
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && used < MAX_CODE_SEGMENTS)
            lookup->segments[used++] =
                (struct code_segment){segment->p_offset, segment->p_filesz, segment->p_vaddr};
        if (segment->p_type == PT_LOAD && segment->p_memsz > segment->p_filesz) {
            lookup->data_address = segment->p_vaddr;
            lookup->data_size = segment->p_memsz;
            lookup->initialized_size = segment->p_filesz;
        }
    }
    search_table(lookup, file, SHT_DYNSYM, names, count);
    search_table(lookup, file, SHT_SYMTAB, names, count);
    return match;
}

static void visit_table(const struct elf_file *file, uint32_t type, const char *prefix,
                        symbol_visitor *visit, void *context)
{
    struct elf_symbols symbols = elf_symbols_of_type(file, type);
    size_t length = strlen(prefix);
    for (size_t i = 0; i < MIN(symbols.count, MAX_SEARCHED_SYMBOLS); i++) {
        GElf_Sym symbol = elf_symbols_get(&symbols, i);
        const char *name = elf_symbols_name(&symbols, &symbol);
        if (symbol.st_shndx != SHN_UNDEF && strncmp(name, prefix, length) == 0)
            visit(context, name, &symbol);
    }
}

void symbol_visit(const struct elf_file *file, const char *prefix, symbol_visitor *visit,
                  void *context)
{
    visit_table(file, SHT_DYNSYM, prefix, visit, context);
    visit_table(file, SHT_SYMTAB, prefix, visit, context);
}

struct search {
    const char *name;
    GElf_Sym symbol;
};

static void take_if_named(void *context, const char *name, const GElf_Sym *symbol)
{
    struct search *search = context;
    if (search->symbol.st_shndx == SHN_UNDEF && strcmp(name, search->name) == 0)
        search->symbol = *symbol;
}

bool symbol_find(const struct elf_file *file, const char *name, GElf_Sym *symbol)
{
    struct search search = {.name = name};
    visit_table(file, SHT_DYNSYM, name, take_if_named, &search);
    if (search.symbol.st_shndx == SHN_UNDEF)
        visit_table(file, SHT_SYMTAB, name, take_if_named, &search);
    *symbol = search.symbol;
    return symbol->st_shndx != SHN_UNDEF;
}

// The first constructor. Its address is in its place, or else only in its relocation.
static void find_witness(struct symbol_lookup *lookup, const struct elf_file *file)
{
    GElf_Shdr header;
    if (!elf_file_find_section(file, ".init_array", &header))
        return;
    struct reader bytes = elf_file_section_bytes(file, &header);
    lookup->witness_at = header.sh_addr;
    lookup->witness_to = reader_u64(&bytes);
    if (lookup->witness_to || !elf_file_find_section(file, ".rela.dyn", &header))
        return;
    struct elf_relocations table = elf_relocations_in(file, &header);
    for (size_t i = 0; i < table.count && !lookup->witness_to; i++) {
        struct elf_relocation relocation = elf_relocations_get(&table, i);
        if (relocation.place == lookup->witness_at)
            lookup->witness_to = relocation.addend;
    }
}

// glibc's start files bring the note, and the libraries that use it name it.
bool is_linked_with_musl(const struct elf_file *file)
{
    static const char glibc[] = "libc.so.6";
    GElf_Shdr header;
    if (elf_file_find_section(file, ".note.ABI-tag", &header))
        return false;
    struct reader names = elf_symbols_of_type(file, SHT_DYNSYM).strings;
    return !reader_left(&names) || !memmem(names.data, names.size, glibc, sizeof(glibc));
}

// Cuts the text at each `end`, and returns the number of pieces.
static size_t split(char *text, char end, char *pieces[MAX_LOOKUP_NAMES])
{
    size_t count = 0;
    for (char *cut; count < MAX_LOOKUP_NAMES && (cut = strchr(text, end)); text = cut + 1) {
        *cut = '\0';
        pieces[count++] = text;
    }
    return count;
}

// Returns the number of names. They point into `*copy`, which is the caller's to free.
static size_t names_of_group(const char *groups, size_t group, char **copy,
                             char *names[MAX_LOOKUP_NAMES])
{
    char *lines[MAX_LOOKUP_NAMES];
    *copy = xstrdup(groups);
    return group < split(*copy, '\n', lines) ? split(lines[group], ' ', names) : 0;
}

struct symbol_match *symbol_match_of_group(const struct elf_file *file, const char *groups,
                                           size_t group)
{
    AUTO_FREE char *copy = NULL;
    char *names[MAX_LOOKUP_NAMES];
    size_t count = names_of_group(groups, group, &copy, names);
    struct symbol_match *match = look_up(file, (const char **)names, count);
    match->group = group;
    match->lookup.is_musl = is_linked_with_musl(file);
    find_witness(&match->lookup, file);
    return match;
}

struct symbol_match *symbol_match_find(const struct elf_file *file, const char *groups)
{
    AUTO_FREE char *markers = xstrdup(groups);
    char *names[MAX_LOOKUP_NAMES];
    size_t group = 0, group_count = split(markers, '\n', names);
    if (!group_count)
        return NULL;
    for (size_t i = 0; i < group_count; i++)
        *strchrnul(names[i], ' ') = '\0';
    AUTO_FREE struct symbol_match *found = look_up(file, (const char **)names, group_count);
    while (group < group_count && !(*names[group] && found->lookup.symbols[group].address))
        group++;
    return group < group_count ? symbol_match_of_group(file, groups, group) : NULL;
}

struct symbol_match *symbol_match_check(struct reader bytes, const char *groups)
{
    struct reader head = bytes;
    AUTO_FREE char *copy = NULL;
    char *names[MAX_LOOKUP_NAMES];
    size_t count = names_of_group(groups, reader_u32(&head), &copy, names);
    size_t size = symbol_match_size(count);
    if (!count || reader_left(&bytes) != size)
        return NULL;
    struct symbol_match *match = xmemdup(reader_bytes(&bytes, size), size);
    match->name_count = count;
    match->said_notice = false;
    for (struct found_symbol *symbol = match->lookup.symbols; count--; symbol++)
        symbol->byte_count = MIN(symbol->byte_count, MAX_SYMBOL_BYTES);
    return match;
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
