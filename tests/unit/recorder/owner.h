// A process for the samples of a test.
#pragma once

#include "recorder/batch.h"

static inline uint32_t add_owner(struct batch *batch, pid_t pid, const char *service, bool is_unit)
{
    label_list list = {0};
    label_list_set(&list, SERVICE_LABEL, service);
    struct process_labels *labels = process_labels_new(&list, is_unit);
    uint32_t owner = batch_add_owner(batch, pid, labels);
    process_labels_unref(labels);
    return owner;
}
