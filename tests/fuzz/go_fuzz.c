// Any bytes as a Go program: its function table, inlined calls and the rules made from them.
#include "code/global_loads.h"
#include "object/go_table.h"
#include "rules.h"

#define FRAME_CAPACITY 8
#define LOOKUPS 128

static void check_address(const struct elf_file *file, const struct go_table *table,
                          uint64_t address)
{
    struct go_function function;
    if (!go_table_find(table, address, &function))
        return;
    REQUIRE(function.start <= address && address < function.end);
    struct go_frame frames[FRAME_CAPACITY];
    size_t count = go_table_frames(table, &function, address, frames, FRAME_CAPACITY);
    REQUIRE(count >= 1 && count <= FRAME_CAPACITY);
    struct reader code = elf_file_at_address(file, function.start);
    code = reader_slice(&code, MIN(function.end - function.start, reader_left(&code)));
    AUTO_FREE global_load_list loads = {0};
    global_loads_find(address % 2 ? EM_X86_64 : EM_AARCH64, code, function.start, &loads);
    // Reading the strings to their ends shows that they lie within the file.
    for (size_t i = 0; i < count; i++)
        REQUIRE(strlen(frames[i].name) + strlen(frames[i].file) < SIZE_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE void *copy = NULL;
    CLEANUP(elf_file_freep) struct elf_file *file = fuzz_elf(data, size, &copy);
    CLEANUP(go_table_freep) struct go_table *table = file ? go_table_open(file) : NULL;
    if (!table)
        return 0;
    for (uint64_t i = 0; i < LOOKUPS; i++)
        check_address(file, table, file->header.e_entry + 3 * i);
    check_rules_of(TAKE_PTR(file));
    return 0;
}
