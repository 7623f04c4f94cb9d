// Finds the part of a user stack that is in use, and copies it into a reserved record.
#pragma once

#include "arch.h"

// Leaf functions and epilogues keep data this far below the stack pointer.
#define RED_ZONE_SIZE 128
// The smallest page; a larger one only costs more failed reads.
#define PAGE_SIZE 4096
#define MAX_STACK_SIZE (MAX_STACK_CHUNKS * STACK_CHUNK_SIZE)
// A frame pointer that leaps further is taken for something else.
#define MAX_LINK_DISTANCE (16 * 1024 * 1024)

struct stack_copy {
    struct bpf_dynptr record;
    struct stack_part parts[2];
    __u64 missing_page;
    __u64 frame; // the next frame record
    __u64 first_link;
    __u32 offset; // in the record, of what is being written
    __u32 link_count;
};

static __always_inline __u64 chunks_between(__u64 start, __u64 top)
{
    return (top - start) / STACK_CHUNK_SIZE + 1;
}

static __always_inline bool reaches(__u64 start, __u64 sp, __u64 top)
{
    return top >= sp && top - start < MAX_STACK_SIZE;
}

// Returns whether the plan covers the top of the stack.
static __always_inline bool plan_stack_copy(struct stack_copy *copy, struct task_struct *task,
                                            __u64 sp, __u64 start_stack, bool compat)
{
    __u64 start = (sp - RED_ZONE_SIZE) & ~(__u64)(STACK_CHUNK_SIZE - 1);
    __u64 signal_stack = task->sas_ss_sp, signal_top = signal_stack + task->sas_ss_size;
    copy->parts[0].address = start;

    // The loader moves the stack pointer up past start_stack when it is run as a program.
    if (reaches(start, sp, start_stack + RED_ZONE_SIZE)) {
        copy->parts[0].chunks = chunks_between(start, start_stack + RED_ZONE_SIZE);
        if (sp < signal_stack || sp >= signal_top)
            return true;
    }
    __u64 thread_top = thread_pointer(task, compat);
    if (sp >= signal_stack && sp < signal_top &&
        signal_top - start < MAX_STACK_SIZE - INTERRUPTED_STACK_CHUNKS * STACK_CHUNK_SIZE) {
        __u64 top = task->pid == task->tgid ? start_stack : thread_top;
        copy->parts[0].chunks = chunks_between(start, signal_top - 1);
        copy->parts[1].chunks = INTERRUPTED_STACK_CHUNKS;
        copy->parts[1].address =
            (top | (STACK_CHUNK_SIZE - 1)) + 1 - INTERRUPTED_STACK_CHUNKS * STACK_CHUNK_SIZE;
        return true;
    }
    bool is_known = reaches(start, sp, thread_top);
    copy->parts[0].chunks = is_known ? chunks_between(start, thread_top) : STACK_WINDOW_CHUNKS;
    return is_known;
}

static long copy_chunk(__u32 index, struct stack_copy *copy)
{
    __u64 in_first = copy->parts[0].chunks;
    __u64 address = index < in_first
                        ? copy->parts[0].address + (__u64)index * STACK_CHUNK_SIZE
                        : copy->parts[1].address + (index - in_first) * STACK_CHUNK_SIZE;
    void *chunk =
        bpf_dynptr_data(&copy->record, copy->offset + index * STACK_CHUNK_SIZE, STACK_CHUNK_SIZE);
    if (!chunk)
        return 1;
    // A failed read is a page fault, which is too dear to repeat for the same page.
    if (address / PAGE_SIZE != copy->missing_page &&
        bpf_probe_read_user(chunk, STACK_CHUNK_SIZE, (void *)address) == 0)
        return 0;
    copy->missing_page = address / PAGE_SIZE;
    __u32 position = __builtin_offsetof(struct sample_record, missing_chunks) + index / 64 * 8;
    __u64 *missing = bpf_dynptr_data(&copy->record, position, sizeof(*missing));
    if (missing)
        *missing |= 1ULL << index % 64;
    return 0;
}

static __always_inline bool read_link(struct stack_copy *copy, struct frame_link *link)
{
    link->address = copy->frame;
    if (!link->address ||
        bpf_probe_read_user(link->words, sizeof(link->words), (void *)link->address) != 0)
        return false;
    __u64 next = link->words[0];
    copy->frame = next > link->address && next - link->address < MAX_LINK_DISTANCE ? next : 0;
    return true;
}

// Counts the links beyond the window, and keeps the first of them in `first_link`.
static long count_link(__u32 index __attribute__((unused)), struct stack_copy *copy)
{
    struct frame_link link;
    if (!read_link(copy, &link))
        return 1;
    if (link.address + sizeof(link.words) <=
        copy->parts[0].address + STACK_WINDOW_CHUNKS * STACK_CHUNK_SIZE)
        return 0;
    if (!copy->first_link)
        copy->first_link = link.address;
    copy->link_count++;
    return 0;
}

static long write_link(__u32 index, struct stack_copy *copy)
{
    struct frame_link link = {0};
    // The stack can change between the two walks, if another thread writes to it.
    if (!read_link(copy, &link))
        link.address = ~0ULL;
    return bpf_dynptr_write(&copy->record, copy->offset + index * sizeof(link), &link, sizeof(link),
                            0) != 0;
}
