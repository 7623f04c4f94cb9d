#include "runtime/beam/layout.h"

static const struct beam_layout layouts[] = {
    {25, 0x88, 0x100, 0x60, false, 8 * MIB}, {26, 0x88, 0x100, 0x60, false, 32 * MIB},
    {27, 0xc8, 0xf8, 0x88, false, 64 * MIB}, {28, 0xc8, 0xf8, 0x98, true, 64 * MIB},
    {29, 0xc8, 0xf8, 0x98, true, 64 * MIB},
};

const struct beam_layout *beam_layout_of(uint64_t release)
{
    for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
        if (layouts[i].release == release)
            return &layouts[i];
    }
    return NULL;
}
