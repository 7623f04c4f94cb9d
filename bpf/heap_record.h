// What BPF and userspace share about frames that a runtime keeps on the heap. They are gone by the
// time that a sample is read, so they are copied along with the stack.
#pragma once

#include "recipe_code.h"

// The most that one sample carries. Positions in it fit 16 bits.
#define MAX_HEAP_BYTES (63 * 1024)
// The plans that processes can have at one time.
#define MAX_HEAP_PLANS 4096
// The same for executables. A host has a few interpreters, and a copy in each container image.
#define MAX_PROGRAM_PLANS 256
// Enough that few programs share one with an interpreter.
#define PROGRAM_SHAPES 4096

// ROW(kind, name), where the header NAME.h has copy_NAME_frames()
#define HEAP_WALKERS(ROW) ROW(HEAP_PYTHON, python) ROW(HEAP_RECIPE, recipe)
#define HEAP_WALKER_KIND(kind, name) kind,

enum heap_kind {
    HEAP_NONE,
    HEAP_WALKERS(HEAP_WALKER_KIND) HEAP_KIND_COUNT
};

// The start of a frame object or a code object that is read at once; all fields must lie in it.
#define PYTHON_WINDOW_SIZE 192
#define MAX_PYTHON_STRING 1024
#define MAX_PYTHON_LINE_TABLE (16 * 1024)

// Where one build of CPython keeps things. These are offsets of fields, unless they say otherwise.
struct python_layout {
    __u16 runtime_interpreters;
    __u16 interpreter_next, interpreter_threads;
    __u16 thread_next, thread_id, thread_frame;
    __u8 has_cframe, cframe_frame; // then thread_frame leads to a _PyCFrame first
    __u8 frame_size;               // of what is read
    __u8 frame_previous, frame_code, frame_instruction;
    __u8 frame_entry, entry_value; // a byte of at least this value marks an entry frame; 0 if none
    __u8 entry_has_code;           // else an entry frame is only a mark on the C stack
    __u8 instruction_size;         // by which an index counts; 0 if the frame holds a pointer
    __u8 frame_bytecode_index, code_bytecode_copies; // of threads, without the GIL; else 0
    __u8 code_size;                                  // of what is read
    __u8 code_name, code_file, code_lines, code_first_line;
    __u8 object_length; // of strings and bytes
    __u8 bytes_data;
    __u8 string_state, string_kind_bit;
    __u8 ascii_data, compact_data;
    __u16 code_bytecode;
};

struct python_plan {
    __u64 runtime; // the address of _PyRuntime, as linked
    struct python_layout layout;
};

// How to find what must be added to an address as linked in the runtime's file.
enum heap_anchor {
    ANCHOR_GIVEN,      // `address` is that number
    ANCHOR_CODE_START, // the file is the executable, whose code is linked at `address`
    ANCHOR_IMPORT,     // the executable holds a pointer to a function that is linked at `address`
};

// A bit for the shape of each executable that has a plan, or whose processes have.
struct planned_shapes {
    __u64 bits[PROGRAM_SHAPES / 64];
};

// What to copy from one process and the children that it forks, or from all that run an executable.
struct heap_plan {
    __u64 start_stack; // so that a process's plan does not outlive an exec; 0 for any
    __u64 address;
    // For ANCHOR_IMPORT, a pointer in the runtime's own data, as linked, which confirms a guess.
    __u64 witness_at, witness_to;
    __u32 id;   // a hash of the union, by which a sample tells which plan it was copied with
    __u32 next; // the key of the plan for the same process's next runtime, or 0
    __u16 kind, anchor;
    union {
        struct python_plan python;
        struct recipe_call recipe;
    };
};

// Bytes within a sample's heap bytes. It is empty if they could not be read.
struct heap_piece {
    __u16 position, size;
};

// A part of HEAP_PYTHON begins with this, and the innermost frame follows.
struct python_stack {
    __u64 cframe;
    __u32 depth;
    __u32 is_whole;
};

struct python_frame {
    __u64 address;
    __s32 instruction; // in bytes from the start of the bytecode; negative before it has begun
    __u32 first_line;
    struct heap_piece name, file, lines; // the line table may be cut off past the instruction
    __u16 next;                          // the position of its caller
    __u8 name_width : 4, file_width : 4; // bytes in a character
    __u8 is_entry;
};
