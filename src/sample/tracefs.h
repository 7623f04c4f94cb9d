// The kernel's tracepoints, which only tracefs lists.
#pragma once

#include "base/error.h"
#include "base/vec.h"

// Returns its root. Where it is not mounted, that is a mount which nobody else sees, and which ends
// with the descriptor.
int tracefs_open(struct error *error);
// `name` is SUBSYSTEM:NAME. Returns the tracepoint's number, or a negative errno.
long tracefs_find(int tracefs, const char *name);
// Adds the names of all tracepoints.
void tracefs_list(int tracefs, string_list *names);
