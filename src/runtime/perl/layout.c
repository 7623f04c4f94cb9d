#include "runtime/perl/layout.h"

#include <sys/stat.h>

bool perl_layout_find(unsigned minor, bool has_long_floats, struct perl_layout *layout)
{
    unsigned statement = minor < 34 ? 224 : 208;
    *layout = (struct perl_layout){
        .statement = statement,
        .stack = statement + 16,
        .trap = statement + sizeof(struct stat) + (minor < 38 ? 408 : 424),
        .slab_head = minor < 34 ? 8 : -32,
        .hash_extras = minor < 36 ? 0 : 32,
        .glob_package = has_long_floats ? 48 : 40,
    };
    // The odd ones are for Perl's developers, and change from month to month.
    return minor >= OLDEST_PERL && minor <= NEWEST_PERL && minor % 2 == 0;
}
