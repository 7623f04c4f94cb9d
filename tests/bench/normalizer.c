// Usage: normalizer MAPPINGS BATCH QUERY CACHE
// Prints the CPU microseconds that one batch of this process's addresses takes, with build IDs.
// It measures libprofd, or with -DBLAZESYM that library.
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define FILES 20
#define BATCHES 64
#define MIN_SECONDS 0.3

#ifdef BLAZESYM
#include <blazesym.h>

static void *start(bool query, bool cache)
{
    blaze_normalizer_opts opts = {sizeof(opts), query, cache, true, cache, {0}};
    return blaze_normalizer_new_opts(&opts);
}

static uint64_t sum_of_offsets(void *normalizer, const uint64_t *addresses, size_t count)
{
    blaze_normalized_user_output *batch =
        blaze_normalize_user_addrs(normalizer, getpid(), addresses, count);
    uint64_t sum = 0;
    for (size_t i = 0; batch && i < count; i++) {
        if (batch->metas[batch->outputs[i].meta_idx].variant.elf.build_id_len)
            sum += batch->outputs[i].output;
    }
    blaze_user_output_free(batch);
    return sum;
}
#else
#include <profd/profd.h>

static void *start(bool query, bool cache)
{
    struct profd_normalizer_opts opts = {sizeof(opts), query, cache, true, cache, {0}};
    struct profd_normalizer *normalizer;
    return profd_normalizer_new(&opts, &normalizer) == 0 ? normalizer : NULL;
}

static uint64_t sum_of_offsets(void *normalizer, const uint64_t *addresses, size_t count)
{
    struct profd_batch *batch;
    profd_normalize(normalizer, getpid(), addresses, count, &batch);
    uint64_t sum = 0;
    for (size_t i = 0; batch && i < count; i++) {
        if (*batch->addresses[i].file->build_id)
            sum += batch->addresses[i].offset;
    }
    profd_batch_free(batch);
    return sum;
}
#endif

// The files are 0.so, 1.so and so on in the current directory.
static char *map_files(size_t mappings, size_t page)
{
    char *area = mmap(NULL, mappings * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int file = 0; file < FILES; file++) {
        char name[16];
        snprintf(name, sizeof(name), "%d.so", file);
        int fd = open(name, O_RDONLY);
        for (size_t i = file; i < mappings; i += FILES) {
            if (mmap(area + i * page, page, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, fd,
                     page) == MAP_FAILED)
                exit(1);
        }
        close(fd);
    }
    return area;
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    size_t mappings = atoi(argv[1]), count = atoi(argv[2]), page = getpagesize();
    char *area = map_files(mappings, page);
    uint64_t *addresses = calloc(BATCHES * count, sizeof(*addresses)), sums[BATCHES] = {0};
    for (size_t i = 0; i < BATCHES * count; i++) {
        size_t distance = random() % (mappings * page);
        addresses[i] = (uintptr_t)area + distance;
        sums[i / count] += page + distance % page;
    }

    void *normalizer = start(atoi(argv[3]), atoi(argv[4]));
    for (int i = 0; atoi(argv[4]) && i < BATCHES; i++)
        sum_of_offsets(normalizer, addresses + i * count, count);
    size_t runs = 0;
    clock_t begin = clock();
    while (clock() - begin < MIN_SECONDS * CLOCKS_PER_SEC) {
        for (int i = 0; i < 8; i++, runs++) {
            size_t which = runs % BATCHES;
            if (sum_of_offsets(normalizer, addresses + which * count, count) != sums[which])
                return 1;
        }
    }
    printf("%f\n", 1e6 * (clock() - begin) / CLOCKS_PER_SEC / runs);
    return 0;
}
