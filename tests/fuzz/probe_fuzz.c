// Any bytes as an ELF file to find sites in.
#include "fuzz.h"
#include "probe/finder.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const functions[] = {"early", "looping", "choosing", "in_a_row"};
    AUTO_FREE void *copy = NULL;
    CLEANUP(elf_file_freep) struct elf_file *file = fuzz_elf(data, size, &copy);
    for (size_t i = 0; file && i < ARRAY_SIZE(functions); i++) {
        CLEANUP(probe_sites_free) struct probe_sites sites = {0};
        CLEANUP(probe_sites_free) struct probe_sites decoded = {0};
        AUTO_BUFFER message = {0};
        struct error error;
        if (probe_find_sites(file, &(struct debug_source){0}, functions[i], &sites, &error) < 0)
            continue;
        probe_sites_encode(&sites, &message);
        struct reader reader = reader_of(message.data, message.size);
        REQUIRE(probe_sites_decode(&reader, &decoded) && decoded.list.count == sites.list.count);
    }
    return 0;
}
