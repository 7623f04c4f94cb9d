#include "sample/source.h"

#include <sys/mman.h>

void source_free(struct source *source)
{
    if (source)
        source->operations->free(source);
}

int source_share_globals(const struct bpf_map *map, void *globals, struct error *error)
{
    if (mmap(globals, bpf_map__value_size(map), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
             bpf_map__fd(map), 0) == MAP_FAILED)
        return error_sys(error, errno, "cannot map the BPF programs' variables");
    return 0;
}
