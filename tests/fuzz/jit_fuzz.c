// Any bytes as a perf map and as a jitdump file, read in pieces while the file grows.
#include "fuzz.h"
#include "runtime/jit/code_map.h"

static bool take_entry(void *map, const struct jit_entry *entry)
{
    REQUIRE(entry->name_size <= MAX_JIT_NAME);
    AUTO_FREE range_set ended = {0};
    code_map_add(map, entry, &ended);
    const struct runtime_function *function = code_map_find(map, entry->start);
    REQUIRE(!function || strlen(function->name) <= 2 * (size_t)MAX_JIT_NAME);
    struct unwind_data data;
    REQUIRE(!code_map_find_unwind_data(map, entry->start, &data) || data.start <= entry->start);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static jit_parser *const parsers[] = {perf_map_parse, jitdump_parse};
    for (size_t i = 0; i < ARRAY_SIZE(parsers); i++) {
        size_t memory = 0;
        struct code_map map = {.shared_memory = &memory};
        struct jit_cursor cursor = {0};
        for (size_t third = 1; third <= 3; third++) {
            size_t written = size * third / 3;
            if (cursor.offset < written)
                parsers[i](&cursor, reader_of(data + cursor.offset, written - cursor.offset),
                           take_entry, &map);
        }
        code_map_clear(&map);
        REQUIRE(memory == 0);
    }
    return 0;
}
