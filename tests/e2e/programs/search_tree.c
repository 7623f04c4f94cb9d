// The static libraries of elfutils 0.192, as in Debian 13, call these functions but lack them.
#include <search.h>
#include <stddef.h>

void eu_search_tree_init(void **root)
{
    *root = NULL;
}

void eu_search_tree_fini(void **root, void (*free_node)(void *))
{
    tdestroy(*root, free_node);
}

void *eu_tsearch(const void *key, void **root, int (*compare)(const void *, const void *))
{
    return tsearch(key, root, compare);
}

void *eu_tfind(const void *key, void **root, int (*compare)(const void *, const void *))
{
    return tfind(key, root, compare);
}
