// Decides which of the labels that programs set get into one profile. A zeroed table is empty.
#pragma once

#include "profile/profile.h"
#include "runtime/own_labels.h"

// Each key is a choice in the page, and each value splits a stack into one more sample.
#define MAX_PROGRAM_KEYS 64
#define MAX_VALUES_OF_KEY 1000

struct program_labels {
    struct intern keys;
    uint32_t value_counts[MAX_PROGRAM_KEYS];
    struct intern pairs; // of two string ids
};

void program_labels_free(struct program_labels *labels);
// Whether profd, pprof or a backend has a meaning for this key.
bool program_labels_reserve(const char *key);
// Refuses a new key or value past the limits.
bool program_labels_admit(struct program_labels *labels, struct profile *profile,
                          const struct own_label *label, struct profile_label *out);
