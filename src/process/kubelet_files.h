// Names a pod from the names of its logs. The kubelet keeps them for every runtime, and for longer
// than a runtime keeps its own files.
#pragma once

#include "process/labels.h"

// Adds the namespace, pod and container, as far as they are known, for the POD_UID_LABEL and any
// CONTAINER_ID_LABEL in `labels`. `root` is the host's root directory.
void kubelet_files_label(int root, label_list *labels);
