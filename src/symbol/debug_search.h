// The places where separate debug files lie, and how a privileged process opens them safely.
#pragma once

#include <sys/types.h>

#include "object/debug_file.h"

struct debug_place {
    const string_list *directories; // chosen by the operator, and trusted; may be NULL
    const char *path;               // of the binary, as its process sees it; may be NULL
    const char *debug_path;         // a trusted file to try first; may be NULL
    pid_t pid;                      // whose root is searched after the host's; 0 for none
    int root;    // if above 0, that root, opened while the process was still there
    uid_t owner; // of the binary
};

// Opens the next candidate for a query, as a `debug_source` does, and sets `*path` to a string to
// free. Returns -1 when there are no more. It blocks for as long as a file system does.
//
// The binary's owner chooses the names in it, and perhaps the symbolic links beside it. So outside
// `directories`, only an ELF file that is this owner's, or that anyone can read, is given. A debug
// file must also belong to that owner, to root or to the caller.
int debug_search_next(const struct debug_place *place, struct debug_query *query, char **path);
