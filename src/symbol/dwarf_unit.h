// One compilation unit, decoded: its functions, the calls inlined into them, and its lines.
#pragma once

#include <elfutils/libdw.h>

#include "symbol/line_table.h"
#include "symbol/split_ranges.h"

struct dwarf_unit;

// The half of a unit that lies outside the binary.
struct split_unit {
    Dwarf *dwarf;
    Dwarf_Die root;
    struct split_tables tables;
};

struct dwarf_unit *dwarf_unit_read(Dwarf *dwarf, Dwarf_Die *root,
                                   const struct line_sections *sections);
// Copies what it needs of the split half, whose file can then be closed: a program may have
// thousands of those, and the next build overwrites them.
struct dwarf_unit *dwarf_unit_read_split(Dwarf_Die *skeleton, struct split_unit *split,
                                         const struct line_sections *sections);
void dwarf_unit_free(struct dwarf_unit *unit);

// Appends the frames at an address, innermost first, with no `name` and perhaps no `system_name`.
// Their file names are added to `texts`. False if the unit says nothing of the address.
bool dwarf_unit_lookup(const struct dwarf_unit *unit, uint64_t address, frame_list *frames,
                       string_list *texts);

// Adds the address ranges of an entry, but for those below `first_code`. False if there are none.
bool dwarf_entry_ranges(Dwarf_Die *entry, uint64_t first_code, struct ranges *ranges,
                        uint32_t value);
