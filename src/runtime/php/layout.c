#include "runtime/php/layout.h"

static const struct php_layout layouts[] = {
    {704, 488, 60, 64, 136},  {800, 488, 68, 72, 144}, {801, 488, 68, 72, 144},
    {802, 488, 80, 88, 152},  {803, 488, 76, 80, 144}, {804, 488, 96, 104, 168},
    {805, 512, 96, 104, 168},
};

const struct php_layout *php_layout_of(uint64_t version)
{
    for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
        if (layouts[i].version == version)
            return &layouts[i];
    }
    return NULL;
}
