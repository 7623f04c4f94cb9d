// Runs in a worker.
#include <ctype.h>

#include "code/effects.h"
#include "object/thread_local.h"
#include "runtime/beam/layout.h"

// The functions that are searched are much shorter.
#define MAX_SEARCHED_CODE (2 * KIB)
#define CALL_SIZE 5
#define ARM64_CALL 0x94000000
#define ARM64_DISTANCE 0x03ffffff

_Static_assert(sizeof(struct beam_build) <= MAX_RUNTIME_FACTS, "it is kept as a file's facts");

// "Erlang/OTP 27%s [erts-15.2] [64-bit] ... [jit:ns%s]" is the format of the shell's banner.
static void read_banner(const struct elf_file *file, const char *section_name,
                        struct beam_build *build)
{
    static const char start[] = "Erlang/OTP ";
    GElf_Shdr section;
    if (!elf_file_find_section(file, section_name, &section))
        return;
    struct reader data = elf_file_section_bytes(file, &section);
    while (reader_left(&data)) {
        const uint8_t *found =
            memmem(data.data + data.position, reader_left(&data), start, strlen(start));
        if (!found)
            return;
        reader_seek(&data, found - data.data + strlen(start));
        const char *banner = reader_string(&data);
        if (!isdigit((uint8_t)banner[0]) || !isdigit((uint8_t)banner[1]) ||
            !strstr(banner, "[erts-"))
            continue;
        build->release = (banner[0] - '0') * 10 + banner[1] - '0';
        build->has_jit = strstr(banner, "[jit") != NULL;
        build->is_instrumented = strstr(banner, "[lock-") || strstr(banner, "-compiled]");
        return;
    }
}

static struct program code_at(const struct elf_file *file, uint64_t address, uint64_t size)
{
    struct reader code = elf_file_at_address(file, address);
    size = MIN(MIN(size, MAX_SEARCHED_CODE), reader_left(&code));
    return (struct program){
        .arch = arch_of_task(false), .bytes = reader_slice(&code, size), .address = address};
}

static struct program code_of(const struct elf_file *file, const char *name)
{
    GElf_Sym symbol;
    return symbol_find(file, name, &symbol) ? code_at(file, symbol.st_value, symbol.st_size)
                                            : code_at(file, 0, 0);
}

static bool uses_offset(const struct elf_file *file, const char *function, int32_t offset)
{
    struct program code = code_of(file, function);
    struct effect_reader reader;
    effect_reader_start(&reader, &code, code.address);
    while (reader.address - code.address < code.bytes.size) {
        struct effects effects;
        effect_reader_next(&reader, &effects);
        for (size_t i = 0; i < effects.move_count; i++) {
            if (effects.moves[i].offset == offset && effects.moves[i].base != code.arch->sp)
                return true;
        }
    }
    return false;
}

// Reads an instruction, and returns the address of the variable that it takes; or 0.
static uint64_t read_address(struct effect_reader *reader, struct effects *effects)
{
    const struct effect_reader before = *reader;
    const struct program *code = reader->program;
    struct reader bytes = reader_at(&code->bytes, reader->address - code->address);
    effect_reader_next(reader, effects);
    if (code->arch == &arch_x86_64) {
        bool is_lea = (reader_uint(&bytes, 3) & 0xc7fffb) == 0x058d48; // lea N(%rip),%r..
        return is_lea ? reader->address + (int32_t)reader_u32(&bytes) : 0;
    }
    const struct move *move = effects->moves;
    bool adds_to_page =
        effects->move_count == 1 && move->kind == MOVE_ADD && before.known >> move->base & 1;
    return adds_to_page ? before.constants[move->base] + move->offset : 0;
}

// The variable is static. This function does little but search it, itself or in its first callee.
static uint64_t find_ranges(const struct elf_file *file)
{
    GElf_Sym ranges, index;
    if (symbol_find(file, "r", &ranges) && ranges.st_size == BEAM_CODE_INDEXES * BEAM_RANGES_SIZE)
        return ranges.st_value;
    if (!symbol_find(file, "the_active_code_index", &index))
        return 0;
    struct program code = code_of(file, "erts_remove_from_ranges");
    struct effect_reader reader;
    effect_reader_start(&reader, &code, code.address);
    for (bool may_enter = true; reader.address - code.address < code.bytes.size;) {
        struct effects effects;
        uint64_t address = read_address(&reader, &effects);
        if (address && address != index.st_value)
            return address;
        if (effects.flow == FLOW_CALL && may_enter) {
            may_enter = false;
            code = code_at(file, effects.target, MAX_SEARCHED_CODE);
            effect_reader_start(&reader, &code, code.address);
        } else if (effects.flow == FLOW_RETURN) {
            break;
        }
    }
    return 0;
}

// On arm64 the caller's stack pointer is known only if process_main() jumps to the JIT.
static uint64_t find_arm64_return(const struct elf_file *file, uint64_t main, struct reader text,
                                  uint64_t address)
{
    struct program code = code_of(file, "process_main");
    struct effect_reader reader;
    struct effects effects = {0};
    effect_reader_start(&reader, &code, code.address);
    while (flow_goes_on(effects.flow) && effects.flow != FLOW_INDIRECT_CALL)
        effect_reader_next(&reader, &effects);
    while (effects.flow == FLOW_INDIRECT_JUMP && !text.failed) {
        uint32_t call = ARM64_CALL | ((main - address - text.position) >> 2 & ARM64_DISTANCE);
        if (reader_u32(&text) == call)
            return address + text.position;
    }
    return 0;
}

// Its only caller is static.
static uint64_t find_return_from_main(const struct elf_file *file)
{
    GElf_Sym main;
    GElf_Shdr section;
    if (!symbol_find(file, "process_main", &main) ||
        !elf_file_find_section(file, ".text", &section))
        return 0;
    struct reader code = elf_file_section_bytes(file, &section);
    if (file->header.e_machine == EM_AARCH64)
        return find_arm64_return(file, main.st_value, code, section.sh_addr);
    while (reader_left(&code) >= CALL_SIZE) {
        const uint8_t *call = memchr(code.data + code.position, 0xe8, reader_left(&code));
        if (!call)
            break;
        reader_seek(&code, call - code.data + 1);
        struct reader operand = code;
        uint64_t next = section.sh_addr + (call - code.data) + CALL_SIZE;
        if (next + (int32_t)reader_u32(&operand) == main.st_value)
            return next;
    }
    return 0;
}

static enum beam_convention find_convention(const struct elf_file *file)
{
    GElf_Sym symbol;
    if (file->header.e_machine == EM_AARCH64)
        return BEAM_IN_X20;
    return symbol_find(file, "erts_frame_layout", &symbol) ? BEAM_IN_RSP : BEAM_IN_RBP;
}

void beam_examine(const struct elf_file *file, struct symbol_lookup *lookup)
{
    struct beam_build build = {0};
    read_banner(file, ".data", &build);
    if (!build.release)
        read_banner(file, ".rodata", &build);
    build.convention = find_convention(file);
    struct beam_layout layout;
    if (beam_find_layout(build.release, build.convention, &layout) &&
        file->header.e_machine == arch_of_task(false)->machine) {
        build.fits_layout =
            uses_offset(file, "erts_lookup_function_info", layout.module_functions) &&
            uses_offset(file, "erts_lookup_function_info", BEAM_MODULE_LINES) &&
            uses_offset(file, "erts_printable_return_address", layout.process_heap_end) &&
            uses_offset(file, "erts_program_counter_info", layout.process_resumes_at) &&
            uses_offset(file, "erts_stack_dump", BEAM_PROCESS_STACK_TOP);
        build.ranges = find_ranges(file);
        build.scheduler_key = tls_key_of_getter(file, "erts_get_scheduler_data");
        build.main_returns_to = find_return_from_main(file);
    }
    memcpy(lookup->facts, &build, sizeof(build));
}
