// Where the sampler is that came with this program.
#pragma once

#define HEAP_LIBRARY_NAME "libprofd-heap.so"

// A path to free, or NULL.
char *heap_library_find(void);
