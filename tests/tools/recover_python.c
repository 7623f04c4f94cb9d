// Usage: recover_python FILE
// Prints CPython's version and the places of its state and its loop, as found without symbols.
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "runtime/python/stripped.h"

int main(int count, char **arguments)
{
    CLEANUP(elf_file_freep)
    struct elf_file *file =
        count == 2 ? elf_file_open(open(arguments[1], O_RDONLY | O_CLOEXEC), NULL) : NULL;
    if (!file || !python_recognize(file))
        return 1;
    AUTO_FREE struct symbol_match *match = symbol_match_of_group(file, "- - - - - - - - \n", 0);
    python_recover_symbols(file, &match->lookup);
    const struct found_symbol *found = match->lookup.symbols;
    printf("%d %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", found[PYTHON_VERSION].bytes[2],
           found[PYTHON_RUNTIME].address, found[PYTHON_EVAL].address, found[PYTHON_EVAL].size);
    return 0;
}
