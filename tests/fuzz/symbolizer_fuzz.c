// Any bytes as an ELF file: symbols, PLT, DWARF and Go's table.
#include "fuzz.h"
#include "symbol/symbolizer.h"

#define LOOKUPS_PER_SEGMENT 64

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE void *copy = NULL;
    CLEANUP(elf_file_freep) struct elf_file *file = fuzz_elf(data, size, &copy);
    if (!file)
        return 0;
    CLEANUP(symbolizer_freep)
    struct symbolizer *symbolizer =
        symbolizer_open(file, &(struct symbolizer_options){.level = SYMBOLS_FULL});
    VEC_FOREACH (segment, &file->segments) {
        for (uint64_t i = 0; segment->p_flags & PF_X && i < LOOKUPS_PER_SEGMENT; i++) {
            uint64_t offset =
                (segment->p_offset + segment->p_filesz / LOOKUPS_PER_SEGMENT * i) % size;
            struct symbol_answer answer = symbolizer_lookup(symbolizer, offset);
            REQUIRE(answer.offsets.start <= offset && offset < answer.offsets.end);
            REQUIRE(answer.count <= MAX_INLINE_DEPTH);
        }
    }
    return 0;
}
