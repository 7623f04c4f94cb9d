// Runs in a worker.
#include "object/relocations.h"
#include "rules/cfi.h"
#include "runtime/lua/layout.h"
#include "runtime/marks.h"

#define WORD sizeof(uint64_t)
// Of constant data. A browser has about as much.
#define MAX_SEARCHED_WORDS (2 * MIB)
// The loop has 15 KiB of code, or 50 KiB if it is not optimized.
#define MAX_LOOP_SIZE (256 * KIB)
// A compiler may merge the code of a few instructions.
#define MAX_SHARED_HANDLERS 8

_Static_assert(sizeof(struct puc_build) <= MAX_RUNTIME_FACTS, "it is kept as a file's facts");

// The base library has "Lua 5.4", and `lua_ident` has the release.
static uint64_t find_minor(const struct elf_file *file)
{
    static const char ident[] = "$LuaVersion: Lua 5.";
    struct reader rest = marks_find_text(file, ident, strlen(ident));
    if (!rest.failed)
        return (uint8_t)(reader_u8(&rest) - '0');
    for (char version[] = "Lua 5.5"; version[6] > '0'; version[6]--) {
        if (!marks_find_text(file, version, sizeof(version)).failed)
            return version[6] - '0';
    }
    return 0;
}

bool puc_recognize(const struct elf_file *file)
{
    // Comparing strings and formatting errors need these in every version.
    return marks_may_be_in(file, (const char *const[]){"strcoll", "pow", "strtod", NULL}) &&
           marks_has_text(file, "attempt to compare two %s values") && find_minor(file);
}

static void relocate(const struct elf_file *file, uint64_t address, uint64_t *words, size_t count)
{
    GElf_Shdr header;
    if (!elf_file_find_section(file, ".rela.dyn", &header))
        return;
    struct elf_relocations table = elf_relocations_in(file, &header);
    for (size_t i = 0; i < table.count; i++) {
        struct elf_relocation relocation = elf_relocations_get(&table, i);
        if (!relocation.symbol && (relocation.place - address) / WORD < count)
            words[(relocation.place - address) / WORD] = relocation.addend;
    }
}

static size_t count_repeats(const uint64_t *words, size_t count)
{
    size_t repeats = 0;
    for (size_t i = 0; i < count; i++) {
        size_t first = 0;
        while (words[first] != words[i])
            first++;
        repeats += first < i;
    }
    return repeats;
}

// The loop jumps through a table that has one place in it for each opcode.
static void find_loop_in(const struct elf_file *file, struct cfi *cfi, const char *section,
                         struct puc_build *build)
{
    GElf_Shdr header;
    if (build->loop || !elf_file_find_section(file, section, &header))
        return;
    struct reader bytes = elf_file_section_bytes(file, &header);
    reader_bytes(&bytes, -header.sh_addr % WORD);
    size_t count = MIN(reader_left(&bytes) / WORD, MAX_SEARCHED_WORDS);
    if (count < PUC_OPCODE_COUNT)
        return;
    AUTO_FREE uint64_t *words = xmemdup(reader_bytes(&bytes, count * WORD), count * WORD);
    relocate(file, header.sh_addr + -header.sh_addr % WORD, words, count);
    for (size_t first = 0, end; first + PUC_OPCODE_COUNT <= count; first = end) {
        end = first + 1;
        uint64_t distance = words[first + PUC_OPCODE_COUNT - 1] - words[first];
        struct cfi_function function;
        if (!words[first] || distance + MAX_LOOP_SIZE > 2 * MAX_LOOP_SIZE ||
            !cfi_find_function(cfi, words[first], &function))
            continue;
        while (end < count && words[end] > function.start && words[end] < function.end)
            end++;
        if (end - first == PUC_OPCODE_COUNT &&
            count_repeats(words + first, PUC_OPCODE_COUNT) <= MAX_SHARED_HANDLERS) {
            build->loop = function.start;
            build->loop_size = function.end - function.start;
            return;
        }
    }
}

static void find_loop(const struct elf_file *file, struct puc_build *build)
{
    GElf_Sym symbol;
    if (symbol_find(file, "luaV_execute", &symbol)) {
        build->loop = symbol.st_value;
        build->loop_size = symbol.st_size;
        return;
    }
    const struct arch *arch = arch_of_machine(file->header.e_machine);
    struct cfi *cfi = arch && build->minor == 4 ? cfi_open_eh_frame(file, arch) : NULL;
    if (!cfi)
        return;
    find_loop_in(file, cfi, ".data.rel.ro", build);
    find_loop_in(file, cfi, ".rodata", build);
    cfi_free(cfi);
}

void puc_examine(const struct elf_file *file, struct symbol_lookup *lookup)
{
    struct puc_build build = {.minor = find_minor(file)};
    // A linker may have dropped `lua_ident`. This message went when the layout last changed.
    build.is_early = marks_has_text(file, "attempt to close non-closable variable");
    find_loop(file, &build);
    memcpy(lookup->facts, &build, sizeof(build));
}
