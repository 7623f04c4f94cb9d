// Any bytes as ELF notes, and as an ELF file: its headers, build ID, debug link and symbols.
#include "fuzz.h"
#include "library/build_ids.h"
#include "object/debug_file.h"
#include "object/lookup.h"
#include "object/thread_local.h"

// Offers the file as its own debug file, once.
static int offer_input(void *context, struct debug_query *query)
{
    const struct reader *input = context;
    REQUIRE(memchr(query->link, '\0', sizeof(query->link)));
    return query->cursor++ ? -1 : fuzz_file(input->data, input->size);
}

static void look_up_symbols(const struct elf_file *file)
{
    static const char groups[] = "absent \n\nearly total first_import \n";
    AUTO_FREE struct symbol_match *match = symbol_match_find(file, groups);
    if (!match)
        return;
    size_t size = symbol_match_size(match->name_count);
    AUTO_FREE struct symbol_match *checked = symbol_match_check(reader_of(match, size), groups);
    REQUIRE(checked && memcmp(checked, match, size) == 0);
    tls_place_of_symbol(file, "total");
    tls_place_of_offset(file, 0);
    tls_place_of_getter(file, match->lookup.symbols[0].address);
    uint64_t bias;
    symbol_lookup_bias(&match->lookup, MIB, 0, file->image.size, &bias);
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
