// Any bytes as an ELF file: symbols, PLT, DWARF and Go's table. Seed it with small programs.
#include "symbol/symbolizer.h"

#define LOOKUPS_PER_SEGMENT 64

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE void *copy = size ? xmemdup(data, size) : NULL;
    CLEANUP(elf_file_freep) struct elf_file *file = elf_file_from_memory(copy, size, NULL);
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
            if (offset < answer.offsets.start || offset >= answer.offsets.end ||
                answer.count > MAX_INLINE_DEPTH)
                abort();
        }
    }
    return 0;
}
