// What the programs that follow memory share with userspace.
#pragma once

#include <linux/types.h>

// Where the memory comes from that a process holds, and that no sample stands for.
enum memory_origin {
    ORIGIN_UNSAMPLED, // its program began under profd's eyes
    ORIGIN_EARLIER,
    ORIGIN_PARENT,
    ORIGIN_COUNT,
};

// A sample's memory, which counts as held until a note frees it.
struct holding {
    __u64 space;   // stands for an address space while that lasts
    __u64 address; // of the sampled page or object
    __u64 span;    // of the aligned block that was given at once, and holds the address
    union {
        __u64 object_size;
        __u64 heap_end; // for pages: the program break
    };
};

// All that a process holds, by the kernel's count.
struct memory_level {
    __u64 space, bytes;
    __u32 origin;
    __u32 has_lost_notes; // so none of its samples is sure to be held
};

enum memory_news {
    MEMORY_FREED,
    MEMORY_MOVED,
    MEMORY_TRIMMED, // the program break is now at `address`, and may have been higher
    // The space has ended. `size` is what it held, or 0 if that is unknown.
    MEMORY_REPLACED, // by exec
    MEMORY_EXITED,
    MEMORY_OOM_KILLED,
};

// Its size tells it from a sample, and from a sample's note, in the ring.
struct memory_note {
    __u64 time, space;
    __u64 address, size, new_address;
    __u32 pid; // at an end
    __u8 source, news, origin;
};

struct memory_config {
    __u32 page_shift;
    __u32 stride; // the mean number of pages from one sample to the next
    __u32 cpu_count;
    __u8 wants_end_sums; // of all processes, and else of those that ran out of memory
    __u8 is_for_command; // which began before profd's programs, but gets its own later
};
