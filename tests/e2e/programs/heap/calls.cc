// Each by_*() function gets two large blocks in one way, and frees one of them. Then each churns
// through small blocks, under churn().
#include <malloc.h>

#include <cstdlib>
#include <new>

constexpr size_t LARGE = 64 << 20, SMALL = 8192, CHURNED = 64 << 20;
constexpr std::align_val_t WIDE{256};

void *volatile last;

static void *posix_aligned(size_t size)
{
    void *block;
    return posix_memalign(&block, 256, size) == 0 ? block : nullptr;
}

// clang-format off
#define WAYS(ROW) \
    ROW(malloc, malloc(size), free(block)) \
    ROW(calloc, calloc(size / 8, 8), free(block)) \
    ROW(realloc, realloc(last = malloc(0), size), last = realloc(block, 1); free(last)) \
    ROW(reallocarray, reallocarray(nullptr, size / 8, 8), last = reallocarray(block, 1, 1); free(last)) \
    ROW(posix_memalign, posix_aligned(size), free(block)) \
    ROW(aligned_alloc, aligned_alloc(256, size), free(block)) \
    ROW(memalign, memalign(256, size), free(block)) \
    ROW(valloc, valloc(size), free(block)) \
    ROW(new, operator new(size), operator delete(block)) \
    ROW(new_sized, operator new(size), operator delete(block, size)) \
    ROW(new_nothrow, operator new(size, std::nothrow), operator delete(block, std::nothrow)) \
    ROW(new_aligned, operator new(size, WIDE), operator delete(block, WIDE)) \
    ROW(new_aligned_sized, operator new(size, WIDE), operator delete(block, size, WIDE)) \
    ROW(new_aligned_nothrow, operator new(size, WIDE, std::nothrow), operator delete(block, WIDE, std::nothrow)) \
    ROW(array, operator new[](size), operator delete[](block)) \
    ROW(array_sized, operator new[](size), operator delete[](block, size)) \
    ROW(array_nothrow, operator new[](size, std::nothrow), operator delete[](block, std::nothrow)) \
    ROW(array_aligned, operator new[](size, WIDE), operator delete[](block, WIDE)) \
    ROW(array_aligned_sized, operator new[](size, WIDE), operator delete[](block, size, WIDE)) \
    ROW(array_aligned_nothrow, operator new[](size, WIDE, std::nothrow), operator delete[](block, WIDE, std::nothrow))
// clang-format on

#define DEFINE(name, get, give_back)                                                               \
    extern "C" __attribute__((noipa)) void *by_##name(size_t size, void *block)                    \
    {                                                                                              \
        if (!block)                                                                                \
            return last = (get);                                                                   \
        give_back;                                                                                 \
        return nullptr;                                                                            \
    }
WAYS(DEFINE)

#define POINT_AT(name, ...) by_##name,
void *(*const ways[])(size_t, void *) = {WAYS(POINT_AT)};

extern "C" __attribute__((noipa)) void churn()
{
    for (auto way : ways) {
        for (size_t i = 0; i < CHURNED / SMALL; i++)
            way(SMALL, way(SMALL, nullptr));
    }
}

int main()
{
    // They are all live at once, so no address is used again that would hide a missed free.
    void *spare[sizeof(ways) / sizeof(*ways)], **next = spare;
    for (auto way : ways) {
        way(LARGE, nullptr);
        *next++ = way(LARGE, nullptr);
    }
    next = spare;
    for (auto way : ways)
        way(LARGE, *next++);
    churn();
}
