#include "probe/code.h"

#include <dwarf.h>

#include "base/text.h"
#include "object/symbols.h"

#define MAX_SYMBOLS (8 * MIB)

static int compare_symbols(const void *a, const void *b)
{
    const struct code_symbol *left = a, *right = b;
    if (left->address != right->address)
        return COMPARE(left->address, right->address);
    return COMPARE(right->size, left->size);
}

static void read_symbols(struct code *code, const struct elf_file *file, uint32_t table)
{
    struct elf_symbols symbols = elf_symbols_of_type(file, table);
    for (size_t i = 0; i < MIN(symbols.count, MAX_SYMBOLS); i++) {
        GElf_Sym symbol = elf_symbols_get(&symbols, i);
        const char *name = elf_symbols_name(&symbols, &symbol);
        int type = GELF_ST_TYPE(symbol.st_info);
        if (*name && symbol.st_shndx != SHN_UNDEF && (type == STT_FUNC || type == STT_GNU_IFUNC) &&
            code_contains(code, symbol.st_value))
            vec_push(&code->symbols, (struct code_symbol){symbol.st_value, symbol.st_size, name,
                                                          type == STT_GNU_IFUNC});
    }
}

static uint64_t address_of_symbol(const struct elf_file *file, const char *name)
{
    struct elf_symbols symbols = elf_symbols_of_type(file, SHT_SYMTAB);
    for (size_t i = 0; i < MIN(symbols.count, MAX_SYMBOLS); i++) {
        GElf_Sym symbol = elf_symbols_get(&symbols, i);
        if (text_equal(elf_symbols_name(&symbols, &symbol), name))
            return symbol.st_value;
    }
    return 0;
}

// Each row of these tables starts with the distance to an instruction that kprobes refuse.
static void read_kernel_tables(struct code *code)
{
    static const struct {
        const char *start, *stop;
        size_t row_size;
        bool has_target;
    } tables[] = {
        {"__start___jump_table", "__stop___jump_table", 16, true},
        {"__start___ex_table", "__stop___ex_table", 12, false},
        {"__start_static_call_sites", "__stop_static_call_sites", 8, false},
    };
    for (size_t t = 0; t < ARRAY_SIZE(tables); t++) {
        uint64_t stop = address_of_symbol(code->file, tables[t].stop);
        for (uint64_t row = address_of_symbol(code->file, tables[t].start); row < stop;
             row += tables[t].row_size) {
            struct reader reader = elf_file_at_address(code->file, row);
            uint64_t address = row + (int32_t)reader_u32(&reader);
            uint64_t target = row + 4 + (int32_t)reader_u32(&reader);
            if (reader.failed)
                break;
            u64map_put(&code->patched, address, code);
            if (tables[t].has_target && target)
                u64map_put(&code->static_jumps, address, (void *)target);
        }
    }
}

struct code *code_new(const struct elf_file *file, const struct elf_file *debug_file, Dwarf *dwarf,
                      struct error *error)
{
    const struct arch *arch = arch_of_machine(file->header.e_machine);
    if (!arch) {
        error_set(error, ENOTSUP, "probes work on x86-64, i386 and arm64 code only");
        return NULL;
    }
    struct code *code = NEW(struct code);
    code->file = file;
    code->arch = arch;
    read_symbols(code, file, SHT_SYMTAB);
    if (!code->symbols.count && debug_file)
        read_symbols(code, debug_file, SHT_SYMTAB);
    if (!code->symbols.count)
        read_symbols(code, file, SHT_DYNSYM);
    vec_sort(&code->symbols, compare_symbols);
    code->eh_frame = dwarf_getcfi_elf(file->elf);
    code->debug_frame = dwarf ? dwarf_getcfi(dwarf) : NULL;
    code->is_go = elf_file_find_section(file, ".go.buildinfo", &(GElf_Shdr){0});
    if (elf_file_find_section(file, "__ksymtab", &(GElf_Shdr){0}))
        code->kernel_text = address_of_symbol(file, "_stext");
    if (code->kernel_text)
        read_kernel_tables(code);
    return code;
}

void code_free(struct code *code)
{
    vec_free(&code->symbols);
    dwarf_cfi_end(code->eh_frame);
    u64map_free(&code->patched);
    u64map_free(&code->static_jumps);
    free(code);
}

bool code_contains(const struct code *code, uint64_t address)
{
    // Linkers leave 0 or 1 as the address of code that they have discarded.
    VEC_FOREACH (segment, &code->file->segments) {
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
            address - segment->p_vaddr < segment->p_filesz)
            return address >= sizeof(GElf_Ehdr);
    }
    return false;
}

const struct code_symbol *code_symbol_at(const struct code *code, uint64_t address)
{
    size_t before = COUNT_LEADING(i, code->symbols.count, code->symbols.items[i].address < address);
    bool found = before < code->symbols.count && code->symbols.items[before].address == address;
    return found ? &code->symbols.items[before] : NULL;
}

void code_symbol_ranges(const struct code *code, const struct code_symbol *symbol, range_list *out)
{
    vec_push(out, (struct address_range){symbol->address, symbol->address + symbol->size});
    VEC_FOREACH (other, &code->symbols) {
        const char *suffix = text_after(other->name, symbol->name);
        if (suffix && text_after(suffix, ".cold"))
            vec_push(out, (struct address_range){other->address, other->address + other->size});
    }
}

// Against speculation, compilers replace returns and indirect jumps with jumps to thunks.
static void see_through_thunk(const struct code *code, struct instruction *instruction)
{
    const struct code_symbol *symbol = code_symbol_at(code, instruction->target);
    if (!symbol || instruction->kind != INSTRUCTION_JUMP)
        return;
    if (text_ends_with(symbol->name, "_return_thunk"))
        instruction->kind = INSTRUCTION_RETURN;
    else if (text_after(symbol->name, "__x86_indirect_thunk"))
        instruction->kind = INSTRUCTION_INDIRECT_JUMP;
}

static void apply_kernel_patches(const struct code *code, struct instruction *instruction)
{
    uint64_t target = (uint64_t)u64map_get(&code->static_jumps, instruction->address);
    if (target) {
        instruction->kind = INSTRUCTION_BRANCH;
        instruction->target = target;
    }
    // WARN() traps and goes on. A call through a pointer at a fixed place is a paravirtual
    // operation, which the kernel replaces with other instructions as it boots.
    if (instruction->kind == INSTRUCTION_STOP && instruction->size == 2)
        instruction->kind = INSTRUCTION_PLAIN;
    // x86 unwinds a kprobe's stack from one byte past it, which is wrong after a short push.
    if (u64map_get(&code->patched, instruction->address) ||
        (instruction->kind == INSTRUCTION_PLAIN && instruction->size == 1) ||
        instruction->kind == INSTRUCTION_INDIRECT_JUMP ||
        (instruction->kind == INSTRUCTION_CALL && !code_contains(code, instruction->target)))
        instruction->is_probeable = false;
}

bool code_decode(const struct code *code, uint64_t address, uint64_t limit, struct instruction *out)
{
    struct reader rest = elf_file_at_address(code->file, address);
    struct reader bytes = reader_slice(&rest, MIN(limit - address, reader_left(&rest)));
    if (!decoder_read(code->arch, bytes, address, out))
        return false;
    see_through_thunk(code, out);
    if (code->kernel_text)
        apply_kernel_patches(code, out);
    return true;
}

struct frame_rule code_frame_rule(const struct code *code, uint64_t address)
{
    uint16_t machine = code->file->header.e_machine;
    unsigned sp = machine == EM_X86_64 ? 7 : machine == EM_386 ? 4 : 31;
    unsigned fp = machine == EM_X86_64 ? 6 : machine == EM_386 ? 5 : 29;
    AUTO_FREE Dwarf_Frame *frame = NULL;
    Dwarf_Op *steps;
    size_t count;
    if ((dwarf_cfi_addrframe(code->eh_frame, address, &frame) != 0 &&
         dwarf_cfi_addrframe(code->debug_frame, address, &frame) != 0) ||
        dwarf_frame_cfa(frame, &steps, &count) != 0 || count != 1 || steps->atom != DW_OP_bregx ||
        (steps->number != sp && steps->number != fp))
        return (struct frame_rule){.base = FRAME_UNKNOWN};
    return (struct frame_rule){steps->number == sp ? FRAME_FROM_SP : FRAME_FROM_FP, steps->number2};
}

struct frame_rule code_boundary_frame_rule(const struct code *code)
{
    uint16_t machine = code->file->header.e_machine;
    return (struct frame_rule){FRAME_FROM_SP, machine == EM_X86_64 ? 8 : machine == EM_386 ? 4 : 0};
}

bool code_has_frame(const struct code *code, uint64_t address)
{
    struct frame_rule rule = code_frame_rule(code, address),
                      boundary = code_boundary_frame_rule(code);
    return rule.base != FRAME_UNKNOWN && memcmp(&rule, &boundary, sizeof(rule)) != 0;
}
