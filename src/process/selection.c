#include "process/selection.h"

#include <fnmatch.h>

#include "base/text.h"

// Fewer digits would make an ID of names such as "db" and "feed" too often.
#define MIN_ID_DIGITS 6

static void copy_list(string_list *copy, const string_list *list)
{
    VEC_FOREACH (text, list)
        vec_push(copy, xstrdup(*text));
}

void selection_copy(struct selection *copy, const struct selection *selection)
{
    *copy = (struct selection){0};
    copy_list(&copy->programs, &selection->programs);
    copy_list(&copy->excluded_programs, &selection->excluded_programs);
    copy_list(&copy->excluded_namespaces, &selection->excluded_namespaces);
    for (int selector = 0; selector < SELECTOR_COUNT; selector++)
        copy_list(&copy->wanted[selector], &selection->wanted[selector]);
}

void selection_free(struct selection *selection)
{
    string_list_free(&selection->programs);
    string_list_free(&selection->excluded_programs);
    string_list_free(&selection->excluded_namespaces);
    for (int selector = 0; selector < SELECTOR_COUNT; selector++)
        string_list_free(&selection->wanted[selector]);
}

static bool wants_labels(const struct selection *selection)
{
    size_t count = 0;
    for (int selector = 0; selector < SELECTOR_COUNT; selector++)
        count += selection->wanted[selector].count;
    return count;
}

bool selection_is_narrow(const struct selection *selection)
{
    return selection->programs.count || wants_labels(selection);
}

bool selection_reads_labels(const struct selection *selection)
{
    return selection->excluded_namespaces.count || wants_labels(selection);
}

static void add_name(string_list *names, const char *name)
{
    if (name)
        vec_push(names, xstrdup(name));
}

static void list_units(const label_list *labels, string_list *names)
{
    const char *unit = label_list_find(labels, UNIT_LABEL);
    add_name(names, unit);
    if (unit && text_ends_with(unit, ".service"))
        vec_push(names, xstrndup(unit, strlen(unit) - strlen(".service")));
    // Slices and users' service managers hold other units.
    AUTO_FREE char *path = xstrdup(label_list_find(labels, CGROUP_LABEL) ?: "");
    for (char *rest = path, *part; (part = strsep(&rest, "/")) && !text_equal(part, unit);) {
        if (text_ends_with(part, ".slice") || text_ends_with(part, ".service"))
            add_name(names, part);
    }
}

static void list_containers(const label_list *labels, string_list *names)
{
    const char *container = label_list_find(labels, CONTAINER_LABEL);
    const char *namespace = label_list_find(labels, NAMESPACE_LABEL);
    const char *pod = label_list_find(labels, POD_LABEL);
    if (!container)
        return;
    add_name(names, container);
    add_name(names, label_list_find(labels, SERVICE_LABEL));
    if (namespace && pod)
        vec_push(names, xasprintf("%s/%s/%s", namespace, pod, container));
}

static void list_pods(const label_list *labels, string_list *names)
{
    const char *namespace = label_list_find(labels, NAMESPACE_LABEL);
    const char *pod = label_list_find(labels, POD_LABEL);
    if (!namespace || !pod)
        return;
    vec_push(names, xasprintf("%s/%s", namespace, pod));
    vec_push(names, xasprintf("%s/%s", namespace, label_list_find(labels, WORKLOAD_LABEL)));
}

static void list_namespaces(const label_list *labels, string_list *names)
{
    add_name(names, label_list_find(labels, NAMESPACE_LABEL));
}

static const struct {
    void (*list)(const label_list *labels, string_list *names);
    const char *hint; // a process with this label has names, even if they were not found
} selectors[SELECTOR_COUNT] = {
    [SELECT_UNIT] = {list_units, NULL},
    [SELECT_CONTAINER] = {list_containers, CONTAINER_ID_LABEL},
    [SELECT_POD] = {list_pods, POD_UID_LABEL},
    [SELECT_NAMESPACE] = {list_namespaces, POD_UID_LABEL},
};

void selector_list_names(enum selector selector, const label_list *labels, string_list *names)
{
    selectors[selector].list(labels, names);
}

bool selector_is_container_id(const char *text, const label_list *labels)
{
    const char *id = label_list_find(labels, CONTAINER_ID_LABEL), *scheme = strstr(text, "://");
    text = scheme ? scheme + strlen("://") : text;
    return id && strlen(text) >= MIN_ID_DIGITS && text_after(id, text);
}

bool selector_matches(enum selector selector, const char *pattern, const label_list *labels)
{
    CLEANUP(string_list_free) string_list names = {0};
    selector_list_names(selector, labels, &names);
    VEC_FOREACH (name, &names) {
        // A unit's name has backslashes of its own.
        if (fnmatch(pattern, *name, FNM_NOESCAPE | FNM_PATHNAME) == 0)
            return true;
    }
    return selector == SELECT_CONTAINER && selector_is_container_id(pattern, labels);
}

static enum choice find_match(enum selector selector, const string_list *patterns,
                              const label_list *labels)
{
    VEC_FOREACH (pattern, patterns) {
        if (selector_matches(selector, *pattern, labels))
            return CHOICE_YES;
    }
    CLEANUP(string_list_free) string_list names = {0};
    selector_list_names(selector, labels, &names);
    const char *hint = selectors[selector].hint;
    return !names.count && hint && label_list_find(labels, hint) ? CHOICE_UNKNOWN : CHOICE_NO;
}

enum choice selection_judge(const struct selection *selection, const label_list *labels,
                            bool are_final)
{
    bool is_unknown = false;
    for (int selector = 0; selector < SELECTOR_COUNT; selector++) {
        const string_list *patterns = &selection->wanted[selector];
        enum choice match = patterns->count ? find_match(selector, patterns, labels) : CHOICE_YES;
        // What has no name for good is not what was asked for.
        if (match == CHOICE_NO ||
            (match == CHOICE_UNKNOWN && are_final && selector != SELECT_NAMESPACE))
            return CHOICE_NO;
        is_unknown |= match == CHOICE_UNKNOWN;
    }
    enum choice is_excluded =
        selection->excluded_namespaces.count
            ? find_match(SELECT_NAMESPACE, &selection->excluded_namespaces, labels)
            : CHOICE_NO;
    if (is_excluded == CHOICE_YES)
        return CHOICE_NO;
    return is_unknown || is_excluded == CHOICE_UNKNOWN ? CHOICE_UNKNOWN : CHOICE_YES;
}
