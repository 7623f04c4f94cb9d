#include "base/vec.h"

#define MIN_CAPACITY 4

void *vec_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    *capacity = MAX(MAX(needed, MIN_CAPACITY), *capacity + *capacity / 2);
    return xreallocarray(items, *capacity, item_size);
}

void string_list_free(string_list *list)
{
    VEC_FOREACH (text, list)
        free(*text);
    vec_free(list);
}
