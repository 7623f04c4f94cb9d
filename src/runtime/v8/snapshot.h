// What a sample brings of V8's heap: the function of each frame, by name, as it was in that
// instant. The collector may move a function right afterwards, so its address on the stack is of no
// use.
#pragma once

#include "runtime/recipe/plan.h"
#include "runtime/v8/layout.h"

#define V8_MAX_NAME 256
#define V8_WITNESS_SIZE 16

// A script that moves gets another identity, and its isolate never uses a number twice. But the
// next isolate on the thread numbers anew, and may get the same pages. Then only the source
// differs.
struct v8_script_id {
    uint64_t thread, address, number;
    uint32_t hash, length; // of the source
};

struct v8_function_id {
    struct v8_script_id script;
    uint64_t number;
};

struct v8_seen_frame {
    uint64_t fp;     // 0 for the function in a register, which may be about to get a frame
    uint64_t shared; // its SharedFunctionInfo; 0 in WebAssembly, which has only `id.script`
    struct v8_function_id id;
    uint64_t map;   // that of `shared`, which lies among V8's fixed maps
    int32_t start;  // a character of the script
    unsigned width; // of the name's characters
    struct reader name;
};

// The code around an address, by which a later copy is known to be the code that ran.
struct v8_witness {
    uint64_t pc;
    uint8_t bytes[V8_WITNESS_SIZE];
};

struct v8_snapshot {
    VEC(struct v8_seen_frame) frames; // innermost first
    VEC(struct v8_witness) witnesses;
    uint64_t last_fp; // the recipe has looked at no frame beyond it
};

struct v8_snapshot_options {
    uint64_t code_start, code_size; // of V8's file, as linked
    bool nests_isolates;            // so the whole stack must be followed
};

void v8_snapshot_recipe(struct recipe *recipe, const struct v8_layout *layout,
                        const struct v8_snapshot_options *options);
// Replaces the contents, which hold until the output is closed.
void v8_snapshot_read(struct v8_snapshot *snapshot, struct recipe_output *output);
void v8_snapshot_free(struct v8_snapshot *snapshot);
// NULL if there is none.
const struct v8_witness *v8_snapshot_witness(const struct v8_snapshot *snapshot, uint64_t pc);
