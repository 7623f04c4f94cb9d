// The running kernel and its modules: where their code lies, and the names of its functions.
#pragma once

#include "object/elf_file.h"
#include "symbol/kallsyms.h"

struct kernel_image {
    char module[64];       // "" for the kernel itself
    uint64_t start, limit; // of the code
    uint64_t listed_size;  // of a module with its data, in /proc/modules
    struct build_id build_id;
    struct kallsyms_table functions;
    bool has_functions;
};

struct kernel_images;

// Is told of each symbol that belongs to no image: BPF programs, trampolines.
typedef void kernel_stray_fn(void *context, const struct kallsyms_line *symbol);

// Reads /proc/kallsyms, which takes about 100 ms. Tests give another root than "".
struct kernel_images *kernel_images_new(const char *root, kernel_stray_fn *on_stray, void *context);
void kernel_images_free(struct kernel_images *images);

// NULL if the kernel hides its addresses.
const struct kernel_image *kernel_images_core(const struct kernel_images *images);
// Notices the modules that came and went, cheaply.
void kernel_images_list_modules(struct kernel_images *images);
// The module at this address or NULL, until the next call. Reads kallsyms again for a new module.
const struct kernel_image *kernel_images_find_module(struct kernel_images *images,
                                                     uint64_t address);
