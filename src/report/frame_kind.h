// What sort of code a frame is, which decides its colour.
#pragma once

#include "profile/profile.h"

// Stands for all anonymous memory.
#define FRAME_JIT_MODULE "[jit]"

// page/model.js lists these in the same order.
enum frame_kind {
    FRAME_MARKER, // no code at all: the root, a label, "[truncated]"
    FRAME_NATIVE,
    FRAME_INLINED,
    FRAME_KERNEL,
    FRAME_INTERPRETED, // or compiled at run time
    FRAME_KIND_COUNT,
};

// `module` is the mapping's file name, or NULL without a mapping; `file` is the source file.
enum frame_kind frame_kind_of(const char *name, const char *module, const char *file, bool inlined);
// A string to free: the path of a mapping's file, or a name such as "kernel", "ext4" or "vdso".
char *frame_binary_name(const char *module);
