#include "object/elf_file.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

// The kernel itself refuses program headers past 64 KiB.
#define MAX_SEGMENTS 2048
// Real files have a handful of notes; a sparse file could otherwise offer billions.
#define MAX_NOTES 256

bool build_id_from_notes(struct reader notes, size_t alignment, struct build_id *out)
{
    alignment = alignment == 8 ? 8 : 4;
    for (int i = 0; i < MAX_NOTES && reader_left(&notes); i++) {
        uint32_t name_size = reader_u32(&notes), size = reader_u32(&notes);
        uint32_t type = reader_u32(&notes);
        const void *name = reader_bytes(&notes, name_size);
        reader_seek(&notes, roundup(notes.position, alignment));
        const void *bytes = reader_bytes(&notes, size);
        if (name && bytes && type == NT_GNU_BUILD_ID && name_size == sizeof(ELF_NOTE_GNU) &&
            memcmp(name, ELF_NOTE_GNU, name_size) == 0 && size && size <= MAX_BUILD_ID_SIZE) {
            out->size = size;
            memcpy(out->bytes, bytes, size);
            return true;
        }
        reader_seek(&notes, roundup(notes.position, alignment));
    }
    return false;
}

bool build_id_from_hex(const char *text, struct build_id *id)
{
    size_t length = strlen(text);
    if (length % 2 || length / 2 > MAX_BUILD_ID_SIZE ||
        text[strspn(text, "0123456789abcdefABCDEF")])
        return false;
    for (id->size = 0; *text; text += 2)
        id->bytes[id->size++] = strtoul((char[]){text[0], text[1], 0}, NULL, 16);
    return true;
}

static struct reader bytes_at(const struct elf_file *file, uint64_t offset, uint64_t size)
{
    struct reader reader = reader_at(&file->image, offset);
    return reader_slice(&reader, size);
}

static void find_build_id(struct elf_file *file)
{
    VEC_FOREACH (segment, &file->segments) {
        if (segment->p_type == PT_NOTE &&
            build_id_from_notes(bytes_at(file, segment->p_offset, segment->p_filesz),
                                segment->p_align, &file->build_id))
            return;
    }
    GElf_Shdr header;
    if (elf_file_find_section(file, ".note.gnu.build-id", &header))
        build_id_from_notes(elf_file_section_bytes(file, &header), header.sh_addralign,
                            &file->build_id);
}

struct elf_file *elf_file_from_memory(void *bytes, size_t size, struct error *error)
{
    CLEANUP(elf_file_freep) struct elf_file *file = NEW(struct elf_file);
    file->image = reader_of(bytes, size);
    elf_version(EV_CURRENT);
    file->elf = elf_memory(bytes, size);
    if (!file->elf || elf_kind(file->elf) != ELF_K_ELF || !gelf_getehdr(file->elf, &file->header) ||
        file->header.e_ident[EI_DATA] != ELFDATA2LSB) {
        error_set(error, ENOEXEC, "not a little-endian ELF file");
        return NULL;
    }
    GElf_Phdr segment;
    for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(file->elf, i, &segment); i++)
        vec_push(&file->segments, segment);
    find_build_id(file);
    return TAKE_PTR(file);
}

static void find_section_header_pages(const struct elf_file *file, uint64_t *start, uint64_t *end)
{
    size_t count, page = getpagesize();
    *start = *end = 0;
    if (elf_getshdrnum(file->elf, &count) != 0 || file->header.e_shoff >= file->image.size)
        return;
    *start = file->header.e_shoff / page * page;
    *end = roundup(MIN(file->header.e_shoff + count * sizeof(GElf_Shdr), file->image.size), page);
}

// libelf updates the header of a section that it decompresses. The rest of the mapping stays
// read-only, so that it does not count against a worker's memory limit.
static void unprotect_section_headers(const struct elf_file *file)
{
    uint64_t start, end;
    find_section_header_pages(file, &start, &end);
    mprotect((char *)file->image.data + start, end - start, PROT_READ | PROT_WRITE);
}

void elf_file_release_pages(const struct elf_file *file)
{
    if (!file->is_mapped)
        return;
    uint64_t start, end;
    find_section_header_pages(file, &start, &end);
    madvise((char *)file->image.data, start, MADV_DONTNEED);
    if (end < file->image.size)
        madvise((char *)file->image.data + end, file->image.size - end, MADV_DONTNEED);
}

struct elf_file *elf_file_open(int fd, struct error *error)
{
    struct stat status;
    if (fd_status(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size < EI_NIDENT) {
        error_set(error, ENOEXEC, "not an ELF file");
        return NULL;
    }
    void *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED) {
        error_sys(error, errno, "cannot map the file");
        return NULL;
    }
    struct elf_file *file = elf_file_from_memory(bytes, status.st_size, error);
    if (!file) {
        munmap(bytes, status.st_size);
        return NULL;
    }
    file->is_mapped = true;
    unprotect_section_headers(file);
    return file;
}

void elf_file_free(struct elf_file *file)
{
    elf_end(file->elf);
    if (file->is_mapped)
        munmap((void *)file->image.data, file->image.size);
    vec_free(&file->segments);
    free(file);
}

bool elf_file_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
    bool found = false;
    VEC_FOREACH (segment, &file->segments) {
        if (segment->p_type != PT_LOAD || offset - segment->p_offset >= segment->p_filesz)
            continue;
        *address = offset - segment->p_offset + segment->p_vaddr;
        found = true;
        if (segment->p_flags & PF_X)
            break;
    }
    return found;
}

static const GElf_Phdr *segment_at(const struct elf_file *file, uint64_t address)
{
    VEC_FOREACH (segment, &file->segments) {
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            return segment;
    }
    return NULL;
}

bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
    const GElf_Phdr *segment = segment_at(file, address);
    if (segment)
        *offset = address - segment->p_vaddr + segment->p_offset;
    return segment;
}

struct reader elf_file_at_address(const struct elf_file *file, uint64_t address)
{
    const GElf_Phdr *segment = segment_at(file, address);
    if (!segment)
        return (struct reader){.failed = true};
    uint64_t skipped = address - segment->p_vaddr;
    struct reader reader = reader_at(&file->image, segment->p_offset + skipped);
    return reader_slice(&reader, MIN(segment->p_filesz - skipped, reader_left(&reader)));
}

Elf_Scn *elf_file_find_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
    size_t names;
    if (elf_getshdrstrndx(file->elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = elf_nextscn(file->elf, NULL); section;
         section = elf_nextscn(file->elf, section)) {
        if (gelf_getshdr(section, header) &&
            text_equal(elf_strptr(file->elf, names, header->sh_name), name))
            return section;
    }
    return NULL;
}

struct reader elf_file_section_bytes(const struct elf_file *file, const GElf_Shdr *header)
{
    if (header->sh_type == SHT_NOBITS)
        return (struct reader){.failed = true};
    return bytes_at(file, header->sh_offset, header->sh_size);
}
