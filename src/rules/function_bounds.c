#include "rules/function_bounds.h"

#include "rules/cfi.h"

struct function_bounds {
    struct cfi *cfi; // may be NULL
};

struct function_bounds *function_bounds_open(const struct elf_file *file)
{
    struct function_bounds *bounds = NEW(struct function_bounds);
    const struct arch *arch = arch_of_machine(file->header.e_machine);
    bounds->cfi = arch ? cfi_open_eh_frame(file, arch) : NULL;
    return bounds;
}

void function_bounds_free(struct function_bounds *bounds)
{
    cfi_free(bounds->cfi);
    free(bounds);
}

bool function_bounds_find(struct function_bounds *bounds, uint64_t address,
                          struct code_piece *piece)
{
    struct cfi_function function = {.end = UINT64_MAX};
    bool is_found = bounds->cfi && cfi_find_function(bounds->cfi, address, &function);
    *piece = (struct code_piece){.start = is_found ? function.start : address, .end = function.end};
    return is_found;
}
