// Whether a process has one of some names. The kernel cuts a process's name at 15 bytes, so the
// patterns are also tried on the file that it was started from and on its executable, and on
// the title that ps shows for a process that has named itself.
#pragma once

#include "base/vec.h"
#include "process/process.h"
#include "sample_record.h"

// For one program in one process. It starts zeroed.
struct program_match {
    bool matches;
    bool may_match; // going by the start of a cut name, whose rest may be out of reach
    bool is_final;  // the program's own name matches, whatever the process calls itself
    bool is_cut;    // `comm` may be cut, and is not the start of the program's name

    // What the verdict was made from.
    bool is_decided, had_exec_name;
    const struct backing *exe;
    char comm[TASK_NAME_SIZE];
};

// Brings the verdict up to date.
void program_match_update(struct program_match *match, const string_list *patterns,
                          const struct process *process, const struct sample_record *record);
