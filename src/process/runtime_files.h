// Names a container from the files of its runtime. No runtime's socket is ever asked, since access
// to one is as good as root.
#pragma once

#include "process/labels.h"

// Adds what is known of the container whose CONTAINER_ID_LABEL is in `labels`. `root` is the host's
// root directory. The service is set only where the runtime has a notion of one, and the workload
// only where the runtime tells more than the pod's name does.
void runtime_files_label(int root, label_list *labels);
