// Any bytes as an ELF file: symbols, PLT, DWARF and Go's table. They are its .dwp or .dwo too.
#include "fuzz.h"
#include "symbol/symbolizer.h"

#define LOOKUPS_PER_SEGMENT 64

static int open_input(void *context, struct debug_query *query)
{
    const struct reader *input = context;
    bool is_split = query->kind == DEBUG_PACKAGE || query->kind == DEBUG_SPLIT;
    return is_split && !query->cursor++ ? fuzz_file(input->data, input->size) : -1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE void *copy = NULL;
    CLEANUP(elf_file_freep) struct elf_file *file = fuzz_elf(data, size, &copy);
    if (!file)
        return 0;
    struct reader input = reader_of(data, size);
    struct symbolizer_options options = {.level = SYMBOLS_FULL,
                                         .finds_starts = true,
                                         .debug = {.open = open_input, .context = &input}};
    CLEANUP(symbolizer_freep) struct symbolizer *symbolizer = symbolizer_open(file, &options);
    VEC_FOREACH (segment, &file->segments) {
        for (uint64_t i = 0; segment->p_flags & PF_X && i < LOOKUPS_PER_SEGMENT; i++) {
            uint64_t offset =
                (segment->p_offset + segment->p_filesz / LOOKUPS_PER_SEGMENT * i) % size;
            struct symbol_answer answer = symbolizer_lookup(symbolizer, offset);
            REQUIRE(answer.offsets.start <= offset && offset < answer.offsets.end);
            REQUIRE(answer.start <= offset);
            REQUIRE(answer.count <= MAX_INLINE_DEPTH);
        }
    }
    return 0;
}
