#include "runtime/marks.h"

#include "object/symbols.h"

// Each MiB takes up to a millisecond, while the file's first samples wait.
#define MAX_SEARCHED_CONSTANTS (32 * MIB)
#define MAX_STATIC_CONSTANTS (2 * MIB)
// Large programs have a few thousand.
#define MAX_IMPORTS ((size_t)16384)

static struct reader constants_of(const struct elf_file *file)
{
    GElf_Shdr section;
    return elf_file_find_section(file, ".rodata", &section) ? elf_file_section_bytes(file, &section)
                                                            : (struct reader){.failed = true};
}

static bool is_static(const struct elf_file *file)
{
    GElf_Shdr section;
    return !elf_file_find_section(file, ".interp", &section) && file->header.e_entry &&
           !elf_file_find_section(file, ".gnu.version_r", &section) &&
           !elf_file_find_section(file, ".gopclntab", &section);
}

static bool has_import(const struct elf_symbols *symbols, size_t count, const char *name)
{
    for (size_t i = 1; i < count; i++) {
        GElf_Sym symbol = elf_symbols_get(symbols, i);
        if (symbol.st_shndx == SHN_UNDEF && strcmp(elf_symbols_name(symbols, &symbol), name) == 0)
            return true;
    }
    return false;
}

bool marks_may_be_in(const struct elf_file *file, const char *const *imports)
{
    if (is_static(file) && constants_of(file).size <= MAX_STATIC_CONSTANTS)
        return true;
    struct elf_symbols symbols = elf_symbols_of_type(file, SHT_DYNSYM);
    // Linkers put nearly all imports before the symbols that they hash, unless they hash none.
    struct elf_symbol_hash hash = elf_symbol_hash_of(file);
    size_t count = MIN(symbols.count, hash.first > 1 ? hash.first : SIZE_MAX);
    while (*imports && has_import(&symbols, MIN(count, MAX_IMPORTS), *imports))
        imports++;
    return !*imports;
}

struct reader marks_find_text(const struct elf_file *file, const char *text, size_t size)
{
    struct reader constants = constants_of(file);
    size_t searched = MIN(reader_left(&constants), MAX_SEARCHED_CONSTANTS);
    const uint8_t *found = searched ? memmem(constants.data, searched, text, size) : NULL;
    reader_bytes(&constants, found ? found - constants.data + size : SIZE_MAX);
    return constants;
}
