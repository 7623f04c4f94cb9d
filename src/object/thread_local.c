#include "object/thread_local.h"

#include "object/lookup.h"
#include "object/relocations.h"

// On arm64 the blocks follow two words at the thread pointer.
#define ARM64_CONTROL_BLOCK_SIZE 16
// A getter may check its stack, and call __tls_get_addr().
#define MAX_GETTER_SIZE 96

static enum tls_model model_of(const struct elf_file *file, uint32_t type)
{
    bool is_x86 = file->header.e_machine == EM_X86_64;
    if (type == (is_x86 ? R_X86_64_TPOFF64 : R_AARCH64_TLS_TPREL))
        return TLS_OFFSET_SLOT;
    if (type == (is_x86 ? R_X86_64_DTPMOD64 : R_AARCH64_TLS_DTPMOD))
        return TLS_MODULE_SLOT;
    return type == (is_x86 ? R_X86_64_TLSDESC : R_AARCH64_TLSDESC) ? TLS_DESCRIPTOR : TLS_UNKNOWN;
}

struct wanted_slot {
    uint64_t address; // or 0 for the best
    bool is_by_name;  // it must name the symbol whose value is `symbol`
    uint64_t symbol;
};

// A slot that leads into the file's own block. Its `offset` leads on to the start of the block.
// `*variable` is the offset that the slot itself is for.
static struct tls_place find_slot(const struct elf_file *file, struct wanted_slot wanted,
                                  uint64_t *variable)
{
    struct tls_place best = {0};
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (!gelf_getshdr(section, &header))
            continue;
        struct elf_relocations table = elf_relocations_in(file, &header);
        for (size_t i = 0; i < table.count; i++) {
            struct elf_relocation relocation = elf_relocations_get(&table, i);
            enum tls_model model = model_of(file, relocation.type);
            if (!model || (wanted.address && relocation.place != wanted.address) ||
                (best.model && best.model <= model))
                continue;
            GElf_Sym symbol = elf_symbols_get(&table.symbols, relocation.symbol);
            if ((relocation.symbol && symbol.st_shndx == SHN_UNDEF) ||
                (wanted.is_by_name && (!relocation.symbol || symbol.st_value != wanted.symbol)))
                continue;
            *variable = symbol.st_value + relocation.addend;
            best = (struct tls_place){model, relocation.place,
                                      model == TLS_MODULE_SLOT ? 0 : -*variable};
            if (model == TLS_MODULE_SLOT && !relocation.symbol) {
                struct reader next = elf_file_at_address(file, relocation.place + sizeof(uint64_t));
                *variable = reader_u64(&next);
            }
        }
    }
    return best;
}

struct tls_place tls_place_of_offset(const struct elf_file *file, uint64_t offset)
{
    const GElf_Phdr *block = NULL;
    VEC_FOREACH (segment, &file->segments)
        block = segment->p_type == PT_TLS ? segment : block;
    if (!block)
        return (struct tls_place){0};
    uint64_t variable;
    struct tls_place place = find_slot(file, (struct wanted_slot){0}, &variable);
    // The linker has resolved those of an executable, whose block comes first.
    if (!place.model) {
        uint64_t mask = MAX(block->p_align, 1) - 1;
        place.model = TLS_STATIC;
        place.offset =
            file->header.e_machine == EM_X86_64
                ? -(block->p_memsz + (-(block->p_vaddr + block->p_memsz) & mask))
                : ARM64_CONTROL_BLOCK_SIZE + ((block->p_vaddr - ARM64_CONTROL_BLOCK_SIZE) & mask);
    }
    place.offset += offset;
    return place;
}

struct tls_place tls_place_of_shared(const struct elf_file *file, uint64_t offset)
{
    uint64_t variable;
    struct tls_place place =
        find_slot(file, (struct wanted_slot){.is_by_name = true, .symbol = offset}, &variable);
    if (!place.model)
        return tls_place_of_offset(file, offset);
    if (place.model == TLS_MODULE_SLOT)
        return (struct tls_place){.model = TLS_INDEX_SLOT, .slot = place.slot};
    place.offset += offset;
    return place;
}

struct tls_place tls_place_of_symbol(const struct elf_file *file, const char *name)
{
    GElf_Sym symbol;
    return symbol_find(file, name, &symbol) && GELF_ST_TYPE(symbol.st_info) == STT_TLS
               ? tls_place_of_offset(file, symbol.st_value)
               : (struct tls_place){0};
}

static struct tls_place place_in_slot(const struct elf_file *file, uint64_t slot)
{
    uint64_t variable = 0;
    struct tls_place place = slot
                                 ? find_slot(file, (struct wanted_slot){.address = slot}, &variable)
                                 : (struct tls_place){0};
    place.offset += variable;
    return place;
}

// Takes an instruction that ends with a number of 32 bits, if it comes next.
static bool take_x86(struct reader *code, const char *start, size_t size, int64_t *number)
{
    struct reader ahead = *code;
    const void *bytes = reader_bytes(&ahead, size);
    *number = (int32_t)reader_u32(&ahead);
    if (ahead.failed || memcmp(bytes, start, size) != 0)
        return false;
    *code = ahead;
    return true;
}
#define TAKE_X86(code, start, number) take_x86(code, start, sizeof(start) - 1, number)

// Compilers use %rax for all of it, but for the argument of __tls_get_addr().
static struct tls_place read_x86_getter(const struct elf_file *file, struct reader code,
                                        uint64_t address)
{
    struct tls_place place = {0};
    for (int64_t number; reader_left(&code);) {
        if (TAKE_X86(&code, "\x64\x48\x8b\x04\x25", &number) || // mov %fs:N,%rax
            TAKE_X86(&code, "\x48\xc7\xc0", &number)) {         // mov $N,%rax
            place.model = place.model ?: TLS_STATIC;
            place.offset += number < 0 ? number : 0;
        } else if (TAKE_X86(&code, "\x48\x8b\x05", &number) || // mov N(%rip),%rax
                   TAKE_X86(&code, "\x48\x8d\x05", &number) || // lea N(%rip),%rax
                   TAKE_X86(&code, "\x48\x8d\x3d", &number)) { // lea N(%rip),%rdi
            struct tls_place found = place_in_slot(file, address + code.position + number);
            place = found.model ? found : place;
        } else if (TAKE_X86(&code, "\x48\x8b\x80", &number) || // mov N(%rax),%rax
                   TAKE_X86(&code, "\x48\x8d\x80", &number) || // lea N(%rax),%rax
                   TAKE_X86(&code, "\x48\x05", &number)) {     // add $N,%rax
            place.offset += number;
        } else if (!TAKE_X86(&code, "\xe8", &number) && reader_u8(&code) == 0xc3) { // call, ret
            return place.model == TLS_STATIC && !place.offset ? (struct tls_place){0} : place;
        }
    }
    return (struct tls_place){0};
}

// Follows what is added to a page's address, which leads to a slot, and to the thread pointer.
static struct tls_place read_arm64_getter(const struct elf_file *file, struct reader code,
                                          uint64_t address)
{
    struct tls_place place = {0};
    uint64_t pages[32] = {0};
    uint32_t from_thread = 0; // a bit for each register
    for (; reader_left(&code) >= sizeof(uint32_t); address += sizeof(uint32_t)) {
        uint32_t word = reader_u32(&code), out = word & 31, base = word >> 5 & 31;
        bool is_load = (word & 0xffc00000) == 0xf9400000;
        if (word == 0xd65f03c0) // ret
            return place;
        if ((word & ~31U) == 0xd53bd040) { // mrs from tpidr_el0
            place.model = place.model ?: TLS_STATIC;
            from_thread |= 1U << out;
        } else if ((word & 0x9f000000) == 0x90000000) { // adrp
            uint64_t count = (word >> 5 & 0x7ffff) << 2 | (word >> 29 & 3);
            pages[out] = (address & ~0xfffULL) + ((int64_t)(count << 43) >> 31);
        } else if (is_load || (word & 0xff800000) == 0x91000000) { // or add
            uint64_t number = (word >> 10 & 0xfff) << (is_load ? 3 : word >> 22 & 1 ? 12 : 0);
            struct tls_place found = place_in_slot(file, pages[base] ? pages[base] + number : 0);
            if (found.model)
                place = found;
            else if (from_thread >> base & 1)
                place.offset += number;
            uint32_t carried = is_load ? 0 : from_thread >> base & 1;
            from_thread = (from_thread & ~(1U << out)) | carried << out;
            pages[out] = 0;
        } else if ((word & 0xffe0fc00) == 0x8b000000) { // add of two registers
            from_thread |= ((from_thread >> base | from_thread >> (word >> 16 & 31)) & 1) << out;
        }
    }
    return (struct tls_place){0};
}

struct tls_place tls_place_of_getter(const struct elf_file *file, uint64_t address)
{
    struct reader code = elf_file_at_address(file, address);
    code = reader_slice(&code, MIN(reader_left(&code), MAX_GETTER_SIZE));
    return file->header.e_machine == EM_X86_64 ? read_x86_getter(file, code, address)
                                               : read_arm64_getter(file, code, address);
}

uint64_t tls_key_of_getter(const struct elf_file *file, const char *name)
{
    GElf_Sym getter;
    if (!symbol_find(file, name, &getter))
        return 0;
    struct reader code = elf_file_at_address(file, getter.st_value);
    code = reader_slice(&code, getter.st_size);
    for (uint64_t page = 0; reader_left(&code);) {
        uint64_t address = getter.st_value + code.position;
        if (file->header.e_machine == EM_X86_64) {
            struct reader ahead = code;
            reader_u8(&code);
            if (reader_u16(&ahead) == 0x3d8b) // mov N(%rip),%edi
                return address + 6 + (int32_t)reader_u32(&ahead);
            continue;
        }
        uint32_t word = reader_u32(&code);
        uint64_t pages = (word >> 5 & 0x7ffff) << 2 | (word >> 29 & 3), low = word >> 10 & 0xfff;
        if ((word & 0x9f000000) == 0x90000000) // adrp
            page = (address & ~0xfffULL) + ((int64_t)(pages << 43) >> 31);
        else if (page && (word & 0xffc0001f) == 0xb9400000) // ldr w0
            return page + low * sizeof(uint32_t);
    }
    return 0;
}
