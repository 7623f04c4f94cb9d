// Copies a thread's CPython frames with their names and line tables. Nothing is remembered from one
// sample to the next, so a code object that is freed and reused cannot lend its name to another.
#pragma once

#include "heap_scratch.h"

#define MAX_PYTHON_THREADS 2048
#define MAX_PYTHON_FRAMES (MAX_HEAP_BYTES / sizeof(struct python_frame))
// pthread_self() is the thread pointer on x86-64, and lies just below it on arm64.
#define MAX_THREAD_STRUCT_SIZE 4096
#define THREAD_HINT_SLOTS 512
// A line table has at most about this many bytes for each byte of bytecode.
#define LINE_TABLE_RATIO 4
#define LINE_TABLE_SLACK 64
// When room gets short, long line tables give way to names.
#define SHORT_LINE_TABLE 256
// Since 3.14 a reference carries flags in its low bits.
#define REFERENCE_FLAGS 7ULL

// Where a thread's state was found last, to spare the search. It is checked before each use.
struct thread_hint {
    __u64 interpreter, thread;
    __u32 tid;
};
static struct thread_hint thread_hints[THREAD_HINT_SLOTS];

static __always_inline struct python_stack *python_stack_of(struct heap_scratch *scratch)
{
    return scratch_at(scratch, scratch->start);
}

// Sets `frame` if this is the sampled thread's state, and it is running Python.
static __always_inline bool try_thread(const struct heap_walk *walk, bool is_other, __u64 thread)
{
    struct heap_scratch *scratch = walk->scratch;
    const struct python_layout *layout = &scratch->plan.python.layout;
    if (scratch->thread_pointer - heap_word(walk, is_other, thread + layout->thread_id) >=
        MAX_THREAD_STRUCT_SIZE)
        return false;
    __u64 frame = heap_word(walk, is_other, thread + layout->thread_frame);
    python_stack_of(scratch)->cframe = frame;
    if (frame && layout->has_cframe)
        frame = heap_word(walk, is_other, frame + layout->cframe_frame);
    scratch->frame = frame;
    return frame;
}

static __always_inline struct thread_hint *hint_of(const struct heap_scratch *scratch)
{
    return &thread_hints[scratch->tid % THREAD_HINT_SLOTS];
}

static __always_inline long begin_search(const struct heap_walk *walk, bool is_other)
{
    struct heap_scratch *scratch = walk->scratch;
    const struct python_plan *plan = &scratch->plan.python;
    scratch->interpreter = scratch->newest_interpreter = heap_word(
        walk, is_other, scratch->bias + plan->runtime + plan->layout.runtime_interpreters);
    scratch->thread = scratch->frame = 0;
    scratch->used = scratch->start + sizeof(struct python_stack);
    *python_stack_of(scratch) = (struct python_stack){0};
    struct thread_hint *hint = hint_of(scratch);
    if (hint->tid == scratch->tid && hint->interpreter == scratch->interpreter)
        try_thread(walk, is_other, hint->thread);
    return 1;
}

static __always_inline long search_threads(const struct heap_walk *walk, bool is_other)
{
    struct heap_scratch *scratch = walk->scratch;
    const struct python_layout *layout = &scratch->plan.python.layout;
    if (scratch->frame || !scratch->interpreter)
        return 1;
    if (!scratch->thread) {
        scratch->thread =
            heap_word(walk, is_other, scratch->interpreter + layout->interpreter_threads);
    } else if (try_thread(walk, is_other, scratch->thread)) {
        // A thread that has entered a subinterpreter has two states, and the newer one counts.
        if (scratch->interpreter == scratch->newest_interpreter)
            *hint_of(scratch) =
                (struct thread_hint){scratch->interpreter, scratch->thread, scratch->tid};
    } else {
        scratch->thread = heap_word(walk, is_other, scratch->thread + layout->thread_next);
    }
    if (!scratch->thread)
        scratch->interpreter =
            heap_word(walk, is_other, scratch->interpreter + layout->interpreter_next);
    return 0;
}

// Returns the size of a character, or 0.
static __always_inline __u8 copy_string(const struct heap_walk *walk, bool is_other,
                                        struct heap_piece *piece, __u64 address)
{
    const struct python_layout *layout = &walk->scratch->plan.python.layout;
    __u64 *head = walk->scratch->words; // the length, the hash and the state
    if (!read_heap(walk, is_other, head, 3 * sizeof(*head), address + layout->object_length))
        return 0;
    __u32 state = head[2] >> layout->string_kind_bit, width = state & 7;
    bool is_compact = state & 8, is_ascii = state & 16;
    if (!is_compact || head[0] >> 32)
        return 0;
    copy_piece(walk, is_other, piece,
               address + (is_ascii ? layout->ascii_data : layout->compact_data),
               at_most(head[0] * width, MAX_PYTHON_STRING));
    return width;
}

static __always_inline void copy_line_table(const struct heap_walk *walk, bool is_other,
                                            struct python_frame *frame, __u64 address)
{
    const struct python_layout *layout = &walk->scratch->plan.python.layout;
    if (frame->instruction < 0)
        return;
    __u64 size = at_most(heap_word(walk, is_other, address + layout->object_length),
                         (__u64)frame->instruction * LINE_TABLE_RATIO + LINE_TABLE_SLACK);
    if (size <= SHORT_LINE_TABLE || walk->scratch->used < MAX_HEAP_BYTES / 2)
        copy_piece(walk, is_other, &frame->lines, address + layout->bytes_data, size);
}

static __always_inline struct known_object *set_of(struct heap_scratch *scratch, __u64 address)
{
    __u64 hash = address * 0x9e3779b97f4a7c15 >> (64 - KNOWN_SET_BITS);
    return scratch->known[at_most(hash, (1 << KNOWN_SET_BITS) - 1)];
}

static __always_inline struct python_frame *earlier_frame(struct heap_scratch *scratch,
                                                          __u64 address)
{
    struct known_object *set = set_of(scratch, address);
    for (int i = 0; i < KNOWN_SET_SIZE && set[i].round == scratch->round; i++) {
        if (set[i].address == address)
            return scratch_at(scratch, set[i].position);
    }
    return NULL;
}

static __always_inline void remember(struct heap_scratch *scratch, __u64 address,
                                     const struct python_frame *frame)
{
    struct known_object *set = set_of(scratch, address);
    for (int i = KNOWN_SET_SIZE - 1; i > 0; i--)
        set[i] = set[i - 1];
    set[0] = (struct known_object){address, scratch->round, frame->next};
}

// Until the frame is done, its `next` holds its own position.
static __always_inline void copy_code(const struct heap_walk *walk, bool is_other,
                                      struct python_frame *frame, __u64 code)
{
    struct heap_scratch *scratch = walk->scratch;
    const struct python_layout *layout = &scratch->plan.python.layout;
    const struct python_frame *earlier = earlier_frame(scratch, code);
    if (earlier && earlier->instruction >= frame->instruction) {
        frame->first_line = earlier->first_line;
        frame->name = earlier->name;
        frame->file = earlier->file;
        frame->lines = earlier->lines;
        frame->name_width = earlier->name_width;
        frame->file_width = earlier->file_width;
        return;
    }
    if (!read_heap(walk, is_other, scratch->window, layout->code_size, code))
        return;
    remember(scratch, code, frame);
    frame->first_line = window_word(scratch, layout->code_first_line);
    frame->name_width =
        copy_string(walk, is_other, &frame->name, window_word(scratch, layout->code_name));
    __u64 file = window_word(scratch, layout->code_file);
    earlier = earlier_frame(scratch, file);
    if (earlier) {
        frame->file = earlier->file;
        frame->file_width = earlier->file_width;
    } else {
        frame->file_width = copy_string(walk, is_other, &frame->file, file);
        remember(scratch, file, frame);
    }
    copy_line_table(walk, is_other, frame, window_word(scratch, layout->code_lines));
}

// The frame is in the window.
static __always_inline __s32 instruction_of(const struct heap_walk *walk, bool is_other, __u64 code)
{
    const struct heap_scratch *scratch = walk->scratch;
    const struct python_layout *layout = &scratch->plan.python.layout;
    __u64 instruction = window_word(scratch, layout->frame_instruction);
    if (layout->instruction_size)
        return (__s32)instruction * layout->instruction_size;
    __u32 copy = window_word(scratch, layout->frame_bytecode_index);
    if (!layout->frame_bytecode_index || !copy)
        return instruction - code - layout->code_bytecode;
    __u64 copies = heap_word(walk, is_other, code + layout->code_bytecode_copies);
    return instruction - heap_word(walk, is_other, copies + (1 + copy) * sizeof(__u64));
}

static __always_inline long copy_frame(const struct heap_walk *walk, bool is_other)
{
    struct heap_scratch *scratch = walk->scratch;
    const struct python_layout *layout = &scratch->plan.python.layout;
    if (!scratch->frame || scratch->used + sizeof(struct python_frame) > MAX_HEAP_BYTES ||
        !read_heap(walk, is_other, scratch->window, layout->frame_size, scratch->frame))
        return 1;
    struct python_frame *frame = scratch_at(scratch, scratch->used);
    __builtin_memset(frame, 0, sizeof(*frame));
    frame->address = scratch->frame;
    frame->next = scratch->used;
    frame->is_entry =
        !layout->frame_entry || scratch->window[layout->frame_entry] >= layout->entry_value;
    scratch->used += sizeof(*frame);
    scratch->frame = window_word(scratch, layout->frame_previous);
    if (!frame->is_entry || layout->entry_has_code) {
        __u64 code = window_word(scratch, layout->frame_code) & ~REFERENCE_FLAGS;
        frame->instruction = instruction_of(walk, is_other, code);
        copy_code(walk, is_other, frame, code);
    }
    frame->next = scratch->used;
    python_stack_of(scratch)->depth++;
    python_stack_of(scratch)->is_whole = !scratch->frame;
    return 0;
}

DEFINE_HEAP_STEP(begin_search)
DEFINE_HEAP_STEP(search_threads)
DEFINE_HEAP_STEP(copy_frame)

// Even the single step is a callback, to keep its variables off the caller's stack, which is short.
static __always_inline void copy_python_frames(struct heap_walk *walk, bool is_other)
{
    REPEAT_STEP(1, begin_search, walk, is_other);
    REPEAT_STEP(MAX_PYTHON_THREADS, search_threads, walk, is_other);
    REPEAT_STEP(MAX_PYTHON_FRAMES, copy_frame, walk, is_other);
}
