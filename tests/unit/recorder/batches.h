// Batches for tests.
#pragma once

#include "recorder/batch.h"

static inline struct batch *batch_with_own_table(uint32_t epoch)
{
    struct location_table *table = location_table_new(epoch);
    struct batch *batch = batch_new(table);
    location_table_unref(table);
    return batch;
}

// One kernel frame, in a process that has only a service's name.
static inline uint32_t add_plain_sample(struct batch *batch, const struct sample_record *record,
                                        const char *service, bool is_unit)
{
    label_list list = {0};
    label_list_set(&list, SERVICE_LABEL, service);
    struct process_labels *labels = process_labels_new(&list, is_unit);
    struct location frame = {.offset = record->weight.open_id, .region = REGION_KERNEL};
    uint32_t id;
    location_table_add_all(batch->locations, &frame, &id, 1);
    id = batch_add_sample(batch, record, labels, NULL, &id, 1);
    process_labels_unref(labels);
    return id;
}
