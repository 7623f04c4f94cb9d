#include "object/debug_file.h"

#include <zlib.h>

#include "base/file.h"
#include "base/text.h"

// Without a build ID the whole file has to be read, at about 1 GiB a second.
#define MAX_CHECKSUMMED_SIZE (2 * GIB)

void debug_source_notice(const struct debug_source *source, enum debug_notice notice)
{
    if (source->notice)
        source->notice(source->context, notice);
}

static bool has_checksum(const struct elf_file *file, uint32_t checksum)
{
    return file->image.size <= MAX_CHECKSUMMED_SIZE &&
           crc32_z(0, file->image.data, file->image.size) == checksum;
}

// Two builds can share a build ID, when it is given to the linker or a file is patched. A debug
// file keeps the section headers of its binary, which tells most of those apart.
static bool has_same_text(const struct elf_file *file, const struct elf_file *candidate)
{
    GElf_Shdr ours, theirs;
    return !elf_file_find_section(file, ".text", &ours) ||
           !elf_file_find_section(candidate, ".text", &theirs) ||
           (ours.sh_addr == theirs.sh_addr && ours.sh_size == theirs.sh_size);
}

static bool has_section(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;
    return elf_file_find_section(file, name, &header) && header.sh_type != SHT_NOBITS;
}

struct debug_contents debug_contents_of(const struct elf_file *file)
{
    GElf_Shdr text;
    return (struct debug_contents){
        .build_id = file->build_id,
        .has_code = !elf_file_find_section(file, ".text", &text) || text.sh_type != SHT_NOBITS,
        .has_symbols = has_section(file, ".symtab"),
        .has_dwarf = has_section(file, ".debug_info") || has_section(file, ".zdebug_info"),
    };
}

static bool has_names(const struct elf_file *file)
{
    struct debug_contents contents = debug_contents_of(file);
    return contents.has_symbols || contents.has_dwarf || has_section(file, ".debug_frame");
}

// `file` is the binary, or NULL for a supplement.
static struct elf_file *search(struct debug_query *query, const struct elf_file *file,
                               uint32_t checksum, const struct debug_source *source)
{
    for (int i = 0; source->open && i < MAX_DEBUG_CANDIDATES; i++) {
        AUTO_CLOSE int fd = source->open(source->context, query);
        if (fd < 0)
            break;
        CLEANUP(elf_file_freep) struct elf_file *candidate = elf_file_open(fd, NULL);
        // A link may carry the name of the stripped binary itself.
        if (candidate && file && !has_names(candidate))
            continue;
        if (candidate && (!file || has_same_text(file, candidate)) &&
            (query->build_id.size ? build_id_equal(&query->build_id, &candidate->build_id)
                                  : has_checksum(candidate, checksum)))
            return TAKE_PTR(candidate);
        debug_source_notice(source, NOTICE_MISMATCH);
    }
    return NULL;
}

struct elf_file *debug_file_open(const struct elf_file *file, const struct debug_source *source)
{
    struct debug_query query = {.kind = DEBUG_SEPARATE, .build_id = file->build_id};
    uint32_t checksum = 0;
    GElf_Shdr header;
    if (elf_file_find_section(file, ".gnu_debuglink", &header)) {
        struct reader link = elf_file_section_bytes(file, &header);
        text_copy(query.link, sizeof(query.link), reader_string(&link));
        reader_seek(&link, roundup(link.position, sizeof(checksum)));
        checksum = reader_u32(&link);
    }
    return query.build_id.size || *query.link ? search(&query, file, checksum, source) : NULL;
}

struct elf_file *debug_file_open_supplement(const struct build_id *id, const char *path,
                                            const struct debug_source *source)
{
    struct debug_query query = {.kind = DEBUG_SUPPLEMENT, .build_id = *id};
    text_copy(query.link, sizeof(query.link), path);
    return id->size ? search(&query, NULL, 0, source) : NULL;
}
