// Runs in a worker.
#include <ctype.h>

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

// The variable is hidden. This function only loads it, to call pthread_getspecific().
static uint64_t find_key(const struct elf_file *file)
{
    GElf_Sym getter;
    if (!symbol_find(file, "tsrm_get_ls_cache", &getter))
        return 0;
    struct reader code = elf_file_at_address(file, getter.st_value);
    code = reader_slice(&code, getter.st_size);
    for (uint64_t page = 0; reader_left(&code);) {
        uint64_t address = getter.st_value + code.position;
        if (file->header.e_machine == EM_X86_64) {
            struct reader ahead = code;
            reader_u8(&code);
            if (reader_u16(&ahead) == 0x3d8b) // mov N(%rip),%edi
                return address + 6 + (int32_t)reader_u32(&ahead);
            continue;
        }
        uint32_t word = reader_u32(&code);
        uint64_t pages = (word >> 5 & 0x7ffff) << 2 | (word >> 29 & 3), low = word >> 10 & 0xfff;
        if ((word & 0x9f000000) == 0x90000000) // adrp
            page = (address & ~0xfffULL) + ((int64_t)(pages << 43) >> 31);
        else if (page && (word & 0xffc0001f) == 0xb9400000) // ldr w0
            return page + low * sizeof(uint32_t);
    }
    return 0;
}

void php_examine(const struct elf_file *file, struct symbol_lookup *lookup)
{
    struct php_build build = {.version = find_version(file), .key = find_key(file)};
    memcpy(lookup->facts, &build, sizeof(build));
}
