#include "runtime/ruby/layout.h"

#include <stddef.h>

static const struct ruby_layout layouts[] = {
    {301, 64, 120, 40, 520, 16, 1 << 12, 0, 0},     {302, 64, 112, 48, 520, 16, 1 << 12, 0, 0},
    {303, 56, 112, 48, 384, 16, 1 << 12, 152, 128}, {304, 56, 112, 48, 384, 20, 1 << 13, 152, 128},
    {400, 56, 112, 48, 312, 28, 1 << 13, 152, 136},
};

const struct ruby_layout *ruby_layout_of(uint64_t version)
{
    for (size_t i = 0; i < sizeof(layouts) / sizeof(*layouts); i++) {
        if (layouts[i].version == version)
            return &layouts[i];
    }
    return NULL;
}
