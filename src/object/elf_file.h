// An ELF file opened for parsing. profd does this only in its workers, since a mapped file that is
// truncated raises SIGBUS. A damaged part of a file is left out, and the rest is still used.
#pragma once

#include <gelf.h>

#include "base/error.h"
#include "base/reader.h"
#include "base/vec.h"

// Linkers write 8 to 32 bytes, unless they are given an ID to use.
#define MAX_BUILD_ID_SIZE 64

struct build_id {
    uint8_t size; // 0 if there is none
    uint8_t bytes[MAX_BUILD_ID_SIZE];
};

static inline bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
    return a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

struct elf_file {
    Elf *elf;
    struct reader image; // the whole file
    GElf_Ehdr header;
    VEC(GElf_Phdr) segments;
    struct build_id build_id;
    bool is_mapped;
};

// Maps the file; the descriptor may be closed afterwards.
struct elf_file *elf_file_open(int fd, struct error *error);
// The bytes stay the caller's and must outlive the file. libelf may write to them.
struct elf_file *elf_file_from_memory(void *bytes, size_t size, struct error *error);
void elf_file_free(struct elf_file *file);
DEFINE_CLEANUP(struct elf_file *, elf_file_free)
// Takes the pages read so far out of this process's memory. They come back when they are read.
void elf_file_release_pages(const struct elf_file *file);

// Between file offsets and the virtual addresses that symbols and DWARF use. An executable
// segment wins where several cover an offset.
bool elf_file_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address);
bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset);
// The file's bytes from a virtual address to the end of its segment; a failed reader if none.
struct reader elf_file_at_address(const struct elf_file *file, uint64_t address);

// The first section with this name, or NULL.
Elf_Scn *elf_file_find_section(const struct elf_file *file, const char *name, GElf_Shdr *header);
// A section's bytes as they lie in the file; a failed reader if they lie outside it.
struct reader elf_file_section_bytes(const struct elf_file *file, const GElf_Shdr *header);

// Finds the GNU build ID among notes that are aligned to 4 or 8 bytes.
bool build_id_from_notes(struct reader notes, size_t alignment, struct build_id *out);
bool build_id_from_hex(const char *text, struct build_id *id);
