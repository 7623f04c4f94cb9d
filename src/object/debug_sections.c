#include "object/debug_sections.h"

#include <libdeflate.h>
#include <zstd.h>

#include "base/text.h"

// A small file can claim any size.
#define MAX_INFLATED_SIZE GIB
#define COMPRESSED_WITH_ZSTD 2

DEFINE_CLEANUP(struct libdeflate_decompressor *, libdeflate_free_decompressor)

static bool is_among(const char *suffix, const char *const *needed)
{
    while (*needed && !text_equal(suffix, *needed))
        needed++;
    return *needed;
}

static bool inflate(uint32_t method, struct reader *packed, void *out, size_t size)
{
    size_t packed_size = reader_left(packed);
    const void *bytes = reader_bytes(packed, packed_size);
    if (method == COMPRESSED_WITH_ZSTD)
        return ZSTD_decompress(out, size, bytes, packed_size) == size;
    CLEANUP(libdeflate_free_decompressorp)
    struct libdeflate_decompressor *zlib = libdeflate_alloc_decompressor();
    return zlib && libdeflate_zlib_decompress(zlib, bytes, packed_size, out, size, NULL) ==
                       LIBDEFLATE_SUCCESS;
}

static bool fail(enum debug_notice *problem, enum debug_notice cause)
{
    *problem = cause;
    return false;
}

static bool reserve(struct debug_sections *sections, uint64_t size, enum debug_notice *problem)
{
    if (size > MAX_INFLATED_SIZE - sections->size)
        return fail(problem, NOTICE_TOO_LARGE);
    sections->size += size;
    return true;
}

bool debug_section_point_at(Elf_Scn *section, struct reader bytes)
{
    // Which of the two libdw asks for depends on its version.
    Elf_Data *forms[] = {elf_getdata(section, NULL), elf_rawdata(section, NULL)};
    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        if (!forms[i])
            return false;
        forms[i]->d_buf = (void *)bytes.data;
        forms[i]->d_size = bytes.size;
    }
    return true;
}

static bool replace(struct debug_sections *sections, struct elf_file *file, Elf_Scn *section,
                    GElf_Shdr *header, enum debug_notice *problem)
{
    size_t word = file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    struct reader packed = elf_file_section_bytes(file, header);
    uint32_t method = reader_uint(&packed, word);
    uint64_t size = reader_uint(&packed, word);
    reader_uint(&packed, word); // alignment
    if (packed.failed)
        return fail(problem, NOTICE_DAMAGED_DWARF);
    if (method != ELFCOMPRESS_ZLIB && method != COMPRESSED_WITH_ZSTD)
        return fail(problem, NOTICE_COMPRESSION);
    if (!reserve(sections, size, problem))
        return false;
    void *bytes = malloc(size + 1);
    if (!bytes)
        return fail(problem, NOTICE_TOO_LARGE);
    vec_push(&sections->inflated, bytes);
    header->sh_flags &= ~SHF_COMPRESSED;
    header->sh_addralign = 1;
    if (!gelf_update_shdr(section, header) || !inflate(method, &packed, bytes, size) ||
        !debug_section_point_at(section, reader_of(bytes, size)))
        return fail(problem, NOTICE_DAMAGED_DWARF);
    ((char *)bytes)[size] = '\0';
    elf_file_release_pages(file);
    return true;
}

// In the format of ".zdebug_" sections, which are left to libelf.
static uint64_t old_inflated_size(const struct elf_file *file, const GElf_Shdr *header)
{
    struct reader bytes = elf_file_section_bytes(file, header);
    reader_u32(&bytes); // "ZLIB"
    return __builtin_bswap64(reader_u64(&bytes));
}

// What follows ".debug_" or ".zdebug_" in the section's name, or NULL.
static const char *suffix_of(const struct elf_file *file, Elf_Scn *section, GElf_Shdr *header,
                             bool *is_old)
{
    size_t names;
    const char *name = elf_getshdrstrndx(file->elf, &names) == 0 && gelf_getshdr(section, header)
                           ? elf_strptr(file->elf, names, header->sh_name)
                           : NULL;
    if (!name || header->sh_type == SHT_NOBITS)
        return NULL;
    *is_old = text_after(name, ".zdebug_");
    return text_after(name, *is_old ? ".zdebug_" : ".debug_");
}

bool debug_sections_prepare(struct debug_sections *sections, struct elf_file *file,
                            const char *const *needed, enum debug_notice *problem)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        bool is_old;
        const char *suffix = suffix_of(file, section, &header, &is_old);
        if (!suffix)
            continue;
        // A section that lies outside the file would make libdw give up on all.
        if (!is_among(suffix, needed) || elf_file_section_bytes(file, &header).failed) {
            header.sh_type = SHT_NOBITS;
            gelf_update_shdr(section, &header);
        } else if (header.sh_flags & SHF_COMPRESSED) {
            if (!replace(sections, file, section, &header, problem))
                return false;
        } else if (is_old) {
            if (!reserve(sections, old_inflated_size(file, &header), problem))
                return false;
            elf_compress_gnu(section, 0, 0);
        }
    }
    return true;
}

void debug_sections_free(struct debug_sections *sections)
{
    VEC_FOREACH (bytes, &sections->inflated)
        free(*bytes);
    vec_free(&sections->inflated);
    free(sections->copied_info);
}

bool debug_section_next(const struct elf_file *file, const char *suffix, Elf_Scn **section,
                        struct reader *bytes)
{
    GElf_Shdr header;
    bool is_old;
    while ((*section = elf_nextscn(file->elf, *section)) &&
           !text_equal(suffix_of(file, *section, &header, &is_old), suffix))
        continue;
    Elf_Data *data = elf_getdata(*section, NULL);
    *bytes = data && data->d_buf ? reader_of(data->d_buf, data->d_size) : (struct reader){0};
    return *section;
}

struct reader debug_section_bytes(const struct elf_file *file, const char *suffix)
{
    struct reader bytes;
    debug_section_next(file, suffix, &(Elf_Scn *){NULL}, &bytes);
    return bytes;
}

void debug_sections_patch_info(struct debug_sections *sections, const struct elf_file *file,
                               uint64_t offset, uint32_t value)
{
    Elf_Scn *section = NULL;
    struct reader info;
    debug_section_next(file, "info", &section, &info);
    if (offset > info.size || info.size - offset < sizeof(value))
        return;
    if (!sections->copied_info && reserve(sections, info.size, &(enum debug_notice){0})) {
        sections->copied_info = xmemdup(info.data, info.size);
        debug_section_point_at(section, reader_of(sections->copied_info, info.size));
    }
    if (sections->copied_info)
        memcpy((char *)sections->copied_info + offset, &value, sizeof(value));
}
