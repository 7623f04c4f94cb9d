// Whether `exclude-comm` leaves a process out. The kernel cuts a process's name at 15 bytes, so the
// patterns are also tried on the file that it was started from and on its executable, and on
// the title that ps shows for a process that has named itself.
#pragma once

#include "base/vec.h"
#include "process/process.h"
#include "sample_record.h"

// For one program in one process. It starts zeroed.
struct exclusion {
    bool is_excluded;
    bool is_final; // the program's own name matches, whatever the process calls itself
    bool is_cut;   // `comm` may be cut, and is not the start of the program's name

    // What the verdict was made from.
    bool is_decided, had_exec_name;
    const struct backing *exe;
    char comm[TASK_NAME_SIZE];
};

bool exclusion_applies(struct exclusion *exclusion, const string_list *patterns,
                       const struct process *process, const struct sample_record *record);
