#include "runtime/ruby/build.h"

#include "code/effects.h"

_Static_assert(sizeof(struct ruby_build) <= MAX_RUNTIME_FACTS, "it is kept as a file's facts");

#define WORD sizeof(uint64_t)
// The functions that are read here have at most 3 KiB, or a few times that without optimization.
#define MAX_FUNCTION_SIZE (16 * KIB)
// It has 17 KiB or more, and nothing else that vm_exec() calls has half of that.
#define MIN_CORE_SIZE (10 * KIB)
// The table of symbols starts out with the count of the built-in ones, 238 to 251.
#define MIN_BUILT_IN_SYMBOLS 232
#define MAX_BUILT_IN_SYMBOLS 255
// The collector's state is about 1,100 to 1,400 bytes into the VM.
#define MIN_HEAP_OFFSET 512

static struct reader read_variable(const struct elf_file *file, const char *name)
{
    GElf_Sym symbol;
    return symbol_find(file, name, &symbol) ? elf_file_at_address(file, symbol.st_value)
                                            : (struct reader){.failed = true};
}

static uint64_t address_of(const struct elf_file *file, const char *name)
{
    GElf_Sym symbol;
    return symbol_find(file, name, &symbol) ? symbol.st_value : 0;
}

static void find_version(const struct elf_file *file, struct ruby_build *build)
{
    struct reader numbers = read_variable(file, "ruby_api_version");
    build->version = reader_u32(&numbers) * 100ULL;
    build->version += reader_u32(&numbers);
    struct reader patch_level = read_variable(file, "ruby_patchlevel");
    build->is_preview = (int32_t)reader_u32(&patch_level) < 0;
}

static void find_context(const struct elf_file *file, struct ruby_build *build)
{
    build->context = tls_place_of_symbol(file, "ruby_current_ec");
    build->context_words = 1;
    if (build->context.model)
        return;
    build->context = tls_place_of_offset(file, 0);
    VEC_FOREACH (segment, &file->segments) {
        if (segment->p_type == PT_TLS)
            build->context_words = segment->p_memsz / WORD;
    }
}

struct function {
    struct program program;
    struct effect_reader reader;
};

static void open_function(struct function *function, const struct elf_file *file,
                          struct code_piece piece)
{
    struct reader code = elf_file_at_address(file, piece.start);
    function->program = (struct program){
        .arch = arch_of_machine(file->header.e_machine),
        .bytes = reader_slice(&code, MIN(piece.end - piece.start, MAX_FUNCTION_SIZE)),
        .address = piece.start};
    effect_reader_start(&function->reader, &function->program, piece.start);
}

static void open_exported(struct function *function, const struct elf_file *file, const char *name)
{
    GElf_Sym symbol;
    if (!symbol_find(file, name, &symbol))
        symbol = (GElf_Sym){0};
    open_function(function, file,
                  (struct code_piece){symbol.st_value, symbol.st_value + symbol.st_size});
}

static bool is_inside(const struct function *function, uint64_t address)
{
    return address - function->program.address < reader_left(&function->program.bytes);
}

static bool next_instruction(struct function *function, struct effects *effects)
{
    if (!function->program.arch || !is_inside(function, function->reader.address))
        return false;
    effect_reader_next(&function->reader, effects);
    return true;
}

// From 3.3 on it is hidden. To call it is the last thing that this function does.
static uint64_t find_loop(const struct elf_file *file)
{
    uint64_t found = address_of(file, "rb_vm_exec");
    if (found)
        return found;
    struct function caller;
    open_exported(&caller, file, "rb_iseq_eval_main");
    for (struct effects effects; next_instruction(&caller, &effects);) {
        if (effects.flow == FLOW_JUMP && !is_inside(&caller, effects.target))
            return effects.target;
        if (effects.flow == FLOW_RETURN)
            return found;
        if (effects.flow == FLOW_CALL)
            found = effects.target;
    }
    return 0;
}

static struct code_piece function_at(struct function_bounds *bounds, uint64_t start)
{
    struct code_piece piece;
    return function_bounds_find(bounds, start, &piece) && piece.start == start
               ? piece
               : (struct code_piece){0};
}

static void find_interpreter(const struct elf_file *file, struct ruby_build *build)
{
    CLEANUP(function_bounds_freep) struct function_bounds *bounds = function_bounds_open(file);
    struct code_piece loop = function_at(bounds, find_loop(file));
    struct function function;
    open_function(&function, file, loop);
    uint64_t largest = MIN_CORE_SIZE;
    for (struct effects effects; next_instruction(&function, &effects);) {
        if (effects.flow != FLOW_CALL)
            continue;
        struct code_piece callee = function_at(bounds, effects.target);
        if (callee.end - callee.start > largest) {
            largest = callee.end - callee.start;
            build->core = callee;
            build->loop = loop;
        }
    }
}

// Without its symbol, it is the only variable that begins with such a count and two null pointers.
static uint64_t find_symbols(const struct elf_file *file)
{
    uint64_t found = address_of(file, "ruby_global_symbols");
    GElf_Shdr section;
    if (found || !elf_file_find_section(file, ".data", &section))
        return found;
    struct reader data = elf_file_section_bytes(file, &section);
    while (reader_left(&data) >= 3 * WORD) {
        uint64_t address = section.sh_addr + data.position, count = reader_u64(&data);
        struct reader rest = data;
        if (count < MIN_BUILT_IN_SYMBOLS || count > MAX_BUILT_IN_SYMBOLS || reader_u64(&rest) ||
            reader_u64(&rest))
            continue;
        if (found)
            return 0;
        found = address;
    }
    return found;
}

// The offset differs between patch releases. A build whose collector can be swapped for another
// calls out here, and has none.
static uint64_t find_heap(const struct elf_file *file)
{
    struct function getter;
    open_exported(&getter, file, "rb_during_gc");
    uint64_t found = 0;
    for (struct effects effects; next_instruction(&getter, &effects);) {
        if (flow_is_call(effects.flow) || effects.flow == FLOW_INDIRECT_JUMP ||
            (effects.flow == FLOW_JUMP && !is_inside(&getter, effects.target)))
            return 0;
        // On arm64, a load from the global offset table comes first.
        for (const struct move *move = effects.moves; move < effects.moves + effects.move_count;
             move++) {
            if (move->kind == MOVE_LOAD && move->offset >= MIN_HEAP_OFFSET)
                found = move->offset;
        }
    }
    return found;
}

void ruby_examine(const struct elf_file *file, struct symbol_lookup *lookup)
{
    struct ruby_build build = {.symbols = find_symbols(file),
                               .vm_heap = find_heap(file),
                               .zjit = address_of(file, "rb_zjit_entry")};
    find_version(file, &build);
    find_context(file, &build);
    find_interpreter(file, &build);
    memcpy(lookup->facts, &build, sizeof(build));
}
