#include "recorder/process_notes.h"

#include "base/clock.h"
#include "base/text.h"

// After something that labels come from could not be read in time.
#define RELABEL_DELAY (5 * SECOND)

void process_notes_free(void *notes)
{
    process_labels_unref(((struct process_notes *)notes)->labels);
    process_labels_unref(((struct process_notes *)notes)->found_labels);
    context_watch_free(&((struct process_notes *)notes)->context);
    runtimes_free(((struct process_notes *)notes)->runtimes);
    free(notes);
}

static uint64_t describe(struct process_notes *notes, const struct process *process,
                         const struct sample_record *record, struct labeler *labeler)
{
    AUTO_FREE char *exe =
        process->exe ? xstrndup(process->exe->path, backing_name_length(process->exe)) : NULL;
    char comm[TASK_NAME_SIZE];
    text_copy(comm, sizeof(comm), record->comm);
    struct label_subject subject = {
        .pid = process->pid,
        .time = record->time,
        .cgroup_id = record->cgroup_id,
        .mount_namespace = record->mount_namespace,
        .cgroup_elder = (pid_t)record->cgroup_elder,
        .cgroup_set = record->cgroup_set,
        .exe = exe ?: "",
        .comm = comm,
        .is_kernel_thread = record->flags & SAMPLE_KERNEL_THREAD,
    };
    process_labels_unref(notes->labels);
    struct description found = labeler_describe(labeler, &subject);
    notes->labels = found.labels;
    process_labels_unref(TAKE_PTR(notes->found_labels));
    notes->service_name = notes->context.published.service_name;
    notes->service_version = notes->context.published.service_version;
    if (notes->service_name || notes->service_version) {
        notes->found_labels = found.labels;
        notes->labels = labeler_name_service(labeler, found.labels, notes->service_name,
                                             notes->service_version);
    }
    notes->is_placed = found.is_placed;
    notes->is_judged = false;
    notes->labels_hold_until = found.is_final ? UINT64_MAX
                               : found.ticket ? 0
                                              : record->time + RELABEL_DELAY;
    notes->cgroup_id = record->cgroup_id;
    notes->exe_backing = process->exe;
    return found.ticket;
}

struct process_notes *process_notes_of(struct process *process)
{
    if (!process->notes)
        process->notes = NEW(struct process_notes);
    return process->notes;
}

uint64_t process_notes_label(const struct process *process, const struct sample_record *record,
                             struct labeler *labeler)
{
    struct process_notes *notes = process->notes;
    bool hold = record->time < notes->labels_hold_until && notes->cgroup_id == record->cgroup_id &&
                notes->exe_backing == process->exe &&
                notes->service_name == notes->context.published.service_name &&
                notes->service_version == notes->context.published.service_version;
    return hold ? 0 : describe(notes, process, record, labeler);
}
