// Finds the split units of one binary: in its packages, then in the file that a skeleton names.
#pragma once

#include "symbol/split_file.h"

// Set the source, and zero the rest.
struct split_search {
    const struct debug_source *source;
    VEC(struct split_file *) packages;
    bool has_sought_packages;
    enum debug_notice problem; // why the last unit was not found
};

void split_search_free(struct split_search *search);
void split_search_release_pages(const struct split_search *search);

bool split_is_skeleton(Dwarf_Die *root);
// Fills in the skeleton's ID. NULL if no file has that unit.
struct dwarf_unit *split_search_read_unit(struct split_search *search, struct skeleton *skeleton);
