// What a person asks to probe: FILE:FUNC[:entry|:return].
#pragma once

#include "base/error.h"

enum probe_mode {
    PROBE_CALLS, // from entry to return
    PROBE_ENTRY,
    PROBE_RETURN,
};

struct probe_spec {
    char *file; // NULL for the kernel
    char *function;
    enum probe_mode mode;
};

int probe_spec_parse(const char *text, struct probe_spec *spec, struct error *error);
void probe_spec_free(struct probe_spec *spec);
// For an option table.
int probe_spec_check(const char *text, struct error *error);
