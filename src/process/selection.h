// Chooses processes by what they are called and by what they belong to.
#pragma once

#include "process/labels.h"

enum selector {
    SELECT_UNIT,
    SELECT_CONTAINER,
    SELECT_POD,
    SELECT_NAMESPACE,
    SELECTOR_COUNT,
};

// All are shell patterns. A process is chosen if it matches one of each list of wanted names that
// has any, and none of the others. A zeroed one chooses all.
struct selection {
    string_list programs, excluded_programs;
    string_list wanted[SELECTOR_COUNT];
    string_list excluded_namespaces;
};

enum choice {
    CHOICE_NO,
    CHOICE_YES,
    CHOICE_UNKNOWN,
};

void selection_copy(struct selection *copy, const struct selection *selection);
void selection_free(struct selection *selection);
// Whether it chooses only what it names.
bool selection_is_narrow(const struct selection *selection);
bool selection_reads_labels(const struct selection *selection);
// By the labels alone. `are_final` is false while the names of its container may yet be found.
enum choice selection_judge(const struct selection *selection, const label_list *labels,
                            bool are_final);

// Adds each name by which the selector knows a process with these labels.
void selector_list_names(enum selector selector, const label_list *labels, string_list *names);
bool selector_matches(enum selector selector, const char *pattern, const label_list *labels);
// Whether the text is the start of the container's ID, as a runtime or kubectl shows it.
bool selector_is_container_id(const char *text, const label_list *labels);
