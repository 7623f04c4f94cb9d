#include "probe/heap_finder.h"

#include "base/text.h"
#include "object/go_heap_layout.h"
#include "object/go_table.h"
#include "object/symbols.h"
#include "probe/operands.h"

#ifdef __aarch64__
#define OWN_MACHINE EM_AARCH64
#define NOP_SIZE 4
#define NOP 0xd503201f
#define BREAKPOINT 0xd42000a0
#else
#define OWN_MACHINE EM_X86_64
#define NOP_SIZE 1
#define NOP 0x90
#define BREAKPOINT 0xcc
#endif

#define USDT_NOTE_TYPE 3

// The second is libdatadog's, from which OpenTelemetry's design comes.
static const char *const PROVIDERS[] = {"otel_memory", "ddheap"};

// A recent kernel would turn a longer one into a call, which writes to the red zone. While another
// profiler is attached, its breakpoint is in this mapping of the file too.
static bool is_nop(const struct elf_file *file, uint64_t address)
{
    struct reader code = elf_file_at_address(file, address);
    uint64_t instruction = reader_uint(&code, NOP_SIZE);
    return address % NOP_SIZE == 0 && (instruction == NOP || instruction == BREAKPOINT);
}

// Returns false for a heap probe that cannot be used.
static bool take_note(const struct elf_file *file, struct reader note, uint64_t base,
                      struct heap_traits *traits)
{
    uint64_t address = reader_u64(&note), linked_base = reader_u64(&note);
    uint64_t semaphore = reader_u64(&note), semaphore_offset = 0;
    const char *provider = reader_string(&note), *name = reader_string(&note);
    struct heap_site site = {.is_free = text_equal(name, "free")};
    if (!text_is_among(provider, PROVIDERS, ARRAY_SIZE(PROVIDERS)) ||
        (!site.is_free && !text_equal(name, "alloc")))
        return true;
    // prelink moves a file, and leaves its notes as they were.
    uint64_t shift = base && linked_base ? base - linked_base : 0;
    if (!is_nop(file, address + shift) ||
        !elf_file_offset_of(file, address + shift, &site.offset) ||
        (semaphore && !elf_file_offset_of(file, semaphore + shift, &semaphore_offset)) ||
        semaphore_offset > UINT32_MAX ||
        !operands_parse(reader_string(&note), OWN_MACHINE, site.arguments,
                        site.is_free ? 1 : ARGUMENT_COUNT))
        return false;
    site.semaphore = semaphore_offset;
    // A linker that folds equal functions keeps the notes of both.
    for (size_t i = 0; i < traits->site_count; i++) {
        if (traits->sites[i].offset == site.offset)
            return true;
    }
    if (traits->site_count == MAX_HEAP_SITES)
        return false;
    traits->sites[traits->site_count++] = site;
    return true;
}

static void find_sites(const struct elf_file *file, struct heap_traits *traits)
{
    GElf_Shdr header;
    if (!elf_file_find_section(file, ".note.stapsdt", &header))
        return;
    struct reader notes = elf_file_section_bytes(file, &header);
    uint64_t base = elf_file_find_section(file, ".stapsdt.base", &header) ? header.sh_addr : 0;
    while (reader_left(&notes) && !traits->is_unusable) {
        uint64_t name_size = reader_u32(&notes), size = reader_u32(&notes);
        uint32_t type = reader_u32(&notes);
        reader_bytes(&notes, roundup(name_size, 4));
        struct reader note = reader_slice(&notes, roundup(size, 4));
        traits->is_unusable = type == USDT_NOTE_TYPE && !take_note(file, note, base, traits);
    }
    // With some of the frees missing, what they free would look leaked.
    if (traits->is_unusable)
        traits->site_count = 0;
}

static bool has_soname(const struct elf_file *file, const GElf_Phdr *dynamic)
{
    struct reader entries = elf_file_at_address(file, dynamic->p_vaddr);
    for (uint64_t tag; (tag = reader_u64(&entries)) != DT_NULL; reader_u64(&entries)) {
        if (tag == DT_SONAME)
            return true;
    }
    return false;
}

static bool exports_malloc(const struct elf_file *file)
{
    struct elf_symbols symbols = elf_symbols_of_type(file, SHT_DYNSYM);
    struct elf_symbol_hash hash = elf_symbol_hash_of(file);
    return hash.bucket_count &&
           elf_symbol_hash_find(&hash, &symbols, "malloc").st_shndx != SHN_UNDEF;
}

static enum go_samples judge_go(const struct elf_file *file)
{
    uint32_t version = go_version_of(file);
    if (!version)
        return GO_SAMPLES_NOT_GO;
    CLEANUP(go_table_freep) struct go_table *table = go_table_open(file);
    if (!table || version < FIRST_READABLE_GO || version > LAST_READABLE_GO)
        return GO_SAMPLES_UNKNOWN_FORMAT;
    // The linker looks for the same two, the first from Go 1.23 on.
    struct go_function reader;
    return go_table_find_in_runtime(table, "memProfileInternal", &reader) ||
                   go_table_find_in_runtime(table, "MemProfile", &reader)
               ? GO_SAMPLES_TAKEN
               : GO_SAMPLES_OFF;
}

void heap_find_traits(const struct elf_file *file, struct heap_traits *traits)
{
    memset(traits, 0, sizeof(*traits));
    traits->is_foreign =
        file->header.e_machine != OWN_MACHINE || file->header.e_ident[EI_CLASS] != ELFCLASS64;
    if (traits->is_foreign)
        return;
    bool has_loader = false;
    VEC_FOREACH (segment, &file->segments) {
        has_loader |= segment->p_type == PT_INTERP;
        traits->is_library |= segment->p_type == PT_DYNAMIC && has_soname(file, segment);
    }
    traits->is_static = !has_loader && !traits->is_library;
    traits->go_samples = judge_go(file);
    traits->has_malloc = exports_malloc(file);
    find_sites(file, traits);
}
