// The labels that one sample has of its own, beside those of its process and thread. A zeroed set
// is empty.
#pragma once

#include "base/reader.h"

// A program's labels are copied within each sample, and an OpenTelemetry thread context has room
// for about as many. Its values are no longer than this either.
#define MAX_PROGRAM_LABELS 10
#define MAX_LABEL_KEY 63
#define MAX_LABEL_VALUE 255
// With the two ids of a trace, and a task.
#define MAX_OWN_LABELS (MAX_PROGRAM_LABELS + 3)

struct own_label {
    const char *key, *value;
    bool is_programs; // the program chose it, and not profd
};

struct own_labels {
    uint32_t size, count, program_count;
    uint32_t dropped; // of the program's, by the limits above or as they are no text
    // For each label: a byte for `is_programs`, and two strings.
    char bytes[MAX_OWN_LABELS * (1 + MAX_LABEL_KEY + 1 + MAX_LABEL_VALUE + 1)];
};

static inline void own_labels_clear(struct own_labels *labels)
{
    labels->size = labels->count = labels->program_count = labels->dropped = 0;
}

// One of profd's own. A long value is cut.
void own_labels_add(struct own_labels *labels, const char *key, const char *value);
// One that a program has set, from any bytes. It never takes the place of one of profd's, and is
// uploaded only if it is asked for. An empty value is no label.
void own_labels_add_programs(struct own_labels *labels, struct reader key, struct reader value);
// Steps through a set's bytes.
bool own_labels_next(struct reader *bytes, struct own_label *label);
