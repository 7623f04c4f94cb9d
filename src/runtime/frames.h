// Frames that a runtime names itself, and how they get into a native stack.
#pragma once

#include "base/intern.h"
#include "process/address_space.h"
#include "runtime/own_labels.h"

// Functions that are inlined deeper lose their innermost frames.
#define MAX_INLINE_DEPTH 64
// What one sample may gain.
#define MAX_RUNTIME_FRAMES 4096

// For a language in which a function is known by whatever its caller calls it. A profile gives all
// that have the same file, start line and `identity` the name of the highest `rank`, unless that
// file and line have two such names.
struct alias {
    uint32_t identity; // 0 for a function whose name is its own
    uint32_t rank;
};

struct runtime_function {
    const char *name, *file; // any bytes; `file` may be NULL
    uint32_t start_line;
    struct alias alias;
    struct memo memo; // zeroed at first; if the function is kept, it saves hashing the strings
};

struct runtime_frame {
    struct runtime_function *function;
    uint32_t line; // 0 if unknown
};

struct stored_function {
    uint32_t name, file, start_line;
    struct alias alias;
};

struct stored_frame {
    uint32_t function, line;
};

// The runtime frames of one batch of samples. It copies all that it is given.
struct frame_table {
    uint32_t epoch; // never 0; ids hold as long as it is the same
    struct intern strings;
    struct intern functions; // struct stored_function
    struct intern locations; // arrays of struct stored_frame, innermost first
    struct u64map shortcuts;
    uint64_t salt; // for the hashes that key them, so that no process can aim at another's
};

void frame_table_init(struct frame_table *table, uint32_t epoch);
void frame_table_free(struct frame_table *table);
size_t frame_table_memory(const struct frame_table *table);
// Returns the id of a location: one frame, or a chain of inlined ones with the innermost first.
uint32_t frame_table_add(struct frame_table *table, const struct runtime_frame *frames,
                         size_t count);
uint32_t frame_table_copy(struct frame_table *to, const struct frame_table *from,
                          uint32_t location);
// Shortcuts from a hash of all that a location is made from, where making it is dear.
bool frame_table_recall(const struct frame_table *table, uint64_t key, uint32_t *location);
void frame_table_remember(struct frame_table *table, uint64_t key, uint32_t location);

struct stack_edit {
    uint32_t position, location; // INTERN_NONE for no frame
    bool replaces;
    uint64_t address; // of the runtime's own record of the frame, if a task may be known by that
};

// Changes to a stack of native frames, whose positions count from the leaf.
struct stack_edits {
    struct frame_table *table;
    VEC(struct stack_edit) list; // by position, then in the order of the calls
    bool is_cut;                 // a runtime sets this if some of its callers are missing
    const char *why_cut;         // a static text for the summary, if it knows the cause
    bool lacks_frames;           // a runtime's code runs in it whose frames could not be had
    bool may_be_inlined;         // its leaf stands for a Java method or for one inlined into that
    bool lacks_labels;           // it was taken before BPF knew where its process keeps them
    struct own_labels labels;
};

// Puts a location just on the leaf's side of a native frame, or past the last one.
void stack_edits_insert(struct stack_edits *edits, size_t position, uint32_t location);
// The same, and the native frame goes. Several locations may replace one frame, leaf first.
void stack_edits_replace(struct stack_edits *edits, size_t position, uint32_t location);
// Either of the two, for an edit that is made already.
void stack_edits_add(struct stack_edits *edits, struct stack_edit edit);
// Puts locations, leaf first, just on the root's side of the edit at an index.
void stack_edits_put_under(struct stack_edits *edits, size_t index, const uint32_t *locations,
                           size_t count);
void stack_edits_remove(struct stack_edits *edits, size_t position);
size_t stack_edits_count_from(const struct stack_edits *edits, size_t position);
// Whether an earlier runtime has named this frame.
bool stack_edits_has_replaced(const struct stack_edits *edits, size_t position);
