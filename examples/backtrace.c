// Prints its own stack with libprofd. Build it with:
//     cc -g backtrace.c $(pkg-config --cflags --libs profd)
#include <execinfo.h>
#include <inttypes.h>
#include <profd/profd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_DEPTH 64

static void check(int result)
{
    if (result < 0) {
        fprintf(stderr, "backtrace: %s\n", strerror(-result));
        exit(1);
    }
}

static void print_stack(void)
{
    void *returns[MAX_DEPTH];
    uint64_t calls[MAX_DEPTH];
    int depth = backtrace(returns, MAX_DEPTH);
    for (int i = 0; i < depth; i++)
        calls[i] = (uintptr_t)returns[i] - 1;

    struct profd_normalizer_opts normalizing = {
        .size = sizeof(normalizing),
        .use_procmap_query = profd_procmap_query_supported(),
        .build_ids = true,
    };
    struct profd_normalizer *normalizer;
    struct profd_batch *batch;
    check(profd_normalizer_new(&normalizing, &normalizer));
    check(profd_normalize(normalizer, 0, calls, depth, &batch));

    struct profd_symbolizer_opts naming = {.size = sizeof(naming), .lines = true, .demangle = true};
    struct profd_symbolizer *symbolizer;
    check(profd_symbolizer_new(&naming, &symbolizer));
    for (size_t i = 0; i < batch->count; i++) {
        const struct profd_address *address = &batch->addresses[i];
        const struct profd_frame *frame;
        if (!address->file)
            continue;
        printf("%s+0x%" PRIx64 " %s\n", address->file->path, address->offset,
               address->file->build_id);
        check(profd_symbolize(symbolizer, address, &frame));
        for (; frame; frame = frame->inlined_into)
            printf("    %s %s:%" PRIu32 "\n", frame->name, frame->source_file, frame->line);
    }

    profd_symbolizer_free(symbolizer);
    profd_batch_free(batch);
    profd_normalizer_free(normalizer);
}

int main(void)
{
    print_stack();
    return 0;
}
