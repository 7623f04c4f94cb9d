// What every libFuzzer target needs. NAME_fuzz.c gets its first inputs from NAME() in seeds/.
#pragma once

#include <sys/mman.h>

#include "base/file.h"
#include "object/elf_file.h"
#include "object/lookup.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// A promise of the parser. Unlike assert(), it holds in every build.
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: broken promise: %s\n", __FILE__, __LINE__, #condition);        \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

// A string to free: the input up to its first NUL.
static inline char *fuzz_text(const uint8_t *data, size_t size)
{
    return xstrndup(size ? (const char *)data : "", size);
}

// A descriptor to close, of a file that holds the input.
static inline int fuzz_file(const uint8_t *data, size_t size)
{
    int fd = memfd_create("input", MFD_CLOEXEC);
    REQUIRE(fd >= 0 && fd_write_all(fd, data, size) == 0 && lseek(fd, 0, SEEK_SET) == 0);
    return fd;
}

// The input as an ELF file, or NULL. libelf may write, so it gets `*copy`, to free after the file.
static inline struct elf_file *fuzz_elf(const uint8_t *data, size_t size, void **copy)
{
    *copy = size ? xmemdup(data, size) : NULL;
    return elf_file_from_memory(*copy, size, NULL);
}

// Gives the input, as an ELF file, to a runtime's `examine`.
static inline void fuzz_examine(const uint8_t *data, size_t size,
                                void (*examine)(const struct elf_file *, struct symbol_lookup *))
{
    AUTO_FREE void *copy = NULL;
    CLEANUP(elf_file_freep) struct elf_file *file = fuzz_elf(data, size, &copy);
    AUTO_FREE struct symbol_match *match = xcalloc(1, symbol_match_size(MAX_LOOKUP_NAMES));
    if (file)
        examine(file, &match->lookup);
}
