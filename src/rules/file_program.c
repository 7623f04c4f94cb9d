#include "rules/file_program.h"

#include "base/text.h"
#include "object/symbols.h"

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

struct relocation {
    uint64_t place, symbol, addend;
};

static size_t entry_size(const struct program *program)
{
    // Only i386 keeps addends in the places themselves.
    return program->arch->word_size == 8 ? sizeof(Elf64_Rela) : sizeof(Elf32_Rel);
}

static struct relocation relocation_at(const struct program *program, const struct reader *table,
                                       size_t index)
{
    size_t word = program->arch->word_size;
    struct reader entry = reader_at(table, index * entry_size(program));
    uint64_t place = reader_uint(&entry, word), info = reader_uint(&entry, word);
    return (struct relocation){.place = place,
                               .symbol = word == 8 ? ELF64_R_SYM(info) : ELF32_R_SYM(info),
                               .addend = word == 8 ? reader_u64(&entry) : 0};
}

// Linkers put the relocations without a symbol first, and there may be millions of those.
static void read_relocations(struct file_program *code, const GElf_Shdr *section, size_t *budget)
{
    const struct program *program = &code->program;
    struct reader table = elf_file_section_bytes(code->file, section);
    struct elf_symbols symbols = elf_symbols_in_section(code->file, section->sh_link);
    size_t count = reader_left(&table) / entry_size(program), first = 0;
    // Those of the PLT name a section, and have no such order.
    if (!section->sh_info) {
        first = COUNT_LEADING(i, count, !relocation_at(program, &table, i).symbol);
        code->relative = reader_at(&table, 0);
        code->relative.size = first * entry_size(program);
    }
    for (size_t i = first; i < count && *budget; i++, --*budget) {
        struct relocation relocation = relocation_at(program, &table, i);
        GElf_Sym symbol = elf_symbols_get(&symbols, relocation.symbol);
        if (never_returns(elf_symbols_name(&symbols, &symbol)))
            u64map_put(&code->dead_ends, relocation.place, code);
        else if (symbol.st_shndx != SHN_UNDEF && GELF_ST_TYPE(symbol.st_info) == STT_FUNC &&
                 symbol.st_value)
            // NOLINTNEXTLINE(performance-no-int-to-ptr): the map's values are pointers
            u64map_put(&code->own_links, relocation.place, (void *)symbol.st_value);
    }
}

static bool section_at(const struct elf_file *file, size_t index, GElf_Shdr *section)
{
    return index < MAX_SECTIONS && gelf_getshdr(elf_getscn(file->elf, index), section);
}

static void read_imports(struct file_program *code)
{
    size_t budget = MAX_SYMBOL_RELOCATIONS;
    GElf_Shdr section;
    code->has_read_imports = true;
    for (size_t i = 1; section_at(code->file, i, &section); i++) {
        if (section.sh_flags & SHF_ALLOC &&
            section.sh_type == (code->program.arch->word_size == 8 ? SHT_RELA : SHT_REL))
            read_relocations(code, &section, &budget);
    }
}

static bool follow_link(void *context, uint64_t word, uint64_t *target)
{
    struct file_program *code = context;
    const struct program *program = &code->program;
    if (!code->has_read_imports)
        read_imports(code);
    uint64_t address = (uintptr_t)u64map_get(&code->own_links, word);
    GElf_Shdr table;
    // Rust calls its own functions this way. Elsewhere, such a word is a variable.
    if (!address && elf_file_find_section(code->file, ".got", &table) &&
        word - table.sh_addr < table.sh_size) {
        size_t before = COUNT_LEADING(i, code->relative.size / entry_size(program),
                                      relocation_at(program, &code->relative, i).place < word);
        struct relocation relocation = relocation_at(program, &code->relative, before);
        address = relocation.place == word ? relocation.addend : 0;
    }
    if (address - program->address < program->bytes.size)
        *target = address;
    return !u64map_get(&code->dead_ends, word);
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
                                    .offset_table = has_table ? table.sh_addr : 0,
                                    .follow_link = follow_link,
                                    .context = code};
        return address - start < end - start;
    }
    return false;
}

void file_program_free(struct file_program *code)
{
    u64map_free(&code->dead_ends);
    u64map_free(&code->own_links);
}
