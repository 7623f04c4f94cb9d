// Lists the functions in a bundle of what a JIT has registered (object/code_listing.h).
#pragma once

#include "base/buffer.h"
#include "base/reader.h"

// Adds to `out`. The code is for this machine.
void code_lister_list(struct reader bundle, struct buffer *out);
// Adds nothing if the file cannot be read.
void code_lister_list_file(int fd, struct buffer *out);
