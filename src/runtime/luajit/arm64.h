// LuaJIT on arm64 (vm_arm64.dasc). The frame pointer stays at the VM's frame while a trace runs,
// but nothing stores which trace that is.
#pragma once

#include "runtime/luajit/frames.h"
#include "runtime/luajit/layout.h"

// As luajit_layout_find(), in all of a file's code.
bool luajit_arm64_find_layout(struct reader code, uint64_t address, struct luajit_layout *layout);
// Returns the number of the trace that holds the program counter or else the call out of the VM's
// frame, and moves `place` from the one to the other if need be. That call may be over.
struct recipe_value luajit_arm64_find_trace(struct recipe *recipe, struct recipe_value c_frame,
                                            struct recipe_value place, struct recipe_label none);
// As a runtime's `step`. `helpers` is that of the layout, in the process.
bool luajit_arm64_step(struct luajit_frames *luajit, uint64_t helpers,
                       const struct runtime_sample *sample, struct unwind_step *step);
