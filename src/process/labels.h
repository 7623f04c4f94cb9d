// The labels of a process, as a list. Processes that are alike share one, which never changes, so
// any thread may read it and let go of it.
#pragma once

#include "base/vec.h"

#define SERVICE_LABEL "service_name"
#define KERNEL_SERVICE "kernel"
#define OTHER_SERVICE "other"

struct label {
    const char *key; // a literal
    char *value;
};

typedef VEC(struct label) label_list;

// Copies the value, in place of any that the key had. NULL and "" add nothing.
void label_list_set(label_list *list, const char *key, const char *value);
// NULL if there is none.
const char *label_list_find(const label_list *list, const char *key);
void label_list_free(label_list *list);

struct process_labels {
    label_list list;
    uint64_t hash; // of the list; equal lists have the same
    bool is_unit;  // the service is a unit, container or machine, not just an executable
    _Atomic unsigned references;
};

// Takes the contents of the list, which has a SERVICE_LABEL.
struct process_labels *process_labels_new(label_list *list, bool is_unit);
struct process_labels *process_labels_ref(struct process_labels *labels);
// Accepts NULL.
void process_labels_unref(struct process_labels *labels);
