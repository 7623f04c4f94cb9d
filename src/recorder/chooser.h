// Applies a selection to samples. BPF cannot match names, so it samples every process until it is
// told that one is not wanted.
#pragma once

#include "process/selection.h"
#include "recorder/process_notes.h"

struct verdict_on_sample {
    enum choice choice;
    bool lasts; // until the process changes its program, its name or its cgroup
};

// By the labels that the process has now.
struct verdict_on_sample chooser_by_labels(const struct selection *selection,
                                           struct process_notes *notes);
// `knows_mappings` is false while the process's executable may be unknown.
struct verdict_on_sample chooser_by_program(const struct selection *selection,
                                            struct process *process,
                                            const struct sample_record *record,
                                            bool knows_mappings);
