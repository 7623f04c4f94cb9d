// The executable of a process that may be Go's. A zeroed one has not been looked at.
#pragma once

#include "process/file_finder.h"
#include "worker/client/rule_source.h"

struct go_program {
    struct address_space *space; // held, so that `code` stays
    struct mapping *code;        // NULL until it is found
};

// Has the file opened, and a worker fill in `go_heap` among its facts. Returns a ticket, or 0 once
// the file is as well known as it can be at this time.
uint64_t go_program_study(struct go_program *program, struct process *process,
                          struct file_finder *files, struct rule_source *rules, uint64_t time);
struct rule_place go_program_place(const struct go_program *program, const struct process *process);
void go_program_forget(struct go_program *program);
