// Runs in a worker.
#include <ctype.h>

#include "object/thread_local.h"
#include "runtime/php/layout.h"

_Static_assert(sizeof(struct php_build) <= MAX_RUNTIME_FACTS, "it is kept as a file's facts");

// The header that PHP adds to its responses is in every build.
static uint64_t find_version(const struct elf_file *file)
{
    static const char header[] = "X-Powered-By: PHP/";
    GElf_Shdr section;
    if (!elf_file_find_section(file, ".rodata", &section))
        return 0;
    struct reader data = elf_file_section_bytes(file, &section);
    const uint8_t *found =
        reader_left(&data) ? memmem(data.data, data.size, header, strlen(header)) : NULL;
    if (!found)
        return 0;
    reader_seek(&data, found - data.data + strlen(header));
    uint8_t major = reader_u8(&data), dot = reader_u8(&data), minor = reader_u8(&data);
    bool is_sound = isdigit(major) && dot == '.' && isdigit(minor) && !isdigit(reader_u8(&data));
    return is_sound ? (major - '0') * 100 + minor - '0' : 0;
}

void php_examine(const struct elf_file *file, struct symbol_lookup *lookup)
{
    struct php_build build = {.version = find_version(file),
                              .key = tls_key_of_getter(file, "tsrm_get_ls_cache")};
    memcpy(lookup->facts, &build, sizeof(build));
}
