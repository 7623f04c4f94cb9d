// Finds the code of the functions that a name means, in DWARF.
#pragma once

#include <elfutils/libdw.h>

#include "probe/flow.h"
#include "probe/name_match.h"

struct found_copy {
    Dwarf_Die die;
    Dwarf_Die caller; // the function, inlined or not, whose source holds the call
};

// A function with code of its own, which is the wanted one or has it inlined, or both.
struct holder {
    Dwarf_Die die;
    bool is_wanted;
    VEC(struct found_copy) copies;
};

typedef VEC(struct holder) holder_list;

void dwarf_search(Dwarf *dwarf, struct name_match *match, holder_list *out);
void holder_list_free(holder_list *list);

// A string to free: the name with its scopes, as in a profile.
char *die_function_name(Dwarf_Die *die);
// 0 if the attribute is missing, also from what the entry is an instance of.
uint64_t die_number(Dwarf_Die *die, unsigned attribute);
// The file that DW_AT_decl_file or DW_AT_call_file names, or "".
const char *die_file(Dwarf_Die *die, unsigned attribute);
// Appends the ranges in the order given, empty ones too.
void die_ranges(Dwarf_Die *die, range_list *out);
