// Copies the pprof labels of the goroutine that a thread works for, within its sample.
#pragma once

#include "runtime/go/labels.h"
#include "runtime/recipe/builder.h"

// Where the running `g` is: in a register, by its DWARF number, unless C or assembly code runs; and
// at the thread pointer, unless it is a library or, on arm64, has no cgo.
#if defined(__x86_64__)
#define GOROUTINE_REGISTER 14
#define GOROUTINE_FROM_THREAD_POINTER (-8LL)
#else
#define GOROUTINE_REGISTER 28
#define GOROUTINE_FROM_THREAD_POINTER 16LL
#endif

struct recipe *go_label_recipe(struct go_label_layout layout);
// Turns what that has emitted into labels, if it is of the goroutine that the sample found.
void go_label_recipe_decode(struct reader output, uint64_t goroutine,
                            struct go_label_decoder *decoder);
