// The stubs through which a file calls functions that the loader chooses. A stub is decoded to find
// the slot that it jumps through, so the order of stubs, which differs by linker, does not matter.
#pragma once

#include "object/elf_file.h"
#include "symbol/frame.h"

struct plt {
    const struct elf_file *file;
    GElf_Shdr sections[5];
    size_t section_count;
    uint64_t got, mold_got; // what %ebx holds in an i386 stub, which depends on the linker
};

struct plt_target {
    const char *name;  // of an imported function, or else
    uint64_t resolver; // of a GNU indirect function in this file; or 0 if the target is not known
};

void plt_init(struct plt *plt, const struct elf_file *file);
// False if the address lies in no PLT. Narrows `span` to where the answer holds.
bool plt_find(const struct plt *plt, uint64_t address, struct span *span,
              struct plt_target *target);
