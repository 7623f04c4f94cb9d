// Tells changes to generated code that leave its frames as they were from those that may not.
#pragma once

#include "process/address_space.h"
#include "unwind/arch.h"

enum code_change {
    CODE_IS_SAME,
    CODE_HAS_GROWN,   // only filler has given way
    CODE_WAS_PATCHED, // and branches or calls lead elsewhere
    CODE_MAY_DIFFER,
};

struct code_versions {
    const uint8_t *old, *new;
    size_t size;      // a multiple of 4
    uint64_t address; // of the first byte
    const struct arch *arch;
    const struct address_space *space;
};

enum code_change code_compare(const struct code_versions *code);
// For a sample's `leaf_code` as the new version, though either may be the later one: whether they
// differ by growth or patches at most. The old bytes go on for as many again on both sides.
bool code_resembles(const struct code_versions *code);
// Whether a position lies in filler, where there is no code yet.
bool code_is_blank(const uint8_t *bytes, size_t size, size_t position);
