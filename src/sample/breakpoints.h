// Attaches a BPF program to instructions: uprobes in a file, or kprobes in the kernel. They are
// held by descriptors alone, so the kernel removes them however profd ends.
#pragma once

#include <bpf/libbpf.h>

#include "base/error.h"
#include "base/vec.h"

struct breakpoint {
    uint64_t offset; // in the file, or from the kernel's _stext
    uint64_t cookie;
    uint32_t semaphore; // the offset of a counter that the kernel raises meanwhile, or 0
    bool is_refused;
};

struct breakpoints {
    int file; // -1 for the kernel
    bool is_multi;
    VEC(struct breakpoint) list;
    VEC(int) links;
};

// Before the program is loaded: finds out what the kernel offers, and fits the program to it.
int breakpoints_prepare(struct breakpoints *breakpoints, struct bpf_object *programs,
                        struct error *error);
// An instruction that the kernel will not probe is marked, and is no error.
int breakpoints_attach(struct breakpoints *breakpoints, int program, struct error *error);
void breakpoints_detach(struct breakpoints *breakpoints);
// Whether the kernel has the kind of probe, and the cure if not.
int breakpoints_check(bool in_kernel, struct error *error);
