// Finds the heap probes of a file, and what would keep a preloaded sampler from working in it.
#pragma once

#include "object/elf_file.h"
#include "site/heap_traits.h"

void heap_find_traits(const struct elf_file *file, struct heap_traits *traits);
