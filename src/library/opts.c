#include "library/opts.h"

#include <errno.h>
#include <string.h>

// A larger size is one that was never set.
#define MAX_OPTS_SIZE (4 * KIB)

int opts_copy(void *ours, size_t our_size, size_t known_size, const void *theirs)
{
    memset(ours, 0, our_size);
    if (!theirs)
        return 0;
    const uint8_t *bytes = theirs;
    size_t size = *(const size_t *)theirs;
    if (size == 0) {
        // Wholly zeroed options mean all off. Ones that lack only their size are a mistake.
        return memcmp(ours, theirs, known_size) == 0 ? 0 : -EINVAL;
    }
    if (size < sizeof(size) || size > MAX_OPTS_SIZE)
        return -EINVAL;
    for (size_t i = known_size; i < size; i++) {
        if (bytes[i])
            return -EOPNOTSUPP;
    }
    memcpy(ours, theirs, MIN(size, known_size));
    return 0;
}
