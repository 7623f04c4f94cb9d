#include "rules/file_program.h"

#include "base/text.h"

// Chromium has about 3,000 that name a symbol.
#define MAX_SYMBOL_RELOCATIONS (256 * KIB)
#define MAX_SECTIONS 256

static bool never_returns(const char *name)
{
    static const char *const names[] = {
        "_Exit",
        "_Unwind_Resume",
        "_ZSt10unexpectedv",
        "_ZSt17rethrow_exceptionNSt15__exception_ptr13exception_ptrE",
        "_ZSt21__glibcxx_assert_failPKciS0_S0_",
        "_ZSt9terminatev",
        "__assert_fail",
        "__chk_fail",
        "__cxa_bad_cast",
        "__cxa_bad_typeid",
        "__cxa_call_terminate",
        "__cxa_call_unexpected",
        "__cxa_rethrow",
        "__cxa_throw",
        "__cxa_throw_bad_array_new_length",
        "__libc_start_main",
        "__longjmp_chk",
        "__pthread_unwind_next",
        "__stack_chk_fail",
        "_dl_fatal_printf",
        "_exit",
        "_longjmp",
        "abort",
        "err",
        "errx",
        "exit",
        "longjmp",
        "pthread_exit",
        "quick_exit",
        "siglongjmp",
        "verr",
        "verrx",
    };
    size_t before = COUNT_LEADING(i, ARRAY_SIZE(names), strcmp(names[i], name) < 0);
    // Such as std::__throw_length_error(), in GNU's library and in LLVM's.
    const char *in_std = text_after(name, "_ZSt") ?: text_after(name, "_ZNSt3__1");
    return (before < ARRAY_SIZE(names) && text_equal(names[before], name)) ||
           (in_std && text_after(in_std + strspn(in_std, "0123456789"), "__throw_"));
}

static bool section_at(const struct elf_file *file, size_t index, GElf_Shdr *section)
{
    return index < MAX_SECTIONS && gelf_getshdr(elf_getscn(file->elf, index), section);
}

static void find_relocations(struct file_program *code)
{
    GElf_Shdr section;
    code->has_found_relocations = true;
    for (size_t i = 1; section_at(code->file, i, &section); i++) {
        struct elf_relocations table = elf_relocations_in(code->file, &section);
        // Those of the PLT name a section.
        if (table.count && (section.sh_info || !code->of_data.count))
            *(section.sh_info ? &code->of_plt : &code->of_data) = table;
    }
    // Linkers put the relocations without a symbol first, and there may be millions of those.
    code->relative_count =
        COUNT_LEADING(i, code->of_data.count, !elf_relocations_get(&code->of_data, i).symbol);
    if (elf_file_find_section(code->file, ".got", &section)) {
        code->got_start = section.sh_addr;
        code->got_size = section.sh_size;
    }
}

// Among the first `count`, which are in the order of their places.
static bool search(const struct elf_relocations *table, size_t count, uint64_t place,
                   struct elf_relocation *found)
{
    *found = elf_relocations_get(
        table, COUNT_LEADING(i, count, elf_relocations_get(table, i).place < place));
    return found->place == place;
}

static void add_to_index(struct file_program *code, const struct elf_relocations *table,
                         size_t first, bool only_got)
{
    for (size_t i = first; i < MIN(table->count, first + MAX_SYMBOL_RELOCATIONS); i++) {
        struct elf_relocation relocation = elf_relocations_get(table, i);
        if (relocation.symbol && (!only_got || relocation.place - code->got_start < code->got_size))
            // NOLINTNEXTLINE(performance-no-int-to-ptr): the map's values are pointers
            u64map_put(&code->symbols_by_place, relocation.place, (void *)relocation.symbol);
    }
}

// Most calls go through the PLT, whose relocations are in order but for those of indirect
// functions. So the index is seldom needed.
static struct elf_relocation find_relocation(struct file_program *code, uint64_t word)
{
    struct elf_relocation found;
    // Rust calls its own functions this way. Elsewhere, such a word is a variable.
    bool is_in_got = word - code->got_start < code->got_size;
    if (search(&code->of_plt, code->of_plt.count, word, &found))
        return (struct elf_relocation){.symbol = found.symbol};
    if (is_in_got && search(&code->of_data, code->relative_count, word, &found))
        return found;
    if (!code->has_index) {
        add_to_index(code, &code->of_plt, 0, false);
        add_to_index(code, &code->of_data, code->relative_count, true);
        code->has_index = true;
    }
    return (struct elf_relocation){.symbol = (uintptr_t)u64map_get(&code->symbols_by_place, word)};
}

static bool follow_link(void *context, uint64_t word, uint64_t *target)
{
    struct file_program *code = context;
    if (!code->has_found_relocations)
        find_relocations(code);
    struct elf_relocation relocation = find_relocation(code, word);
    uint64_t address = relocation.addend;
    if (relocation.symbol) {
        const struct elf_symbols *symbols =
            code->of_plt.count ? &code->of_plt.symbols : &code->of_data.symbols;
        GElf_Sym symbol = elf_symbols_get(symbols, relocation.symbol);
        if (never_returns(elf_symbols_name(symbols, &symbol)))
            return false;
        bool is_own = symbol.st_shndx != SHN_UNDEF && GELF_ST_TYPE(symbol.st_info) == STT_FUNC;
        address = is_own ? symbol.st_value : 0;
    }
    if (address && address - code->program.address < code->program.bytes.size)
        *target = address;
    return true;
}

// A segment may hold constants too.
static void narrow_to_sections(const struct elf_file *file, uint64_t *start, uint64_t *end)
{
    uint64_t lowest = *end, highest = *start;
    GElf_Shdr section;
    size_t i = 1;
    for (; section_at(file, i, &section); i++) {
        if (section.sh_flags & SHF_EXECINSTR && section.sh_addr >= *start &&
            section.sh_addr < *end) {
            lowest = MIN(lowest, section.sh_addr);
            highest = MAX(highest, section.sh_addr + MIN(section.sh_size, *end - section.sh_addr));
        }
    }
    if (lowest < highest && i < MAX_SECTIONS) {
        *start = lowest;
        *end = highest;
    }
}

bool file_program_select(struct file_program *code, const struct elf_file *file,
                         const struct arch *arch, uint64_t address)
{
    struct program *program = &code->program;
    if (address - program->address < program->bytes.size)
        return true;
    VEC_FOREACH (segment, &file->segments) {
        struct reader bytes = reader_at(&file->image, segment->p_offset);
        uint64_t start = segment->p_vaddr, size = MIN(segment->p_filesz, reader_left(&bytes));
        uint64_t end = start + size;
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) || address - start >= size ||
            end < start || end > INT64_MAX)
            continue;
        narrow_to_sections(file, &start, &end);
        reader_bytes(&bytes, start - segment->p_vaddr);
        GElf_Shdr table;
        bool has_table = elf_file_find_section(file, ".got.plt", &table) ||
                         elf_file_find_section(file, ".got", &table);
        code->file = file;
        *program = (struct program){.arch = arch,
                                    .bytes = reader_slice(&bytes, end - start),
                                    .address = start,
                                    .is_generated = segment->p_flags & PF_W,
                                    .offset_table = has_table ? table.sh_addr : 0,
                                    .follow_link = follow_link,
                                    .context = code};
        return address - start < end - start;
    }
    return false;
}

void file_program_free(struct file_program *code)
{
    u64map_free(&code->symbols_by_place);
}
