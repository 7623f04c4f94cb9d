// Has BPF run a recipe with each sample of a process, and reads what it has emitted.
#pragma once

#include "runtime/recipe/builder.h"
#include "runtime/runtime.h"

// A zeroed one has no recipe, and its samples no output. A process runs one plan at a time: where
// two runtimes are at work in it, they take turns, and the other's frames count as missing.
struct recipe_plan {
    struct process_plan own;
    struct waiting_recipe *waiting; // while BPF has no slot for it; each sample asks again
    bool is_extra;
};

// Links the recipe and frees it. It serves from the next sample on, and then also forked children
// and, if the runtime's file is the executable, later processes from their first sample.
// For a library, `launched_at` is the linked address of a function that a small executable calls to
// start it, as ruby calls ruby_run_node(), with the same effect; or else 0.
void recipe_plan_start(struct recipe_plan *plan, struct recipe *recipe,
                       const struct runtime_sample *sample, const struct runtime_image *image,
                       uint64_t launched_at);
// The same without a file, for a recipe that is made from what was read of this very process.
void recipe_plan_start_for_process(struct recipe_plan *plan, struct recipe *recipe,
                                   const struct runtime_sample *sample, uint64_t bias);
// For a recipe that copies no frames. Its output is closed with recipe_output_close_extra(), before
// that of any runtime.
void recipe_plan_start_extra(struct recipe_plan *plan, struct recipe *recipe,
                             const struct runtime_sample *sample,
                             const struct runtime_image *image);
void recipe_plan_stop(struct recipe_plan *plan);

// Any user controls what is in it.
struct recipe_output {
    // Words are read with reader_u64(). A recipe may end anywhere, so check `failed` after a frame.
    struct reader reader;
    bool is_whole;             // the recipe ran, and came to RECIPE_FINISHED
    enum recipe_ending ending; // RECIPE_FINISHED also if it did not run
    struct recipe_plan *plan;
    const struct runtime_sample *sample;
    bool is_own;
};

// Empty if the sample was taken without this plan. What is read holds until it is closed.
struct recipe_output recipe_output_open(struct recipe_plan *plan,
                                        const struct runtime_sample *sample);
// Every `rewrite` must open the output and close it, as that is what hands the plan to BPF.
// `lacks_frames` says that the runtime's code is on the stack, and got no frames. That is counted,
// and a stack whose output was cut short is marked. `edits` is NULL outside `rewrite`.
void recipe_output_close(struct recipe_output *output, struct stack_edits *edits,
                         bool lacks_frames);
void recipe_output_close_extra(struct recipe_output *output);

// The output of the next section. If that cannot be had, both readers fail.
struct reader recipe_read_section(struct recipe_output *output);
// What recipe_if_known() has emitted. Returns whether the recipe went on without jumping.
bool recipe_read_key(struct recipe_output *output, uint64_t *key);
// From now on the recipe jumps at this key, as long as there is room for the bytes.
void recipe_keep_digest(struct recipe_output *output, uint64_t key, struct reader bytes);
// A failed reader if there is none.
struct reader recipe_find_digest(const struct recipe_output *output, uint64_t key);
// A piece from recipe_emit_bytes().
struct reader recipe_read_bytes(struct reader *reader);
// One from either that or recipe_emit_text(), as a string of less than `size` bytes. Returns `out`.
char *recipe_read_text(struct reader *reader, char *out, size_t size);
