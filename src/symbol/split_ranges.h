// Where the entries of a split unit have their code. They give indexes into tables that stay in the
// binary, and libdw follows those only if it has opened the split file by itself.
#pragma once

#include <elfutils/libdw.h>

#include "base/reader.h"
#include "symbol/frame.h"

struct split_tables {
    struct reader entries;   // the section that holds the unit
    struct reader addresses; // the unit's part of .debug_addr
    struct reader lists;     // its part of .debug_ranges, or of .debug_rnglists.dwo from version 5
    uint64_t base;           // the address that a list starts from
    uint16_t version;
    uint8_t address_size, offset_size;
};

struct split_ranges {
    const struct split_tables *tables;
    struct reader list;
    uint64_t base;
    struct span single; // of an entry that has no list, until it is taken
};

struct split_ranges split_ranges_of(const struct split_tables *tables, Dwarf_Die *entry);
// False after the last range, and at any damage.
bool split_ranges_next(struct split_ranges *ranges, struct span *range);
