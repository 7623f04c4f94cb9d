// The labels of a process, as a list. Processes that are alike share one, which never changes, so
// any thread may read it and let go of it.
#pragma once

#include "base/vec.h"

#define SERVICE_LABEL "service_name"
#define SERVICE_VERSION_LABEL "service_version"
#define CGROUP_LABEL "cgroup"
#define UNIT_LABEL "systemd_unit"
#define CONTAINER_ID_LABEL "container_id"
#define CONTAINER_LABEL "container"
#define IMAGE_LABEL "image"
#define POD_UID_LABEL "pod_uid"
#define POD_LABEL "pod"
#define NAMESPACE_LABEL "namespace"
#define WORKLOAD_LABEL "workload"
#define KERNEL_SERVICE "kernel"
#define OTHER_SERVICE "other"

struct label {
    const char *key; // a literal
    char *value;
};

typedef VEC(struct label) label_list;

// Copies the value, in place of any that the key had. NULL and "" add nothing.
void label_list_set(label_list *list, const char *key, const char *value);
// The same for a name from outside, which adds nothing unless it is printable and of a sane length.
void label_list_set_name(label_list *list, const char *key, const char *name);
// Sets each label of `more`.
void label_list_add(label_list *list, const label_list *more);
void label_list_remove(label_list *list, const char *key);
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
