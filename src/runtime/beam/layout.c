#include "runtime/beam/layout.h"

// Of a field that follows a process's frame pointer.
#define LATER(offset) ((offset) + BEAM_FRAME_POINTER_SIZE)

static const struct beam_layout layouts[] = {
    {25, LATER(0x80), LATER(0xf8), 0x60, false, 8 * MIB},
    {26, LATER(0x80), LATER(0xf8), 0x60, false, 32 * MIB},
    {27, LATER(0xc0), LATER(0xf0), 0x88, false, 64 * MIB},
    {28, LATER(0xc0), LATER(0xf0), 0x98, true, 64 * MIB},
    {29, LATER(0xc0), LATER(0xf0), 0x98, true, 64 * MIB},
};

const struct beam_layout *beam_layout_of(uint64_t release)
{
    for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
        if (layouts[i].release == release)
            return &layouts[i];
    }
    return NULL;
}
