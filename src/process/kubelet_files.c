#include "process/kubelet_files.h"

#include "base/file.h"
#include "base/root.h"
#include "base/text.h"
#include "process/cgroup_path.h"

// Kubernetes allows no underscore in a name.
#define SEPARATOR "_"

// "POD_NAMESPACE_CONTAINER-ID.log", where the ID is cut if the whole is too long for a file's name.
static bool take_container_log(char *name, const char *id, label_list *labels)
{
    char *dash = strrchr(name, '-');
    size_t length = dash ? strspn(dash + 1, HEX_DIGITS) : 0;
    if (length < MIN_HASH_LENGTH || strncmp(dash + 1, id, length) != 0)
        return false;
    *dash = '\0';
    const char *pod = strsep(&name, SEPARATOR), *namespace = strsep(&name, SEPARATOR);
    if (!name)
        return false;
    label_list_set_name(labels, NAMESPACE_LABEL, namespace);
    label_list_set_name(labels, POD_LABEL, pod);
    label_list_set_name(labels, CONTAINER_LABEL, name);
    return true;
}

// "NAMESPACE_POD_UID"
static bool take_pod_folder(char *name, const char *uid, label_list *labels)
{
    const char *namespace = strsep(&name, SEPARATOR), *pod = strsep(&name, SEPARATOR);
    if (!text_equal(name, uid))
        return false;
    label_list_set_name(labels, NAMESPACE_LABEL, namespace);
    label_list_set_name(labels, POD_LABEL, pod);
    return true;
}

static bool search(int root, const char *path, bool (*take)(char *, const char *, label_list *),
                   const char *wanted, label_list *labels)
{
    AUTO_CLOSE int fd = wanted ? root_open_file(root, path) : -1;
    CLEANUP(closedirp) DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return false;
    fd = -1;
    for (struct dirent *entry; (entry = readdir(folder));) {
        AUTO_FREE char *name = xstrdup(entry->d_name);
        if (take(name, wanted, labels))
            return true;
    }
    return false;
}

void kubelet_files_label(int root, label_list *labels)
{
    const char *id = label_list_find(labels, CONTAINER_ID_LABEL);
    const char *uid = label_list_find(labels, POD_UID_LABEL);
    if (!search(root, "/var/log/containers", take_container_log, id, labels))
        search(root, "/var/log/pods", take_pod_folder, uid, labels);
}
