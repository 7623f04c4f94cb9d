// What the programs for heap profiles share with userspace.
#pragma once

#include <linux/types.h>

// Files whose probes are attached at one time. Containers of one image share theirs.
#define MAX_HEAP_FILES 64
// A probe has a site wherever it was inlined.
#define MAX_HEAP_SITES 32
#define NO_REGISTER 0xff

// Where a probe's argument is: offset + base + (index << scale), or in the memory there.
struct operand {
    __s64 offset;
    __u8 base, index; // in struct pt_regs, or NO_REGISTER
    __u8 scale;
    __u8 size; // 1, 2, 4 or 8 bytes
    __u8 is_in_memory;
};

enum heap_argument {
    ARGUMENT_POINTER,
    ARGUMENT_SIZE,
    ARGUMENT_WEIGHT,
    ARGUMENT_COUNT,
};

// A breakpoint's cookie is the index of this.
struct attached_site {
    struct operand arguments[ARGUMENT_COUNT];
    __u8 is_free;
    __u8 hides_file; // its frames are the allocator's, and say nothing of the program
    __u8 has_frees;  // its file has that probe too
};

// The file that uprobes go by. On an overlay, that is the one below.
struct real_file {
    __u64 inode; // its address in the kernel
    __u8 has_user_server;
};
