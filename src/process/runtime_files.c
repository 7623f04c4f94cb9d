#include "process/runtime_files.h"

#include <jansson.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/root.h"
#include "base/text.h"
#include "process/workload.h"

// A container's description is some tens of KiB, and Podman's list of all some KiB for each.
#define MAX_DESCRIPTION_SIZE (8 * MIB)
// What CRI-O, cri-dockerd and cAdvisor call the container that holds a pod's namespaces.
#define SANDBOX_NAME "POD"

// A runtime may copy a pod's own annotations among its keys, so each is read by its own keys alone.
struct pod_keys {
    const char *namespace, *pod, *container, *image;
};

static const struct pod_keys containerd_keys = {
    "io.kubernetes.cri.sandbox-namespace", "io.kubernetes.cri.sandbox-name",
    "io.kubernetes.cri.container-name", "io.kubernetes.cri.image-name"};
static const struct pod_keys kubelet_keys = {
    "io.kubernetes.pod.namespace", "io.kubernetes.pod.name", "io.kubernetes.container.name",
    "io.kubernetes.cri-o.ImageName"};

#define TASKS "/io.containerd.runtime.v2.task/"

// The container's id goes between the two parts of a path. RKE2 has the same as k3s.
static const struct {
    const char *before, *after;
    const struct pod_keys *keys;
} descriptions[] = {
    {"/var/lib/docker/containers/", "/config.v2.json", &kubelet_keys},
    {"/run/containerd" TASKS "k8s.io/", "/config.json", &containerd_keys},
    {"/run/containerd" TASKS "default/", "/config.json", &containerd_keys},
    {"/run/k3s/containerd" TASKS "k8s.io/", "/config.json", &containerd_keys},
    {"/run/k0s/containerd" TASKS "k8s.io/", "/config.json", &containerd_keys},
    {"/var/snap/microk8s/common/run/containerd" TASKS "k8s.io/", "/config.json", &containerd_keys},
    {"/run/containers/storage/overlay-containers/", "/userdata/config.json", &kubelet_keys},
};

// These stay the same across replicas and restarts, so they come before the container's own name.
static const char *const service_keys[] = {
    "com.docker.compose.service",
    "com.docker.swarm.service.name",
    "com.amazonaws.ecs.container-name",
};

// Podman has a list for each storage driver. Containers that go when they stop, as with --rm and
// Quadlet, are in the volatile one, which a transient store keeps below /run.
static const char *const podman_homes[] = {"/var/lib", "/run"};
static const char *const podman_drivers[] = {"overlay", "vfs", "btrfs", "zfs"};
static const char *const podman_lists[] = {"volatile-containers.json", "containers.json"};

static json_t *read_json(int root, const char *path)
{
    AUTO_CLOSE int fd = root_open_file(root, path);
    AUTO_BUFFER text = {0};
    if (fd < 0 || fd_read_all(fd, MAX_DESCRIPTION_SIZE, &text) < 0 || !text.size)
        return NULL;
    return json_loadb(text.data, text.size, 0, NULL);
}

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

// Nothing else tells the index in the name of an indexed Job's pod from a part of the Job's name.
static const char *job_index_in(const json_t *environment)
{
    const char *index = NULL;
    for (size_t i = 0; i < json_array_size(environment) && !index; i++)
        index = text_after(json_string_value(json_array_get(environment, i)) ?: "",
                           "JOB_COMPLETION_INDEX=");
    return index;
}

static void label_pod(const json_t *notes, const json_t *environment, const struct pod_keys *keys,
                      label_list *labels)
{
    const char *pod = text_of(notes, keys->pod), *index = job_index_in(environment);
    if (!pod)
        return;
    label_list_set_name(labels, NAMESPACE_LABEL, text_of(notes, keys->namespace));
    label_list_set_name(labels, POD_LABEL, pod);
    label_list_set_name(labels, CONTAINER_LABEL, text_of(notes, keys->container) ?: SANDBOX_NAME);
    label_list_set_name(labels, IMAGE_LABEL, text_of(notes, keys->image));
    AUTO_FREE char *job = index ? workload_of_indexed_pod(pod, index) : NULL;
    label_list_set_name(labels, WORKLOAD_LABEL, job);
}

// That is either an OCI runtime's configuration or Docker's.
static void label_from_description(const json_t *description, const struct pod_keys *keys,
                                   label_list *labels)
{
    const json_t *config = json_object_get(description, "Config");
    const json_t *notes =
        config ? json_object_get(config, "Labels") : json_object_get(description, "annotations");
    const json_t *environment =
        config ? json_object_get(config, "Env")
               : json_object_get(json_object_get(description, "process"), "env");
    // An image can bring any labels, so only a pod's cgroup makes a container a pod's.
    if (label_list_find(labels, POD_UID_LABEL)) {
        label_pod(notes, environment, keys, labels);
    } else {
        const char *name = text_of(description, "Name") ?: text_of(notes, "nerdctl/name");
        name = name ?: text_of(notes, keys->container);
        label_list_set_name(labels, CONTAINER_LABEL, name ? text_basename(name) : NULL);
        label_list_set_name(labels, IMAGE_LABEL, text_of(notes, keys->image));
        for (size_t i = ARRAY_SIZE(service_keys); i-- > 0;)
            label_list_set_name(labels, SERVICE_LABEL, text_of(notes, service_keys[i]));
    }
    label_list_set_name(labels, IMAGE_LABEL, text_of(config, "Image"));
}

static bool label_from_list(int root, const char *path, const char *id, label_list *labels)
{
    CLEANUP(json_decrefp) json_t *all = read_json(root, path);
    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *container = json_array_get(all, i);
        if (!text_equal(text_of(container, "id"), id))
            continue;
        CLEANUP(json_decrefp)
        json_t *metadata = json_loads(text_of(container, "metadata") ?: "", 0, NULL);
        label_list_set_name(labels, IMAGE_LABEL, text_of(metadata, "image-name"));
        label_list_set_name(
            labels, CONTAINER_LABEL,
            json_string_value(json_array_get(json_object_get(container, "names"), 0)));
        return true;
    }
    return false;
}

static void label_from_podman(int root, const char *id, label_list *labels)
{
    for (size_t home = 0; home < ARRAY_SIZE(podman_homes); home++) {
        for (size_t driver = 0; driver < ARRAY_SIZE(podman_drivers); driver++) {
            for (size_t list = 0; list < ARRAY_SIZE(podman_lists); list++) {
                AUTO_FREE char *path =
                    xasprintf("%s/containers/storage/%s-containers/%s", podman_homes[home],
                              podman_drivers[driver], podman_lists[list]);
                if (label_from_list(root, path, id, labels))
                    return;
            }
        }
    }
}

void runtime_files_label(int root, label_list *labels)
{
    const char *id = label_list_find(labels, CONTAINER_ID_LABEL);
    for (size_t i = 0; i < ARRAY_SIZE(descriptions); i++) {
        AUTO_FREE char *path =
            xasprintf("%s%s%s", descriptions[i].before, id, descriptions[i].after);
        CLEANUP(json_decrefp) json_t *description = read_json(root, path);
        label_from_description(description, descriptions[i].keys, labels);
        if (label_list_find(labels, CONTAINER_LABEL))
            return;
    }
    // CRI-O shares that storage, but its names there are not the pod's.
    if (!label_list_find(labels, POD_UID_LABEL))
        label_from_podman(root, id, labels);
}
