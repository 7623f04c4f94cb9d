// Targets that a command line gives by name: --name, --unit, --container and --pod.
#pragma once

#include "cli/targets.h"
#include "recorder/settings.h"

// Fails, with the names that are near, unless each name is that of something which runs. A
// container's ID gains its name, which outlasts a restart. If `pinned` is not NULL, the processes
// that match now go there, in place of the selection.
int named_targets_find(struct recorder_settings *settings, struct targets *pinned,
                       struct error *error);
// Prints the names that a flag such as "pod" can take, one on a line.
int named_targets_list(const char *flag_name, struct error *error);

// The rows of an option table, for a `struct recorder_settings` at `base`.
// clang-format off
#define NAMED_TARGET_OPTIONS(base) \
    {"name", 0, OPTION_LIST, RECORDER_FIELD(base, selection.programs), "PATTERN", \
     .help = "the processes with this name, running or started later"}, \
    {"unit", 0, OPTION_LIST, RECORDER_FIELD(base, selection.wanted[SELECT_UNIT]), "NAME", \
     .help = "a systemd unit or slice"}, \
    {"container", 0, OPTION_LIST, RECORDER_FIELD(base, selection.wanted[SELECT_CONTAINER]), \
     "NAME|ID", .help = "a container of Docker, Podman, containerd or Kubernetes"}, \
    {"pod", 0, OPTION_LIST, RECORDER_FIELD(base, selection.wanted[SELECT_POD]), "NAMESPACE/NAME", \
     .help = "a Kubernetes pod, or the pods of a workload on this node"}
// clang-format on
