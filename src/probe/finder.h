// A function's name in, its probe sites out. This parses the file, so profd calls it in a worker.
#pragma once

#include "object/debug_file.h"
#include "site/sites.h"

// Fails with ENOENT, and the nearest names, if there is no such function.
int probe_find_sites(struct elf_file *file, const struct debug_source *debug, const char *function,
                     struct probe_sites *sites, struct error *error);
