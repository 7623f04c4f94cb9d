// The running kernel and its modules: where their code lies, and the names of its functions.
#pragma once

#include "object/elf_file.h"
#include "symbol/kallsyms.h"
#include "symbol/kernel_modules.h"

struct kernel_image {
    char module[MODULE_NAME_SIZE]; // "" for the kernel itself
    uint64_t start, limit;         // of the code
    uint32_t instance;             // of a module
    uint64_t unloaded_at;          // when that was noticed, or 0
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
// Notices the modules that came and went. The names of one that went are kept for a while.
void kernel_images_list_modules(struct kernel_images *images);
// The module or NULL, until the next call. Reads kallsyms again for a new one.
const struct kernel_image *kernel_images_find_module(struct kernel_images *images,
                                                     uint32_t instance);
