// Finds the part of a user stack that is in use, and copies it into a reserved record.
#pragma once

#include "arch.h"

// Leaf functions and epilogues keep data this far below the stack pointer.
#define RED_ZONE_SIZE 128
// The smallest page; a larger one only costs more failed reads.
#define PAGE_SIZE 4096
#define CHUNKS_IN_A_PAGE (PAGE_SIZE / STACK_CHUNK_SIZE)
#define MAX_STACK_SIZE (MAX_STACK_CHUNKS * STACK_CHUNK_SIZE)
// A frame pointer that leaps further is taken for something else.
#define MAX_LINK_DISTANCE (16 * 1024 * 1024)

// How a plan stands to the top of the stack.
enum stack_reach {
    TOP_COVERED,
    TOP_TOO_FAR,
    TOP_UNKNOWN,
};

struct stack_copy {
    struct bpf_dynptr record;
    struct task_struct *other; // whose stack it is, if not the current task's
    struct stack_part parts[STACK_PARTS];
    struct parked_registers parked;
    __u64 goroutine;    // as in the record
    __u64 frame;        // the next frame record
    __u32 first_link;   // above the start of the first part
    __u32 missing_page; // the low bits of its number
    __u32 offset;       // in the record, of what is being written
    __u16 link_count, next_chunk;
};

static __always_inline __u64 chunks_between(__u64 start, __u64 top)
{
    return (top - start) / STACK_CHUNK_SIZE + 1;
}

static __always_inline bool reaches(__u64 start, __u64 sp, __u64 top)
{
    return top >= sp && top - start < MAX_STACK_SIZE;
}

static __noinline enum stack_reach plan_stack_copy(struct stack_copy *copy,
                                                   struct task_struct *task, __u64 sp,
                                                   __u64 start_stack, bool compat)
{
    __u64 start = (sp - RED_ZONE_SIZE) & ~(__u64)(STACK_CHUNK_SIZE - 1);
    __u64 signal_stack = task->sas_ss_sp, signal_top = signal_stack + task->sas_ss_size;
    copy->parts[0].address = start;

    // The loader moves the stack pointer up past start_stack when it is run as a program.
    if (reaches(start, sp, start_stack + RED_ZONE_SIZE)) {
        copy->parts[0].chunks = chunks_between(start, start_stack + RED_ZONE_SIZE);
        if (sp < signal_stack || sp >= signal_top)
            return TOP_COVERED;
    }
    __u64 thread_top = thread_pointer(task, compat);
    if (sp >= signal_stack && sp < signal_top &&
        signal_top - start < MAX_STACK_SIZE - INTERRUPTED_STACK_CHUNKS * STACK_CHUNK_SIZE) {
        __u64 top = task->pid == task->tgid ? start_stack : thread_top;
        copy->parts[0].chunks = chunks_between(start, signal_top - 1);
        copy->parts[1].chunks = INTERRUPTED_STACK_CHUNKS;
        copy->parts[1].address =
            (top | (STACK_CHUNK_SIZE - 1)) + 1 - INTERRUPTED_STACK_CHUNKS * STACK_CHUNK_SIZE;
        return TOP_COVERED;
    }
    // A thread's stack ends at its thread pointer, but that of a program's first thread does not.
    bool is_known =
        reaches(start, sp, thread_top) && (task->pid != task->tgid || task->flags & PF_FORKNOEXEC);
    copy->parts[0].chunks = is_known ? chunks_between(start, thread_top) : STACK_WINDOW_CHUNKS;
    return is_known ? TOP_COVERED : TOP_UNKNOWN;
}

static long note_file(struct task_struct *task __attribute__((unused)), struct vm_area_struct *area,
                      __u64 *file)
{
    BPF_CORE_READ_INTO(file, area, vm_file);
    return 0;
}

// Reading another task waits for its pages and for the lock on its mappings, and a mapped file may
// be a device or lie on a file system that hangs. This only tries the lock.
static __always_inline bool is_plain_memory(struct task_struct *task, __u64 address)
{
    __u64 file = 0;
    return bpf_find_vma(task, address, note_file, &file, 0) == 0 && !file;
}

// Only a program that may sleep can read another task, so `is_other` must be a constant.
static __always_inline bool read_stack(struct stack_copy *copy, bool is_other, void *out,
                                       __u32 size, __u64 address)
{
    if (!is_other)
        return bpf_probe_read_user(out, size, (void *)address) == 0;
    return is_plain_memory(copy->other, address) &&
           bpf_copy_from_user_task(out, size, (void *)address, copy->other, 0) == 0;
}

static __always_inline bool copy_piece_of_stack(struct stack_copy *copy, bool is_other, __u32 index,
                                                __u32 size, __u64 address)
{
    void *out = bpf_dynptr_data(&copy->record, copy->offset + index * STACK_CHUNK_SIZE, size);
    return out && read_stack(copy, is_other, out, size, address);
}

// Copies the next chunk, or the whole page that begins with it.
static __always_inline long copy_chunk(__u32 step __attribute__((unused)), struct stack_copy *copy,
                                       bool is_other)
{
    __u64 index = copy->next_chunk, start = copy->parts[0].address, end = copy->parts[0].chunks;
    for (int part = 1; part < STACK_PARTS && index >= end; part++) {
        start = copy->parts[part].address - end * STACK_CHUNK_SIZE;
        end += copy->parts[part].chunks;
    }
    __u64 address = start + index * STACK_CHUNK_SIZE;
    if (index >= end)
        return 1;
    // A failed read is a page fault, which is too dear to repeat for the same page.
    if ((__u32)(address / PAGE_SIZE) != copy->missing_page) {
        bool is_page = address % PAGE_SIZE == 0 && end - index >= CHUNKS_IN_A_PAGE;
        if (is_page ? copy_piece_of_stack(copy, is_other, index, PAGE_SIZE, address)
                    : copy_piece_of_stack(copy, is_other, index, STACK_CHUNK_SIZE, address)) {
            copy->next_chunk += is_page ? CHUNKS_IN_A_PAGE : 1;
            return 0;
        }
    }
    copy->next_chunk++;
    copy->missing_page = address / PAGE_SIZE;
    __u32 position = __builtin_offsetof(struct sample_record, missing_chunks) + index / 64 * 8;
    __u64 *missing = bpf_dynptr_data(&copy->record, position, sizeof(*missing));
    if (missing)
        *missing |= 1ULL << index % 64;
    return 0;
}

static __always_inline bool read_link(struct stack_copy *copy, struct frame_link *link,
                                      bool is_other)
{
    link->address = copy->frame;
    if (!link->address ||
        !read_stack(copy, is_other, link->words, sizeof(link->words), link->address))
        return false;
    __u64 next = link->words[0];
    copy->frame = next > link->address && next - link->address < MAX_LINK_DISTANCE ? next : 0;
    return true;
}

// Counts the links beyond the window, and keeps the first of them in `first_link`.
static __always_inline long count_link(__u32 index __attribute__((unused)), struct stack_copy *copy,
                                       bool is_other)
{
    struct frame_link link;
    if (!read_link(copy, &link, is_other))
        return 1;
    if (link.address + sizeof(link.words) <=
        copy->parts[0].address + copy->parts[0].chunks * STACK_CHUNK_SIZE)
        return 0;
    if (!copy->link_count++)
        copy->first_link = link.address - copy->parts[0].address;
    return 0;
}

static __always_inline long write_link(__u32 index, struct stack_copy *copy, bool is_other)
{
    struct frame_link link = {0};
    // The stack can change between the two walks, if another thread writes to it.
    if (!read_link(copy, &link, is_other))
        link.address = ~0ULL;
    return bpf_dynptr_write(&copy->record, copy->offset + index * sizeof(link), &link, sizeof(link),
                            0) != 0;
}

#define DEFINE_STEP(step)                                                                          \
    static long step##_of_current(__u32 index, struct stack_copy *copy)                            \
    {                                                                                              \
        return step(index, copy, false);                                                           \
    }                                                                                              \
    static long step##_of_other(__u32 index, struct stack_copy *copy)                              \
    {                                                                                              \
        return step(index, copy, true);                                                            \
    }
DEFINE_STEP(copy_chunk)
DEFINE_STEP(count_link)
DEFINE_STEP(write_link)

#define REPEAT_STEP(count, step, copy, is_other)                                                   \
    bpf_loop(count, (is_other) ? step##_of_other : step##_of_current, copy, 0)

// Carries the plan out, from `offset` on.
static __always_inline void write_stack(struct stack_copy *copy, bool is_other)
{
    REPEAT_STEP(chunks_in_all(copy->parts), copy_chunk, copy, is_other);
    copy->offset += chunks_in_all(copy->parts) * STACK_CHUNK_SIZE;
    copy->frame = copy->parts[0].address + copy->first_link;
    if (copy->link_count)
        REPEAT_STEP(copy->link_count, write_link, copy, is_other);
}
