// The DWARF of one file. A unit is decoded when the first address in it comes.
#pragma once

#include "object/debug_file.h"
#include "symbol/frame.h"

struct dwarf_file;

// NULL if there is none that can be read. The file and the source must outlive it.
struct dwarf_file *dwarf_file_open(struct elf_file *file, const struct debug_source *source);
void dwarf_file_free(struct dwarf_file *dwarf);
DEFINE_CLEANUP(struct dwarf_file *, dwarf_file_free)

// As dwarf_unit_lookup(), into an empty list. Narrows `span` to where the answer holds.
void dwarf_file_lookup(struct dwarf_file *dwarf, uint64_t address, struct span *span,
                       frame_list *frames, string_list *texts);
void dwarf_file_release_pages(const struct dwarf_file *dwarf);
// libdw's handle, for other questions than names.
struct Dwarf *dwarf_file_handle(const struct dwarf_file *dwarf);
