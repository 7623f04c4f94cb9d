#include "runtime/python/stripped.h"

#include "object/relocations.h"
#include "rules/function_bounds.h"
#include "runtime/marks.h"
#include "runtime/python/layout.h"

// Since 3.10, _PyRuntime has this section to itself, so that debuggers can find it.
#define RUNTIME_SECTION ".PyRuntime"
// It has under 1 KiB in 3.10. 3.11 moved 160 KiB of objects into it, and 3.12 has 450 KiB.
#define LEAST_RUNTIME_OF_3_11 (32 * KIB)
#define LEAST_RUNTIME_OF_3_12 (256 * KIB)
// Those before that have only their constants to go by. Still older ones have another loop.
#define FIRST_WITHOUT_SECTION 6
#define FIRST_WITH_SECTION 10

// The evaluation loop jumps through a table with a label for each opcode. It has over 100 labels,
// and these opcodes are unused in every version, so they share one.
#define OPCODES 256
#define LEAST_LABELS 100
#define FIRST_UNUSED_OPCODE 223
#define LAST_UNUSED_OPCODE 232
// Unlike the cases of a switch, the other opcodes hardly ever do.
#define MAX_SHARING_OPCODES 20
// A section that has to be relocated is copied. The largest browsers have a quarter of this.
#define MAX_RELOCATED_SIZE (64 * MIB)
// In code that is not position-independent, the tables of switches look like it at a few hundred
// places. A try takes microseconds.
#define MAX_TRIED_TABLES 16384

// As PY_VERSION_HEX if sys.implementation has this version, or else 0.
static uint32_t tagged_version(const struct elf_file *file, unsigned minor)
{
    AUTO_FREE char *tag = xasprintf("cpython-3%u", minor);
    return marks_find_text(file, tag, strlen(tag) + 1).failed ? 0 : 3 << 24 | minor << 16;
}

static uint32_t find_old_version(const struct elf_file *file)
{
    uint32_t version = 0;
    for (unsigned minor = FIRST_WITH_SECTION - 1; minor >= FIRST_WITHOUT_SECTION && !version;
         minor--)
        version = tagged_version(file, minor);
    return version;
}

bool python_recognize(const struct elf_file *file)
{
    GElf_Shdr header;
    // Reading its options takes these, and hardly any other program has the first.
    return elf_file_find_section(file, RUNTIME_SECTION, &header) ||
           (marks_may_be_in(file, (const char *const[]){"wcstok", "wcstol", "nl_langinfo", NULL}) &&
            marks_has_text(file, "<frozen importlib._bootstrap>") && find_old_version(file));
}

static struct reader bytes_of_section(const struct elf_file *file, const char *name,
                                      GElf_Shdr *header)
{
    return elf_file_find_section(file, name, header) ? elf_file_section_bytes(file, header)
                                                     : (struct reader){.failed = true};
}

// As PY_VERSION_HEX, or 0. A version that is told by the size must be in sys.implementation too.
static uint32_t find_version(const struct elf_file *file, struct reader runtime)
{
    size_t size = reader_left(&runtime);
    if (python_table_begins(&runtime))
        return reader_u32(&runtime);
    return tagged_version(file, FIRST_WITH_SECTION + (size >= LEAST_RUNTIME_OF_3_11) +
                                    (size >= LEAST_RUNTIME_OF_3_12));
}

struct loop_search {
    const struct elf_file *file;
    const struct code_segment *segments;
    struct function_bounds *bounds;
    struct code_piece loop;
    size_t tried_tables, loops;
};

static bool is_code(const struct loop_search *search, uint64_t address)
{
    for (size_t i = 0; i < MAX_CODE_SEGMENTS; i++) {
        if (address - search->segments[i].address < search->segments[i].size)
            return true;
    }
    return false;
}

static int compare_words(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

// Compilers move the rare opcodes' code away, so the loop is the function with most of the labels.
static void try_table(struct loop_search *search, struct reader table)
{
    uint64_t labels[OPCODES];
    reader_copy(&table, labels, sizeof(labels));
    uint64_t unused = labels[FIRST_UNUSED_OPCODE];
    qsort(labels, OPCODES, sizeof(*labels), compare_words);
    size_t count = 1, sharing = 0, inside = 0;
    for (size_t i = 1; i < OPCODES; i++) {
        if (labels[i] != labels[count - 1])
            labels[count++] = labels[i];
        else
            sharing += labels[i] != unused;
    }
    struct code_piece function;
    search->tried_tables++;
    if (count < LEAST_LABELS || sharing > MAX_SHARING_OPCODES ||
        !function_bounds_find(search->bounds, labels[count / 2], &function))
        return;
    for (size_t i = 0; i < count; i++)
        inside += labels[i] >= function.start && labels[i] < function.end;
    if (inside >= LEAST_LABELS && function.start != search->loop.start) {
        search->loop = function;
        search->loops++;
    }
}

static bool shares_unused_labels(struct reader table)
{
    reader_seek(&table, FIRST_UNUSED_OPCODE * sizeof(uint64_t));
    uint64_t label = reader_u64(&table);
    for (size_t i = FIRST_UNUSED_OPCODE; i < LAST_UNUSED_OPCODE; i++) {
        if (reader_u64(&table) != label)
            return false;
    }
    return true;
}

static void search_words(struct loop_search *search, struct reader words)
{
    const size_t size = OPCODES * sizeof(uint64_t);
    for (size_t run = 0; reader_left(&words) && search->tried_tables < MAX_TRIED_TABLES;) {
        run = is_code(search, reader_u64(&words)) ? run + 1 : 0;
        if (run < OPCODES || words.failed)
            continue;
        struct reader table = reader_of(words.data + words.position - size, size);
        if (shares_unused_labels(table)) {
            try_table(search, table);
            // The same table also fits at the next few words.
            run -= LAST_UNUSED_OPCODE - FIRST_UNUSED_OPCODE;
        }
    }
}

// Some linkers leave an address only in its relocation.
static void relocate(const struct elf_file *file, uint64_t address, uint8_t *bytes, size_t size)
{
    GElf_Shdr header;
    if (!elf_file_find_section(file, ".rela.dyn", &header))
        return;
    struct elf_relocations table = elf_relocations_in(file, &header);
    for (size_t i = 0; i < table.count; i++) {
        struct elf_relocation relocation = elf_relocations_get(&table, i);
        uint64_t offset = relocation.place - address;
        if (!relocation.symbol && offset < size && size - offset >= sizeof(relocation.addend))
            memcpy(bytes + offset, &relocation.addend, sizeof(relocation.addend));
    }
}

static void search_section(struct loop_search *search, const char *name)
{
    GElf_Shdr header;
    struct reader words = bytes_of_section(search->file, name, &header);
    AUTO_FREE uint8_t *copy = NULL;
    if (reader_left(&words) && header.sh_flags & SHF_WRITE && words.size <= MAX_RELOCATED_SIZE) {
        copy = xmemdup(words.data, words.size);
        relocate(search->file, header.sh_addr, copy, words.size);
        words = reader_of(copy, words.size);
    }
    search_words(search, words);
}

// Empty if there is no such table, as in a build with a switch, or if another interpreter has one.
static struct code_piece find_loop(const struct elf_file *file, const struct symbol_lookup *lookup)
{
    CLEANUP(function_bounds_freep) struct function_bounds *bounds = function_bounds_open(file);
    struct loop_search search = {.file = file, .segments = lookup->segments, .bounds = bounds};
    search_section(&search, ".data.rel.ro");
    search_section(&search, ".rodata");
    search_section(&search, ".data");
    return search.loops == 1 ? search.loop : (struct code_piece){0};
}

static void stand_in(struct found_symbol *symbol, uint64_t address, struct reader bytes)
{
    symbol->address = address;
    symbol->size = reader_left(&bytes);
    symbol->byte_count = MIN(symbol->size, MAX_SYMBOL_BYTES);
    reader_copy(&bytes, symbol->bytes, symbol->byte_count);
}

void python_recover_symbols(const struct elf_file *file, struct symbol_lookup *lookup)
{
    struct found_symbol *found = lookup->symbols;
    GElf_Shdr header;
    struct reader runtime = bytes_of_section(file, RUNTIME_SECTION, &header);
    bool has_section = reader_left(&runtime);
    if (!has_section && found[PYTHON_EVAL].address)
        return;
    if (has_section && !found[PYTHON_RUNTIME].address)
        stand_in(&found[PYTHON_RUNTIME], header.sh_addr, runtime);
    if (!found[PYTHON_VERSION].address) {
        uint32_t version = has_section ? find_version(file, runtime) : find_old_version(file);
        // Only its bytes are used.
        if (version || !found[PYTHON_NEW_IN_3_10].address)
            stand_in(&found[PYTHON_VERSION], UINT64_MAX, reader_of(&version, sizeof(version)));
    }
    if (!found[PYTHON_EVAL].address) {
        struct code_piece loop = find_loop(file, lookup);
        found[PYTHON_EVAL].address = loop.start;
        found[PYTHON_EVAL].size = loop.end - loop.start;
    }
}
