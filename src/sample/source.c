#include "sample/source.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#include "base/file.h"

// Their records take a tenth of the smallest ring.
#define PROCESSES_IN_A_STEP 256
#define MAX_TRACING_FRAMES 8

void source_free(struct source *source)
{
    if (!source)
        return;
    source_free(source->partner);
    source->operations->free(source);
}

void source_hide_tracing_frames(struct sample *sample, struct code_range traced)
{
    for (size_t i = 0; i < MIN(sample->kernel_depth, MAX_TRACING_FRAMES); i++) {
        if (code_range_holds(traced, sample->kernel_frames[i])) {
            sample->kernel_frames += i;
            sample->kernel_depth -= i;
            return;
        }
    }
}

int source_share_globals(const struct bpf_map *map, void *globals, struct error *error)
{
    if (mmap(globals, bpf_map__value_size(map), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
             bpf_map__fd(map), 0) == MAP_FAILED)
        return error_sys(error, errno, "cannot map the BPF programs' variables");
    return 0;
}

int source_survey_step(int *iterator, const struct bpf_link *link)
{
    if (*iterator < 0 && (*iterator = bpf_iter_create(bpf_link__fd(link))) < 0)
        return -errno;
    char processes[PROCESSES_IN_A_STEP];
    ssize_t count = read(*iterator, processes, sizeof(processes));
    if (count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR)))
        return 1;
    int result = count < 0 ? -errno : 0;
    close(TAKE_FD(*iterator));
    return result;
}
