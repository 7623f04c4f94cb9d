// Gives blocks from malloc() back by the names of the allocator that is preloaded.
#include <stdlib.h>

// Every block of this size is sampled.
#define BLOCK (32L << 20)

__attribute__((weak)) void *mallocx(size_t, int), *rallocx(void *, size_t, int);
__attribute__((weak)) void *tc_malloc(size_t), *tc_realloc(void *, size_t);
__attribute__((weak)) void tc_free(void *), tc_free_sized(void *, size_t);

static void *volatile blocks[3];

__attribute__((noipa)) static void get(void)
{
    for (int i = 0; i < 3; i++)
        blocks[i] = malloc(BLOCK);
}

__attribute__((noipa)) static void grow(void)
{
    blocks[0] = mallocx ? rallocx(blocks[0], 2 * BLOCK, 0) : tc_realloc(blocks[0], 2 * BLOCK);
}

int main(void)
{
    if (!mallocx && !tc_malloc)
        return 3;
    get();
    grow();
    if (mallocx) {
        blocks[1] = rallocx(blocks[1], 1, 0);
        blocks[2] = rallocx(blocks[2], 1, 0);
    } else {
        tc_free(blocks[1]);
        tc_free_sized(blocks[2], BLOCK);
    }
    return 0;
}
