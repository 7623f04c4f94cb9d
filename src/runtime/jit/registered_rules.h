// Rules from the unwind data that one process's JIT has registered.
#pragma once

#include "runtime/jit/registry.h"
#include "runtime/runtime.h"

// A zeroed one is empty.
struct registered_rules {
    struct u64map images; // by the data and the window of code
    struct debt reading;
    struct rule *last;
};

void registered_rules_free(struct registered_rules *rules, struct images *images);
// The data lies in `file`, or if that is NULL in the process. A NULL rule unless it has plain
// steps. The rule holds until the next call, and is marked so that a step by it is checked.
struct cached_rule registered_rules_find(struct registered_rules *rules,
                                         const struct runtime_sample *sample,
                                         const struct unwind_data *data, struct open_file *file,
                                         uint64_t address, uid_t user);
