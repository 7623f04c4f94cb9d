// Any bytes as an ELF file to find sites in.
#include "fuzz.h"
#include "probe/finder.h"
#include "probe/heap_finder.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE void *image = NULL;
    CLEANUP(elf_file_freep) struct elf_file *whole = fuzz_elf(data, size, &image);
    struct heap_traits traits = {0};
    if (whole)
        heap_find_traits(whole, &traits);
    REQUIRE(traits.site_count <= MAX_HEAP_SITES);

    static const char *const functions[] = {"step", "early", "choosing", "main.inner"};
    for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
        // A file serves only one search.
        AUTO_FREE void *copy = NULL;
        CLEANUP(elf_file_freep) struct elf_file *file = fuzz_elf(data, size, &copy);
        CLEANUP(probe_sites_free) struct probe_sites sites = {0};
        CLEANUP(probe_sites_free) struct probe_sites decoded = {0};
        AUTO_BUFFER message = {0};
        struct error error;
        if (!file ||
            probe_find_sites(file, &(struct debug_source){0}, functions[i], &sites, &error) < 0)
            continue;
        probe_sites_encode(&sites, &message);
        struct reader reader = reader_of(message.data, message.size);
        REQUIRE(probe_sites_decode(&reader, &decoded) && decoded.list.count == sites.list.count);
    }
    return 0;
}
