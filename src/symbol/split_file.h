// A file of split DWARF: a .dwo, which has the entries of one object file, or a .dwp, which is a
// package of many. The binary keeps a skeleton of each unit, with its ID, lines and addresses.
#pragma once

#include "object/debug_file.h"
#include "symbol/dwarf_unit.h"

struct split_file;

// What the binary has of a unit.
struct skeleton {
    Dwarf_Die root;
    uint64_t id;
    struct reader addresses, ranges; // all of .debug_addr and of .debug_ranges
    const struct line_sections *lines;
};

// The descriptor may be closed afterwards. NULL if the file cannot be read, with the `problem`.
struct split_file *split_file_open(int fd, enum debug_notice *problem);
void split_file_free(struct split_file *file);
DEFINE_CLEANUP(struct split_file *, split_file_free)
void split_file_release_pages(const struct split_file *file);

// NULL unless the file has a unit with the skeleton's ID. The unit does not point into the file.
struct dwarf_unit *split_file_read_unit(const struct split_file *file, struct skeleton *skeleton);
