// A namer's note of where it keeps an address's name. Whoever has the same address named again
// hands it back, which spares the search. A zeroed one says nothing, and a stale one does no harm.
#pragma once

#include <stdint.h>

struct name_memo {
    uint32_t version, name;
};
