// The source files and binaries that a call tree's frames are in. One place may have several
// paths, as a program is deployed to /srv/releases/41 and then to /srv/releases/42.
#pragma once

#include "report/call_tree.h"

#define NO_PLACE 0

struct site_places {
    uint32_t source, binary; // NO_PLACE if unknown; interpreted code has no binary
};

struct places {
    VEC(struct site_places) of_sites;
    string_list names; // of each place: as much of its path's end as tells it from the others
};

struct places places_of(const struct call_tree *tree);
void places_free(struct places *places);
