// What the BPF programs and userspace share.
#pragma once

#include <linux/types.h>

#include "memory_types.h"

#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
#define SAVED_REGISTER_COUNT 21 // struct pt_regs
#elif defined(__TARGET_ARCH_arm64) || defined(__aarch64__)
#define SAVED_REGISTER_COUNT 36 // struct pt_regs, up to the system call number
#else
#error "profd runs on x86-64 and arm64"
#endif

// The stack is copied in aligned chunks: the verifier wants a constant size, and a chunk must not
// span two pages.
#define STACK_CHUNK_SIZE 1024
// The deepest stack that is copied whole.
#define MAX_STACK_CHUNKS 1024
// What is copied at least when the top of the stack is unknown (fibers) or out of reach.
#define STACK_WINDOW_CHUNKS 32
// What is copied of a fiber's stack until profd has seen how much its process needs. Most libraries
// give a fiber no more than this, unless they are asked to.
#define TRIAL_WINDOW_CHUNKS 256
// What is copied of a thread's own stack while it runs on its signal stack.
#define INTERRUPTED_STACK_CHUNKS 64
// Frame records that are followed beyond the window.
#define MAX_FRAME_LINKS 2048
// The default of kernel.perf_event_max_stack.
#define MAX_KERNEL_FRAMES 127
// PID_MAX_LIMIT, the most that kernel.pid_max can be.
#define PID_LIMIT (4 * 1024 * 1024)
// Few of 5,000 busy processes collide in this many.
#define SEEN_SLOTS 16384
// A build or a test suite runs a few dozen programs over and over.
#define FAMILIAR_SLOTS 1024
#define MAX_FILTERED_CGROUPS 256
#define TASK_NAME_SIZE 16
// The main stack ends with the path that exec was given, and then this many zeros.
#define STACK_END_SIZE 8
#define FILE_NAME_SIZE 256
#define TITLE_SIZE 128
// A cache line, which the CPU has fetched anyway.
#define LEAF_CODE_SIZE 64
// Sources that share one ring: one for each kind of profile.
#define MAX_SOURCES 8
#define MAX_SAMPLE_VALUES 4

enum sample_flag {
    SAMPLE_IN_KERNEL = 1 << 0, // room for MAX_KERNEL_FRAMES follows the record
    SAMPLE_HAS_USER = 1 << 1,  // clear for kernel threads and during exec and exit
    SAMPLE_COMPAT = 1 << 2,    // a 32-bit task
    SAMPLE_KERNEL_THREAD = 1 << 3,
    SAMPLE_HAS_STACK_END = 1 << 4,
    SAMPLE_HAS_WINDOW = 1 << 5, // the top of the stack was unknown, so a `stack_window` applied
    SAMPLE_ON_TRIAL = 1 << 6,   // but its process has none yet
    SAMPLE_IS_LEVEL = 1 << 7,   // no sample and no stack, but a process and its `level`
    SAMPLE_MAY_BE_GO = 1 << 8,  // with that, and in place of the level: it may sample its own heap
};

// As a `leaf_shift`: the innermost frame is left out, and so are all others in its file.
#define LEAF_FILE_HIDDEN (1LL << 62)

// As a `tag`: it is a sample of whoever ends the wait `open_id`, and has a pid only if that is a
// target.
#define TAG_OF_WAKER (~0ULL)

enum clocks_occasion {
    CLOCKS_AT_BIRTH, // of the thread, or of its program
    CLOCKS_AT_EXIT,
    CLOCKS_AT_START, // of the recording
    CLOCKS_AT_STOP,
};

// The scheduler's totals for a thread.
struct thread_clocks {
    __u64 cpu_time, queue_time, sleeps;
    __u32 occasion;
    __u32 birth; // tells it from others that have had its id
};

// What a source of samples says about one of them.
struct sample_weight {
    __s64 values[MAX_SAMPLE_VALUES]; // one for each sample type
    __u64 tag;                       // the source's own; samples with different tags are kept apart
    __s64 leaf_shift;                // added to the address of the innermost frame
    // With an id, the sample stays open: its second value grows by `open_weight` each nanosecond,
    // from `open_since` or else from its own time, until a note ends it.
    __u64 open_id;
    union {
        struct {
            __u64 open_weight, open_since;
            __u64 open_cpu_time, open_queue_time; // its thread's totals by then
        };
        // For a kind with levels.
        struct holding held;
        struct memory_level level;
        // In place of a level, in wall time.
        struct thread_clocks clocks;
    };
};

enum note_kind {
    NOTE_END,
    // It ended unseen, and its thread has run since. The time is the present less all the CPU time
    // of that thread.
    NOTE_LATE_END,
    NOTE_RETAG,
    NOTE_CANCEL, // ends it without the time since the last note
    // These three are about all open samples.
    NOTE_CANCEL_ALL,
    NOTE_CERTAIN, // from now on their weight is 1
    // The same, and for those that are asleep it always was: a sweep finds all others, and their
    // starts.
    NOTE_ALWAYS_CERTAIN,
    // This is about none. A call at the site `tag` has just ended; `id` is its goroutine, or 0.
    NOTE_SLOW_CALL,
};

// News of an open sample. Its size tells it from a sample in the ring.
struct sample_note {
    __u64 time, id;
    union {
        // At an end: the thread's total on run queues, which tells of a wake-up that had no note,
        // and for how much of this wait it was throttled.
        struct {
            __u64 queue_time, throttled_time;
        };
        struct {
            __u64 start;
            __u32 pid, tid;
        } call;
    };
    __u16 source, kind;
    __u32 tag;
};

struct stack_part {
    __u64 address;
    __u64 chunks;
};

// The stack that a thread runs on; its own, if it has left that; and its goroutine's.
#define STACK_PARTS 3

static inline __u64 chunks_in_all(const struct stack_part parts[STACK_PARTS])
{
    return parts[0].chunks + parts[1].chunks + parts[2].chunks;
}

// Where a Go thread left the stacks that it is not running on. What is unknown is 0.
struct parked_registers {
    __u64 sp, pc, link_register; // of its goroutine
    __u64 system_sp;             // during a call from C into Go
};

// Two words of the stack: a saved frame pointer and a return address.
struct frame_link {
    __u64 address;
    __u64 words[2];
};

// The runtimes whose frames one sample can have. Vim can embed as many.
#define MAX_HEAP_PARTS 4

// Each runtime's heap bytes end where the next one's start.
struct heap_parts {
    __u32 plans[MAX_HEAP_PARTS]; // their IDs; 0 past the last
    __u16 starts[MAX_HEAP_PARTS];
};

// In the ring it is followed by the kernel frames, the chunks of all parts, the links, and the
// heap bytes.
struct sample_record {
    __u64 time; // CLOCK_MONOTONIC
    struct sample_weight weight;
    __u64 cgroup_id;
    __u64 start_stack; // of the main thread; ASLR makes it tell one exec from the next
    // In a process's first sample, and after it has mapped more code, the key under which its
    // program can be made familiar; else 0.
    __u64 program;
    __u64 executable; // with `program`: the key under which it can be given a plan
    // The address of the `g` of the goroutine that a Go thread works for, even on its system stack.
    __u64 goroutine;
    __u32 pid, tid; // in profd's PID namespace
    // If two samples of a process have the same, and not 0, nothing was mapped between them.
    __u32 mapping_generation;
    __u32 mount_namespace;
    // An ancestor that is in all the same cgroups, or the process itself, or 0; and a hash of that
    // set. Only a process's first sample is sure to have them.
    __u32 cgroup_elder, cgroup_set;
    __u32 flags;
    __u16 source; // its index
    __u16 kernel_depth;
    __u32 link_count;
    struct heap_parts heap_parts;
    __u16 heap_size;    // see heap_record.h
    __u16 is_heap_lost; // there was no room to gather the heap bytes in
    __u16 program_shape;
    _Alignas(__u64) char comm[TASK_NAME_SIZE], thread_name[TASK_NAME_SIZE];
    char stack_end[FILE_NAME_SIZE + STACK_END_SIZE];
    char title[TITLE_SIZE]; // holds the start of the arguments; comes with `stack_end`
    struct stack_part parts[STACK_PARTS];
    struct parked_registers parked;
    __u64 registers[SAVED_REGISTER_COUNT];
    __u8 leaf_code[LEAF_CODE_SIZE]; // the aligned bytes around the user's pc; zeros if unknown
    __u64 missing_chunks[MAX_STACK_CHUNKS / 64]; // a bit for each whose page was not resident
};

// A process that was sampled lately.
struct seen_process {
    __u32 process;    // a hash of its PID and exec
    __u16 code_pages; // the low bits of their number
    __u8 code_changes;
    __u8 looks; // samples that are yet to count as new
};

// How much to copy of a process's stacks whose top is unknown.
struct stack_window {
    __u16 process; // from stack_window_owner()
    __u16 chunks;
};

// A slot is chosen by PID. This tells its processes apart, and one exec from the next.
static inline __u16 stack_window_owner(__u32 pid, __u64 start_stack)
{
    return (pid / SEEN_SLOTS ^ start_stack >> 4) % 0xffff + 1;
}

static inline __u64 mix(__u64 hash, __u64 value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

// Stands for a process for as long as it keeps its program, its name and its cgroup.
static inline __u64 dismissal_key(__u32 pid, __u64 start_stack, __u64 cgroup_id, const void *comm)
{
    const __u64 *name = __builtin_assume_aligned(comm, sizeof(__u64));
    return mix(mix(mix(mix(mix(1, pid), start_stack), cgroup_id), name[0]), name[1]);
}

// A program for whose new processes profd need not be woken.
struct familiar_program {
    __u64 key;
    __u64 until;
};

static inline __u32 familiar_slot(__u64 key)
{
    return (key >> 32) % FAMILIAR_SLOTS;
}

enum thinning_cause {
    THINNING_CEILING, // profd would cost more than max-cpu
    THINNING_MEMORY,  // the profile is nearly full
    THINNING_RING,    // profd is falling behind
    THINNING_CAUSE_COUNT,
};

// From userspace, while the programs run: keep one sample in `weight`. 0 is the same as 1.
struct thinning_order {
    __u32 weight;
    __u32 cause;
};

enum cgroup_verdict {
    CGROUP_INCLUDED = 1,
    CGROUP_EXCLUDED = 2,
};

// Set before the programs are loaded.
struct capture_config {
    __u64 started_at;     // the sideband has every exec of a process that is younger than this
    __u32 pid_namespace;  // its inode number, or 0 for the initial one
    __u32 wake_threshold; // bytes in the ring
    __u32 heap_scratch_count;
    __u8 source; // the index of the one whose programs these are
    __u8 only_target_pids;
    __u8 follows_children;
    __u8 filter_cgroups;
    __u8 only_included_cgroups;
    __u8 has_cgroup_v1;
    __u8 copies_stack_end;
    __u8 has_dismissals;
};

// Kept for each CPU.
struct capture_counters {
    __u64 ring_full, unusable;
    __u64 nanoseconds;
    __u64 thinned[THINNING_CAUSE_COUNT];
};
