#include "runtime/beam/layout.h"

static const struct beam_layout layouts[] = {
    {25, 0x80, 0xf8, 0x60, false, 8 * MIB, 0},  {26, 0x80, 0xf8, 0x60, false, 32 * MIB, 0},
    {27, 0xc0, 0xf0, 0x88, false, 64 * MIB, 0}, {28, 0xc0, 0xf0, 0x98, true, 64 * MIB, 0},
    {29, 0xc0, 0xf0, 0x98, true, 64 * MIB, 0},
};

bool beam_find_layout(uint64_t release, enum beam_convention convention, struct beam_layout *out)
{
    for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
        if (layouts[i].release != release)
            continue;
        *out = layouts[i];
        out->convention = convention;
        // Only then does a process have a field for its frame pointer.
        if (convention == BEAM_IN_RSP) {
            out->process_heap_end += sizeof(uint64_t);
            out->process_resumes_at += sizeof(uint64_t);
        }
        return true;
    }
    return false;
}
