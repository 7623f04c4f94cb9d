// Room in which heap frames are gathered, as a record's size must be known before it is reserved.
#pragma once

#include "heap_record.h"
#include "recipe_machine.h"
#include "stack_copy.h"

#define KNOWN_SET_BITS 5
// Objects that hash alike must not push each other out, or a recursion copies them at each level.
#define KNOWN_SET_SIZE 4
// Each is a page fault, often within an interrupt, and the process chooses the addresses.
#define MAX_FAILED_READS 16
// A program that only starts a runtime in a library has less data than this.
#define MAX_LAUNCHER_DATA 2048
#define FILE_KIND_BITS 0170000
#define REGULAR_FILE 0100000
#define FUSE_MAGIC 0x65735546

// An object that this sample has copied already.
struct known_object {
    __u64 address;
    __u32 round;
    __u32 position; // of the frame that has it
};

// The state of a walk lives here too, where the verifier does not follow its values.
struct heap_scratch {
    __u64 owner;       // 0 while it is free
    __u32 start, used; // of the part in hand, and of all
    struct heap_parts parts;
    __u32 round; // counts the samples
    struct heap_plan plan;
    __u64 bias; // to add to the plan's addresses
    __u64 tried_imports;
    __u64 thread_pointer;
    __u32 tid;
    __u32 failed_reads;
    __u64 newest_interpreter, interpreter, thread, frame;
    __u64 words[3];
    struct known_object known[1 << KNOWN_SET_BITS][KNOWN_SET_SIZE]; // the newest first
    __u8 window[256 + sizeof(__u64)];
    struct recipe_machine machine;
    __u8 bytes[MAX_HEAP_BYTES + MAX_PYTHON_LINE_TABLE];
};

struct heap_walk {
    struct heap_scratch *scratch;
    struct task_struct *other; // whose heap it is, if not the current task's
    const struct recipe_code *code;
};

// virtiofs is FUSE too, but a virtual machine's host serves it, and only root can mount it.
static __always_inline bool has_user_server(struct super_block *system)
{
    char initial; // the others are fuse and fuseblk
    if (BPF_CORE_READ(system, s_magic) != FUSE_MAGIC)
        return false;
    bpf_probe_read_kernel(&initial, sizeof(initial), BPF_CORE_READ(system, s_type, name));
    return initial != 'v';
}

// As is_plain_memory(), but an interpreter keeps much in its own file's data. That may be read,
// unless the file is a device, or a user's server could withhold its pages.
static __always_inline bool is_prompt_memory(struct task_struct *task, __u64 address)
{
    struct file *file = NULL;
    if (bpf_find_vma(task, address, note_file, &file, 0) != 0)
        return false;
    return !file || ((BPF_CORE_READ(file, f_inode, i_mode) & FILE_KIND_BITS) == REGULAR_FILE &&
                     !has_user_server(BPF_CORE_READ(file, f_inode, i_sb)));
}

static __always_inline bool may_read_heap(const struct heap_walk *walk, bool is_other,
                                          __u64 address)
{
    return walk->scratch->failed_reads < MAX_FAILED_READS &&
           (!is_other || is_prompt_memory(walk->other, address));
}

static __always_inline bool copy_from_heap(const struct heap_walk *walk, bool is_other, void *out,
                                           __u64 size, __u64 address)
{
    long error = is_other ? bpf_copy_from_user_task(out, size, (void *)address, walk->other, 0)
                          : bpf_probe_read_user(out, size, (void *)address);
    if (error)
        walk->scratch->failed_reads++;
    return !error;
}

static __always_inline bool read_heap(const struct heap_walk *walk, bool is_other, void *out,
                                      __u64 size, __u64 address)
{
    return may_read_heap(walk, is_other, address) &&
           copy_from_heap(walk, is_other, out, size, address);
}

// 0 if it cannot be read.
static __always_inline __u64 heap_word(const struct heap_walk *walk, bool is_other, __u64 address)
{
    __u64 *word = walk->scratch->words;
    return read_heap(walk, is_other, word, sizeof(*word), address) ? *word : 0;
}

static __always_inline __u64 window_word(const struct heap_scratch *scratch, __u8 offset)
{
    return *(const __u64 *)(scratch->window + offset);
}

// The compiler must not test one copy of a number and use another, or the verifier loses track.
static __always_inline __u64 at_most(__u64 value, __u64 limit)
{
    asm volatile("" : "+r"(value));
    if (value > limit)
        value = limit;
    asm volatile("" : "+r"(value));
    return value;
}

static __always_inline void *scratch_at(struct heap_scratch *scratch, __u64 position)
{
    return scratch->bytes + at_most(position, MAX_HEAP_BYTES);
}

// Appends up to MAX_PYTHON_LINE_TABLE bytes of the task's memory.
static __always_inline void copy_piece(const struct heap_walk *walk, bool is_other,
                                       struct heap_piece *piece, __u64 address, __u64 size)
{
    struct heap_scratch *scratch = walk->scratch;
    size = at_most(size, MAX_PYTHON_LINE_TABLE);
    if (scratch->used + size > MAX_HEAP_BYTES ||
        !read_heap(walk, is_other, scratch_at(scratch, scratch->used), size, address))
        return;
    *piece = (struct heap_piece){scratch->used, size};
    scratch->used += (size + 7) & ~7;
}

#define DEFINE_HEAP_STEP(step)                                                                     \
    static long step##_of_current(__u32 index __attribute__((unused)), struct heap_walk *walk)     \
    {                                                                                              \
        return step(walk, false);                                                                  \
    }                                                                                              \
    static long step##_of_other(__u32 index __attribute__((unused)), struct heap_walk *walk)       \
    {                                                                                              \
        return step(walk, true);                                                                   \
    }

// Other pointers may have the same offset in their page, so the search ends only at a witness.
// Without one the last guess stands, as an executable may have moved the witness into itself.
static __always_inline long try_import(const struct heap_walk *walk, bool is_other)
{
    struct heap_scratch *scratch = walk->scratch;
    __u64 word = *(__u64 *)scratch_at(scratch, scratch->tried_imports++ * sizeof(word));
    __u64 bias = word - scratch->plan.address;
    // Its other pointers are to itself.
    if (bias % PAGE_SIZE || word < scratch->plan.address ||
        word - scratch->words[1] < scratch->words[2])
        return 0;
    scratch->bias = bias;
    return heap_word(walk, is_other, bias + scratch->plan.witness_at) ==
           bias + scratch->plan.witness_to;
}

DEFINE_HEAP_STEP(try_import)

// Returns whether the runtime's file was found. A guess that is wrong leads to no thread's frames.
static __always_inline bool find_bias(struct heap_walk *walk, struct task_struct *task,
                                      bool is_other)
{
    struct heap_scratch *scratch = walk->scratch;
    const struct heap_plan *plan = &scratch->plan;
    struct mm_struct *memory = task->mm;
    if (plan->anchor != ANCHOR_IMPORT) {
        scratch->bias =
            plan->anchor == ANCHOR_GIVEN ? plan->address : memory->start_code - plan->address;
        return true;
    }
    __u64 size = at_most(memory->end_data - memory->start_data, MAX_LAUNCHER_DATA);
    __u64 start = memory->start_data & ~7ULL;
    scratch->bias = scratch->tried_imports = 0;
    scratch->words[1] = memory->start_code;
    scratch->words[2] = memory->end_data - memory->start_code;
    if (may_read_heap(walk, is_other, start) &&
        copy_from_heap(walk, is_other, scratch->bytes, at_most(size, MAX_LAUNCHER_DATA), start))
        REPEAT_STEP(size / sizeof(__u64), try_import, walk, is_other);
    return scratch->bias;
}
