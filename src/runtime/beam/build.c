// Runs in a worker.
#include <ctype.h>

#include "code/effects.h"
#include "object/thread_local.h"
#include "runtime/beam/layout.h"

// The functions that are searched are much shorter.
#define MAX_SEARCHED_CODE (2 * KIB)
#define CALL_SIZE 5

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
        .arch = &arch_x86_64, .bytes = reader_slice(&code, size), .address = address};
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
        if (effects.move_count == 1 && effects.moves[0].offset == offset)
            return true;
    }
    return false;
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
        struct reader bytes = reader_at(&code.bytes, reader.address - code.address);
        struct effects effects;
        effect_reader_next(&reader, &effects);
        bool is_lea = (reader_uint(&bytes, 3) & 0xc7fffb) == 0x058d48; // lea N(%rip),%r..
        uint64_t address = reader.address + (int32_t)reader_u32(&bytes);
        if (is_lea && address != index.st_value)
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

// Its only caller is static.
static uint64_t find_return_from_main(const struct elf_file *file)
{
    GElf_Sym main;
    GElf_Shdr section;
    if (!symbol_find(file, "process_main", &main) ||
        !elf_file_find_section(file, ".text", &section))
        return 0;
    struct reader code = elf_file_section_bytes(file, &section);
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

void beam_examine(const struct elf_file *file, struct symbol_lookup *lookup)
{
    struct beam_build build = {0};
    read_banner(file, ".data", &build);
    if (!build.release)
        read_banner(file, ".rodata", &build);
    const struct beam_layout *layout = beam_layout_of(build.release);
    if (layout && file->header.e_machine == EM_X86_64) {
        build.fits_layout =
            uses_offset(file, "erts_lookup_function_info", layout->module_functions) &&
            uses_offset(file, "erts_lookup_function_info", BEAM_MODULE_LINES) &&
            uses_offset(file, "erts_printable_return_address", layout->process_heap_end) &&
            uses_offset(file, "erts_program_counter_info", layout->process_resumes_at) &&
            uses_offset(file, "erts_stack_dump", BEAM_PROCESS_STACK_TOP);
        build.ranges = find_ranges(file);
        build.scheduler_key = tls_key_of_getter(file, "erts_get_scheduler_data");
        build.main_returns_to = find_return_from_main(file);
    }
    memcpy(lookup->facts, &build, sizeof(build));
}
