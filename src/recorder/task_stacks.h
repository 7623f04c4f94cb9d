// Gives the keys of a reader's poll their stacks. It belongs to the thread that drains.
#pragma once

#include "recorder/go_program.h"
#include "recorder/task_waits.h"

void task_stacks_of_asyncio(struct task_waits *waits, const struct task_reader *reader);

struct goroutine_unwinding {
    const struct go_program *program; // whose file is open
    struct rule_source *rules;
    struct rule_place place;
    size_t done; // of the poll's new stacks
};

// Returns 0, or a ticket after which to call it again. The runtime's own goroutines get no stack.
uint64_t task_stacks_of_goroutines(struct task_waits *waits, const struct task_reader *reader,
                                   struct goroutine_unwinding *unwinding);
