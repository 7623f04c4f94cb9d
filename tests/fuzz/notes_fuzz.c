// Any bytes as ELF notes, and as an ELF file: its headers, build ID, debug link and symbols.
#include "fuzz.h"
#include "library/build_ids.h"
#include "object/debug_file.h"
#include "object/lookup.h"

// Offers the file as its own debug file, once.
static int offer_input(void *context, struct debug_query *query)
{
    const struct reader *input = context;
    REQUIRE(memchr(query->link, '\0', sizeof(query->link)));
    return query->cursor++ ? -1 : fuzz_file(input->data, input->size);
}

static void look_up_symbols(const struct elf_file *file)
{
    static const char *const names[] = {"early", "total", "first_import"};
    AUTO_FREE struct symbol_lookup *lookup = xcalloc(1, symbol_lookup_size(ARRAY_SIZE(names)));
    symbol_lookup_fill(lookup, file, names, ARRAY_SIZE(names));
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        REQUIRE(lookup->symbols[i].byte_count <= MAX_SYMBOL_BYTES);
    uint64_t bias;
    symbol_lookup_bias(lookup, MIB, 0, file->image.size, &bias);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader input = reader_of(data, size);
    for (size_t alignment = 4; alignment <= 8; alignment *= 2) {
        struct build_id id;
        if (build_id_from_notes(input, alignment, &id))
            REQUIRE(id.size && id.size <= MAX_BUILD_ID_SIZE);
    }
    AUTO_CLOSE int fd = fuzz_file(data, size);
    struct build_id unmapped = {0};
    build_id_read(fd, &unmapped);
    REQUIRE(unmapped.size <= MAX_BUILD_ID_SIZE);

    AUTO_FREE void *copy = NULL;
    CLEANUP(elf_file_freep) struct elf_file *file = fuzz_elf(data, size, &copy);
    if (!file)
        return 0;
    REQUIRE(debug_contents_of(file).build_id.size <= MAX_BUILD_ID_SIZE);
    look_up_symbols(file);
    struct debug_source source = {.open = offer_input, .context = &input};
    CLEANUP(elf_file_freep) struct elf_file *separate = debug_file_open(file, &source);
    REQUIRE(!separate || build_id_equal(&separate->build_id, &file->build_id));
    return 0;
}
