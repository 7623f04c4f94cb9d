#include "runtime/v8/layout.h"

_Static_assert(sizeof(struct v8_constants) <= MAX_RUNTIME_FACTS, "it is kept as a file's facts");

#define PREFIX "v8dbg_"

// Those of Node.js 18, 20, 22, 24, 25 and 26.
static const struct v8_version versions[] = {
    {.major = 10,
     .minor = 2,
     .bytecode_positions = 32,
     .stream_header = 128,
     .code_data = 16,
     .code_positions = 24,
     .code_size = 40,
     .data_literals = 2,
     .data_function = 6,
     .data_inlinings = 7,
     .instance_to_script = {208, 40},
     .wasm_code_size = 32,
     .wasm_code_index = 48},
    {.major = 11,
     .minor = 3,
     .bytecode_positions = 32,
     .stream_header = 16,
     .code_data = 16,
     .code_positions = 24,
     .code_start = 40,
     .code_size = 56,
     .data_literals = 2,
     .data_function = 6,
     .data_inlinings = 7,
     .instance_to_script = {208, 32},
     .wasm_code_size = 24,
     .wasm_code_index = 44},
    {.major = 12,
     .minor = 4,
     .bytecode_positions = 24,
     .stream_header = 32,
     .code_data = 8,
     .code_positions = 16,
     .code_start = 40,
     .code_size = 52,
     .data_literals = 2,
     .data_function = 6,
     .data_inlinings = 7,
     .instance_to_script = {160, 32, 32},
     .wasm_code_size = 24,
     .wasm_code_index = 44},
    {.major = 13,
     .minor = 6,
     .bytecode_positions = 24,
     .stream_header = 32,
     .code_data = 8,
     .code_positions = 16,
     .code_start = 40,
     .code_size = 56,
     .data_literals = 3,
     .data_function = 7,
     .data_inlinings = 8,
     .instance_to_script = {152, 32, 32},
     .wasm_code_size = 32,
     .wasm_code_index = 56,
     .has_bare_maglev = true,
     .has_slot_count = true,
     .scope_start = 32},
    {.major = 14,
     .minor = 1,
     .bytecode_positions = 24,
     .stream_header = 32,
     .code_data = 8,
     .code_positions = 16,
     .code_start = 40,
     .code_size = 56,
     .data_literals = 3,
     .data_function = 7,
     .data_inlinings = 8,
     .instance_to_script = {152, 32, 32},
     .wasm_code_size = 32,
     .wasm_code_index = 56,
     .has_slot_count = true,
     .scope_start = 32,
     .has_position_flags = true},
    {.major = 14,
     .minor = 6,
     .bytecode_positions = 24,
     .stream_header = 32,
     .code_data = 8,
     .code_positions = 16,
     .code_start = 40,
     .code_size = 56,
     .data_literals = 3,
     .data_function = 7,
     .data_inlinings = 8,
     .instance_to_script = {104, 32, 32},
     .wasm_code_size = 32,
     .wasm_code_index = 56,
     .has_slot_count = true,
     .scope_start = 32,
     .has_position_flags = true},
};

struct search {
    const struct elf_file *file;
    struct v8_constants found;
};

static uint16_t value_of(const struct elf_file *file, const GElf_Sym *symbol)
{
    struct reader bytes = elf_file_at_address(file, symbol->st_value);
    return reader_u16(&bytes);
}

// A name ends with a type, which differs between versions.
static void note_constant(void *context, const char *name, const GElf_Sym *symbol)
{
    struct search *search = context;
#define NOTE(field, start)                                                                         \
    if (!strncmp(name, PREFIX start, strlen(PREFIX start)) && !strstr(name, "Log2"))               \
        search->found.field = value_of(search->file, symbol);
    V8_CONSTANTS(NOTE)
    V8_LATER_CONSTANTS(NOTE)
}

void v8_examine(const struct elf_file *file, struct symbol_lookup *lookup)
{
    struct search search = {.file = file};
    symbol_visit(file, PREFIX, note_constant, &search);
    GElf_Sym symbol;
    if (symbol_find(file, "_ZN2v88internal7Version6major_E", &symbol))
        search.found.major = value_of(file, &symbol);
    if (symbol_find(file, "_ZN2v88internal7Version6minor_E", &symbol))
        search.found.minor = value_of(file, &symbol);
    memcpy(lookup->facts, &search.found, sizeof(search.found));
}

const struct v8_version *v8_version_of(const struct v8_constants *constants)
{
#define HAS(field, name) &&constants->field
    // Electron, for one, compresses its pointers.
    bool is_sound = constants->tagged_size == V8_WORD V8_CONSTANTS(HAS);
    for (size_t i = 0; is_sound && i < ARRAY_SIZE(versions); i++) {
        if (versions[i].major == constants->major && versions[i].minor == constants->minor)
            return &versions[i];
    }
    return NULL;
}
