// Prints the addresses at which profd finds the heap variables of a Go program, as it was linked.
#include <fcntl.h>
#include <inttypes.h>

#include "base/file.h"
#include "rules/go_heap.h"

int main(int argc, char **argv)
{
    AUTO_CLOSE int fd = argc == 2 ? open(argv[1], O_RDONLY | O_CLOEXEC) : -1;
    CLEANUP(elf_file_freep) struct elf_file *file = elf_file_open(fd, NULL);
    uint64_t entry;
    if (!file || !elf_file_offset_of(file, file->header.e_entry, &entry)) {
        fputs("usage: go_heap_layout PROGRAM\n", stderr);
        return 2;
    }
    CLEANUP(go_table_freep) struct go_table *table = go_table_open(file);
    struct go_heap_layout layout = go_heap_find_layout(file, table);
    const uint64_t places[] = {layout.buckets, layout.rate,       layout.cycle,
                               layout.sweep,   layout.goroutines, layout.goroutine_count};
    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        printf("%" PRIx64 "\n", places[i] ? places[i] + file->header.e_entry - entry : 0);
}
