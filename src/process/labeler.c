#include "process/labeler.h"

#include <limits.h>
#include <unistd.h>

#include "base/text.h"
#include "base/u64map.h"
#include "process/cgroup_path.h"
#include "process/groups.h"

// Label sets that no process or batch has any more are kept up to this number, for the next run.
#define MAX_SPARE_SETS 256

struct labeler {
    struct groups *groups;
    struct u64map sets; // struct process_labels, by their hash
    size_t sets_in_use; // at the last count
};

struct labeler *labeler_new_at(struct errand_runner *errands, const char *node, const char *root)
{
    struct labeler *labeler = NEW(struct labeler);
    labeler->groups = groups_new(errands, root, node);
    return labeler;
}

struct labeler *labeler_new(struct errand_runner *errands, const char *node)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof(host) - 1);
    return labeler_new_at(errands, node ?: host, "");
}

void labeler_free(struct labeler *labeler)
{
    if (!labeler)
        return;
    groups_free(labeler->groups);
    U64MAP_FOREACH (slot, &labeler->sets)
        process_labels_unref(slot->value);
    u64map_free(&labeler->sets);
    free(labeler);
}

static const char *name_program(char name[SERVICE_NAME_SIZE], const struct label_subject *subject)
{
    AUTO_FREE char *program = xstrdup(*subject->exe ? text_basename(subject->exe) : subject->comm);
    if (text_ends_with(program, " (deleted)"))
        program[strlen(program) - strlen(" (deleted)")] = '\0';
    service_name_clean(name, program);
    // Where a hash is all the name that there is, its start has to do.
    if (!*name)
        text_copy(name, MIN(strspn(program, HEX_DIGITS), MIN_HASH_LENGTH) + 1, program);
    return *name ? name : OTHER_SERVICE;
}

static bool drop_if_spare(void *value, UNUSED void *context)
{
    struct process_labels *labels = value;
    bool is_spare = labels->references == 1;
    if (is_spare)
        process_labels_unref(labels);
    return is_spare;
}

// Takes the reference, and returns one to the equal set that came first.
static struct process_labels *share(struct labeler *labeler, struct process_labels *labels)
{
    struct process_labels *known = u64map_get(&labeler->sets, labels->hash);
    if (known) {
        process_labels_unref(labels);
        return process_labels_ref(known);
    }
    if (labeler->sets.count >= labeler->sets_in_use + MAX_SPARE_SETS) {
        u64map_filter(&labeler->sets, drop_if_spare, NULL);
        labeler->sets_in_use = labeler->sets.count;
    }
    u64map_put(&labeler->sets, labels->hash, labels);
    return process_labels_ref(labels);
}

struct description labeler_describe(struct labeler *labeler, const struct label_subject *subject)
{
    struct group_answer found = groups_find(labeler->groups, subject);
    const struct group *group = found.group;
    char program[SERVICE_NAME_SIZE];
    label_list list = {0};
    const char *service = label_list_find(&group->labels, SERVICE_LABEL);
    label_list_add(&list, &group->labels);
    label_list_set(&list, SERVICE_LABEL,
                   subject->is_kernel_thread ? KERNEL_SERVICE
                                             : service ?: name_program(program, subject));
    label_list_set(&list, "exe", subject->exe);
    bool is_unit = service || group->is_container;
    return (struct description){.labels = share(labeler, process_labels_new(&list, is_unit)),
                                .ticket = found.ticket,
                                .is_final = found.is_final,
                                .is_placed = found.is_placed || subject->is_kernel_thread};
}

// Only a pod's name has a slash, and it tells the namespace. The last is what SDKs say by default.
static bool may_be_chosen(const char *name)
{
    return *name && !strchr(name, '/') && !text_equal(name, KERNEL_SERVICE) &&
           !text_equal(name, OTHER_SERVICE) && !text_after(name, "unknown_service");
}

struct process_labels *labeler_name_service(struct labeler *labeler,
                                            const struct process_labels *labels, const char *name,
                                            const char *version)
{
    char clean[SERVICE_NAME_SIZE];
    service_name_clean(clean, name ?: "");
    label_list list = {0};
    label_list_add(&list, &labels->list);
    label_list_set(&list, SERVICE_VERSION_LABEL, version);
    bool is_renamed =
        may_be_chosen(clean) && !text_equal(clean, label_list_find(&list, SERVICE_LABEL));
    if (is_renamed)
        label_list_set(&list, SERVICE_LABEL, clean);
    // Like an executable's name, it is the program's choice, and must not crowd out the units'.
    return share(labeler, process_labels_new(&list, labels->is_unit && !is_renamed));
}
