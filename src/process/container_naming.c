#include "process/container_naming.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/text.h"
#include "process/conmon.h"
#include "process/kubelet_files.h"
#include "process/main_program.h"
#include "process/runtime_files.h"
#include "process/workload.h"

// In a container that shares the host's PIDs, the first process leads to the host's files. They
// need no mounts then, which would bring the runtimes' sockets along.
static int open_host_root(const char *root)
{
    AUTO_FREE char *of_init = xasprintf("%s/proc/1/root", root);
    int fd = open(of_init, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 ? fd : open(*root ? root : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static void read_files(const char *root, label_list *labels)
{
    AUTO_CLOSE int host = open_host_root(root);
    if (label_list_find(labels, CONTAINER_ID_LABEL))
        runtime_files_label(host, labels);
    if (label_list_find(labels, POD_UID_LABEL) && !label_list_find(labels, CONTAINER_LABEL))
        kubelet_files_label(host, labels);
}

static void name_pod(label_list *labels, const char *node)
{
    const char *pod = label_list_find(labels, POD_LABEL);
    // The kubelet makes a static pod's UID from a hash, without dashes.
    bool is_static = !strchr(label_list_find(labels, POD_UID_LABEL), '-');
    AUTO_FREE char *guess = is_static ? workload_of_static_pod(pod, node) : workload_of_pod(pod);
    if (!label_list_find(labels, WORKLOAD_LABEL))
        label_list_set(labels, WORKLOAD_LABEL, guess);
    const char *container = label_list_find(labels, CONTAINER_LABEL);
    AUTO_FREE char *service =
        xasprintf("%s/%s%s%s", label_list_find(labels, NAMESPACE_LABEL),
                  label_list_find(labels, WORKLOAD_LABEL), container ? "/" : "", container ?: "");
    label_list_set(labels, SERVICE_LABEL, service);
}

static void name_container(struct container_naming *naming, const char *id)
{
    label_list *labels = &naming->labels;
    struct cgroup_members members = cgroup_first_members(naming->directory);
    if (!label_list_find(labels, CONTAINER_LABEL) && naming->may_ask_conmon && members.count &&
        strstr(label_list_find(labels, CGROUP_LABEL), "libpod-"))
        conmon_label(naming->root, members.pids[0], id, labels);
    char name[SERVICE_NAME_SIZE];
    service_name_clean(name, label_list_find(labels, SERVICE_LABEL)
                                 ?: label_list_find(labels, CONTAINER_LABEL) ?: "");
    naming->is_complete = *name;
    if (!naming->is_complete)
        container_main_program(naming->root, &members, name);
    label_list_set(labels, SERVICE_LABEL, name);
}

void container_naming_run(void *data)
{
    struct container_naming *naming = data;
    label_list *labels = &naming->labels;
    // It may have been the name of a main program.
    label_list_remove(labels, SERVICE_LABEL);
    if (naming->reads_files)
        read_files(naming->root, labels);
    const char *id = label_list_find(labels, CONTAINER_ID_LABEL);
    if (label_list_find(labels, NAMESPACE_LABEL) && label_list_find(labels, POD_LABEL)) {
        name_pod(labels, naming->node);
        naming->is_complete = !id || label_list_find(labels, CONTAINER_LABEL);
    } else if (id) {
        name_container(naming, id);
    }
}

void container_naming_free(void *data)
{
    struct container_naming *naming = data;
    if (!naming)
        return;
    label_list_free(&naming->labels);
    free(naming->root);
    free(naming->node);
    free(naming->directory);
    free(naming);
}
