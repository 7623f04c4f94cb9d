// What the files of the CPython module share.
#pragma once

#include "heap_record.h"
#include "runtime/python/layout.h"
#include "runtime/runtime.h"

// The places from which an interpreter calls its evaluation loop are about this few.
#define MAX_EVAL_CALLERS 16

struct python {
    unsigned minor; // 0 for a build that is not known
    struct process_plan plan;
    struct python_layout layout;
    struct python_object_layout objects;
    uint64_t runtime;               // the address of _PyRuntime
    uint64_t object_id;             // of the file that holds the interpreter
    uint64_t eval_start, eval_size; // _PyEval_EvalFrameDefault
    uint64_t eval_callers[MAX_EVAL_CALLERS];
    size_t eval_caller_count;
};

// Puts the frames that came with the sample in place of the evaluation loops that run them.
void python_merge(struct python *python, const struct runtime_sample *sample, struct reader heap,
                  struct stack_edits *edits);
