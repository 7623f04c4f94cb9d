// Finds the unwind rules of one ELF file: from .eh_frame, Go's table, .debug_frame
// (its own or its debug file's), or the machine code itself. Only what is asked for is decoded.
#pragma once

#include "object/debug_file.h"
#include "object/object.h"
#include "unwind/rule_tables.h"

struct rule_finder;

// Takes the file.
struct rule_finder *rule_finder_new(struct elf_file *file);
// Without this, no separate debug file is used.
void rule_finder_set_debug_source(struct rule_finder *finder, struct debug_source source);
void rule_finder_free(struct rule_finder *finder);
DEFINE_CLEANUP(struct rule_finder *, rule_finder_free)

const struct elf_file *rule_finder_file(const struct rule_finder *finder);
struct object_facts rule_finder_facts(const struct rule_finder *finder);
// Unless the tables have a rule for the offset in its view, adds tables so that they have one, if
// only RULE_NONE. That fails only if their set of rules is full.
void rule_finder_add_table(struct rule_finder *finder, uint64_t offset, struct rule_tables *tables);
// Whether the byte at this offset looks like the last one of a call instruction.
bool rule_finder_is_call_end(const struct rule_finder *finder, uint64_t offset);
