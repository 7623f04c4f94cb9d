// What a language runtime's module provides, and what it may use. A new runtime is one module that
// defines `const struct runtime NAME_runtime`, and one row in runtimes.c. Everything here runs on
// the thread that drains samples, some time after the sample was taken.
#pragma once

#include "object/lookup.h"
#include "runtime/frames.h"
#include "runtime/target.h"
#include "runtime/task_reader.h"
#include "sample/event.h"
#include "unwind/unwinder.h"

// The file that holds a runtime, as one process has it mapped.
struct runtime_image {
    const struct found_symbol *symbols; // one for each of the runtime's names
    const struct symbol_lookup *lookup;
    uint64_t bias;
    uint64_t code_start;           // as linked
    const struct mapping *mapping; // of its code
    bool *said_notice;             // for log_once(), so that a file is complained of once
};

// Where a symbol lies in the process, or 0 if the file lacks it.
static inline uint64_t runtime_image_address(const struct runtime_image *image, size_t symbol)
{
    return image->symbols[symbol].address ? image->symbols[symbol].address + image->bias : 0;
}

// The sample in hand. No pointer in it holds beyond a call.
struct runtime_sample {
    struct target *target;
    const struct sample *sample;
    const struct unwind_input *input; // its registers and stack bytes
    const struct user_stack *stack;   // so far, during `step`
};

// Says, once for each file, that it holds a runtime whose frames profd cannot read. `what` is like
// "Ruby 2.7". `cure` is what the user can do, such as a flag to give, or NULL.
void runtime_say_unreadable(const struct runtime_image *image, const char *what, const char *cure);

struct runtime {
    const char *name;
    const char *supported; // for `profd check`
    // Ends with NULL. A file that defines the first one holds the runtime. The last runtime has no
    // list, and is tried, without an image, on any process that runs code from anonymous memory.
    const char *const *symbols;
    // Whether a file that has no runtime's first symbol holds this one all the same. `examine` may
    // then fill in `lookup->symbols`. It runs in a sandboxed worker for nearly every file on the
    // host, while its first samples wait, so it must say no after reading little. May be NULL.
    bool (*recognize)(const struct elf_file *file);
    // Runs in a sandboxed worker, once for each file that holds the runtime, and may parse it. It
    // puts what `attach` will need into `lookup->facts`: a struct without pointers, of which
    // `attach` must trust no value. May be NULL.
    void (*examine)(const struct elf_file *file, struct symbol_lookup *lookup);
    // It calls target_read() and target_run() for generated code, if at all. Until the process runs
    // any, its samples can be walked straight from the ring.
    bool reads_only_for_jit;

    // Returns the state for one process, or NULL to leave it alone. The runtime may still be
    // starting, or the process gone. Exec and exit drop the state; a forked child gets its own.
    void *(*attach)(const struct runtime_sample *sample, const struct runtime_image *image);
    void (*detach)(void *state);
    // The bytes that it keeps and could read again, and a way to free them all, which comes only
    // between walks. What guards against a wrong name, or limits its reads, must stay. Both may be
    // NULL.
    size_t (*memory)(const void *state);
    void (*forget)(void *state);
    // Offered each frame before its file's CFI; returns false for code that is not its own. A stack
    // may be walked more than once. May be NULL.
    bool (*step)(void *state, const struct runtime_sample *sample, struct unwind_step *step);

    // The rest, but for `rewrite`, is only for the runtime without `symbols`.
    // Lists like `symbols`, for files that it wants to be told of; it ends with NULL. Several files
    // may fit one list. Returns whether that was news.
    const char *const *const *helpers;
    bool (*add_helper)(void *state, size_t list, const struct runtime_image *image);
    // For generated code that no `step` took. `view` is as in unwind/rule_tables.h.
    struct cached_rule (*find_rule)(void *state, const struct runtime_sample *sample,
                                    uint64_t address, uint64_t view);
    // Comes after each walk. Returns whether that must be done again.
    bool (*review)(void *state, const struct runtime_sample *sample);

    // Puts the runtime's frames into the unwound stack. May be NULL.
    void (*rewrite)(void *state, const struct runtime_sample *sample, struct stack_edits *edits);
    // A name for its generated code at a frame that no runtime or perf map has named, or NULL.
    const char *(*describe)(void *state, const struct runtime_sample *sample, size_t position);
    // For a runtime whose tasks wait without a thread. May be NULL, and may return NULL.
    struct task_reader *(*new_task_reader)(const void *state, pid_t pid);
};
