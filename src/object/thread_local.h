// Where a thread-local variable of a 64-bit ELF file lies, as far as the file tells.
#pragma once

#include "object/elf_file.h"

enum tls_model {
    TLS_UNKNOWN,
    TLS_STATIC,      // `offset` counts from the thread pointer
    TLS_OFFSET_SLOT, // and from what the loader has put in `slot` (TPOFF)
    TLS_MODULE_SLOT, // from the block of the module whose number is in `slot` (DTPMOD)
    TLS_DESCRIPTOR,  // from what the descriptor in `slot` leads to (TLSDESC)
    TLS_INDEX_SLOT,  // from the module's number in `slot` and the offset after it (DTPMOD, DTPOFF)
};

struct tls_place {
    uint64_t model;
    uint64_t slot; // as linked
    uint64_t offset;
};

// For the variable at this offset in the file's own block, which is the value of its symbol.
struct tls_place tls_place_of_offset(const struct elf_file *file, uint64_t offset);
// The same for one that several files may define. It leads to the one that the loader has chosen.
struct tls_place tls_place_of_shared(const struct elf_file *file, uint64_t offset);
struct tls_place tls_place_of_symbol(const struct elf_file *file, const char *name);
// For one without a symbol: the variable that the short function at this address returns.
struct tls_place tls_place_of_getter(const struct elf_file *file, uint64_t address);
// The linked address of a hidden pthread key, which the function of this name only loads to call
// pthread_getspecific(); or else 0.
uint64_t tls_key_of_getter(const struct elf_file *file, const char *name);
