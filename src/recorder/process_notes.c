#include "recorder/process_notes.h"

#include "base/text.h"

static void free_labels(struct process_notes *notes)
{
    const struct process_labels *labels = &notes->labels;
    const char *texts[] = {labels->service_name, labels->cgroup,  labels->systemd_unit,
                           labels->container_id, labels->pod_uid, notes->exe};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        free((char *)texts[i]);
}

void process_notes_free(void *notes)
{
    free_labels(notes);
    runtimes_free(((struct process_notes *)notes)->runtimes);
    free(notes);
}

static char *copy_of(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

static void describe(struct process_notes *notes, const struct process *process,
                     const struct sample_record *record, struct labeler *labeler)
{
    free_labels(notes);
    notes->exe = process->exe ? xstrndup(process->exe->path, backing_name_length(process->exe))
                              : xstrdup("");
    char comm[TASK_NAME_SIZE];
    text_copy(comm, sizeof(comm), record->comm);
    struct label_subject subject = {
        .pid = process->pid,
        .cgroup_id = record->cgroup_id,
        .mount_namespace = record->mount_namespace,
        .cgroup_elder = (pid_t)record->cgroup_elder,
        .cgroup_set = record->cgroup_set,
        .exe = notes->exe,
        .comm = comm,
        .is_kernel_thread = record->flags & SAMPLE_KERNEL_THREAD,
    };
    struct process_labels labels = labeler_describe(labeler, &subject);
    notes->labels = (struct process_labels){copy_of(labels.service_name), copy_of(labels.cgroup),
                                            copy_of(labels.systemd_unit),
                                            copy_of(labels.container_id), copy_of(labels.pod_uid)};
    notes->cgroup_id = record->cgroup_id;
    notes->exe_backing = process->exe;
    notes->owner = (struct memo){0};
}

struct process_notes *process_notes_of(struct process *process)
{
    if (!process->notes)
        process->notes = NEW(struct process_notes);
    return process->notes;
}

void process_notes_label(const struct process *process, const struct sample_record *record,
                         struct labeler *labeler)
{
    struct process_notes *notes = process->notes;
    if (!notes->exe || notes->cgroup_id != record->cgroup_id || notes->exe_backing != process->exe)
        describe(notes, process, record, labeler);
}
