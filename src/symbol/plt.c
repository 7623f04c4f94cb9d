#include "symbol/plt.h"

#include "object/relocations.h"

#define X86_STUB_SIZE 16
#define X86_SHORT_STUB_SIZE 8

#define ARM64_BTI_C 0xd503245f
#define ARM64_BR_X17 0xd61f0220
#define ARM64_MAX_STUB_SIZE 24

void plt_init(struct plt *plt, const struct elf_file *file)
{
    static const char *const names[ARRAY_SIZE(plt->sections)] = {".plt", ".plt.sec", ".plt.got",
                                                                 ".plt.bnd", ".iplt"};
    *plt = (struct plt){.file = file};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (elf_file_find_section(file, names[i], &plt->sections[plt->section_count]))
            plt->section_count++;
    }
    GElf_Shdr got;
    if (elf_file_find_section(file, ".got", &got))
        plt->got = plt->mold_got = got.sh_addr;
    if (elf_file_find_section(file, ".got.plt", &got))
        plt->got = got.sh_addr;
}

static bool skip_bytes(struct reader *code, const char *bytes)
{
    size_t size = strlen(bytes);
    return reader_left(code) >= size && memcmp(code->data + code->position, bytes, size) == 0 &&
           reader_bytes(code, size);
}

// The slot of the stub that starts at `start`, or 0.
static uint64_t decode_x86(const struct plt *plt, uint64_t start, bool *is_short)
{
    struct reader code = elf_file_at_address(plt->file, start);
    bool is_i386 = plt->file->header.e_machine == EM_386;
    skip_bytes(&code, is_i386 ? "\xf3\x0f\x1e\xfb" : "\xf3\x0f\x1e\xfa"); // endbr
    if (skip_bytes(&code, is_i386 ? "\xb9" : "\x41\xbb"))                 // mold: mov $index
        reader_u32(&code);
    skip_bytes(&code, "\xf2");                                // bnd
    bool uses_ebx = is_i386 && skip_bytes(&code, "\xff\xa3"); // jmp *slot(%ebx)
    if (!uses_ebx && !skip_bytes(&code, "\xff\x25"))          // jmp *slot, or *slot(%rip)
        return 0;
    uint64_t slot = (int32_t)reader_u32(&code);
    if (!is_i386)
        slot += start + code.position;
    bool is_mold = skip_bytes(&code, "\xcc");
    if (uses_ebx)
        slot += is_mold ? plt->mold_got : plt->got;
    bool is_padded = is_mold ? skip_bytes(&code, "\xcc")
                             : skip_bytes(&code, "\x66\x90") || skip_bytes(&code, "\x90");
    *is_short = is_padded && code.position == X86_SHORT_STUB_SIZE && !skip_bytes(&code, "\xcc");
    return is_i386 ? (uint32_t)slot : slot;
}

static uint64_t x86_slot(const struct plt *plt, uint64_t section, uint64_t address,
                         struct span *span)
{
    bool is_short = false;
    uint64_t start = address - (address - section) % X86_STUB_SIZE;
    uint64_t slot = decode_x86(plt, start, &is_short);
    span_narrow(span, address, start, X86_STUB_SIZE);
    if (!is_short)
        return slot;
    start += X86_SHORT_STUB_SIZE;
    span_cut(span, address, start);
    return address < start ? slot : decode_x86(plt, start, &is_short);
}

static uint32_t arm64_instruction(const struct plt *plt, uint64_t address)
{
    struct reader code = elf_file_at_address(plt->file, address);
    return reader_u32(&code);
}

// A stub is [bti c;] adrp x16, PAGE; ldr x17, [x16, OFFSET]; ...; br x17.
static uint64_t arm64_slot(const struct plt *plt, uint64_t address, struct span *span)
{
    uint64_t at = address & ~3ULL;
    span_narrow(span, address, at, 4);
    if (arm64_instruction(plt, at) == ARM64_BTI_C)
        at += 4;
    for (unsigned back = 0; back < ARM64_MAX_STUB_SIZE; back += 4, at -= 4) {
        uint32_t adrp = arm64_instruction(plt, at), ldr = arm64_instruction(plt, at + 4);
        if (back && adrp == ARM64_BR_X17)
            break;
        if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
            continue;
        uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
        pages -= (pages & 1 << 20) << 1;
        return (at & ~0xfffULL) + (pages << 12) + (ldr >> 10 & 0xfff) * 8;
    }
    return 0;
}

static bool find_relocation(const struct elf_file *file, const GElf_Shdr *section, uint64_t slot,
                            struct plt_target *target)
{
    struct elf_relocations table = elf_relocations_in(file, section);
    for (size_t i = 0; i < table.count; i++) {
        struct elf_relocation relocation = elf_relocations_get(&table, i);
        if (!relocation.place)
            break;
        if (relocation.place != slot)
            continue;
        if (relocation.symbol) {
            GElf_Sym symbol = elf_symbols_get(&table.symbols, relocation.symbol);
            target->name = elf_symbols_name(&table.symbols, &symbol);
        } else {
            struct reader content = elf_file_at_address(file, slot);
            target->resolver =
                table.has_addends ? relocation.addend : reader_uint(&content, table.word_size);
        }
        return true;
    }
    return false;
}

static void find_target(const struct elf_file *file, uint64_t slot, struct plt_target *target)
{
    size_t count = 0;
    elf_getshdrnum(file->elf, &count);
    // Backwards, since the PLT's own relocations follow the others, which can be many.
    while (count-- > 0) {
        GElf_Shdr section;
        if (gelf_getshdr(elf_getscn(file->elf, count), &section) &&
            find_relocation(file, &section, slot, target))
            return;
    }
}

bool plt_find(const struct plt *plt, uint64_t address, struct span *span, struct plt_target *target)
{
    *target = (struct plt_target){0};
    for (size_t i = 0; i < plt->section_count; i++) {
        const GElf_Shdr *section = &plt->sections[i];
        if (section->sh_size > plt->file->image.size)
            continue;
        span_narrow(span, address, section->sh_addr, section->sh_size);
        if (address - section->sh_addr >= section->sh_size)
            continue;
        uint64_t slot = 0;
        if (plt->file->header.e_machine == EM_AARCH64)
            slot = arm64_slot(plt, address, span);
        else if (plt->file->header.e_machine == EM_X86_64 || plt->file->header.e_machine == EM_386)
            slot = x86_slot(plt, section->sh_addr, address, span);
        if (slot)
            find_target(plt->file, slot, target);
        return true;
    }
    return false;
}
