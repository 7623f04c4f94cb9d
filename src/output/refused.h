// Sends what a daemon has given up on. It may be running meanwhile.
#pragma once

#include "output/uploader.h"

struct refused_tally {
    size_t sent, left;
};

// Each file is deleted once the backend has it. One that it objects to is named and stays; any
// other trouble ends the work with an error. `tally` is filled in either way.
int refused_send(const char *directory, struct uploader *uploader, struct refused_tally *tally,
                 struct error *error);
