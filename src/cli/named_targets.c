#include "cli/named_targets.h"

#include <fnmatch.h>

#include "base/buffer.h"
#include "base/near_miss.h"
#include "base/text.h"
#include "process/census.h"

#define MAX_SUGGESTIONS 8
// Shorter texts are a part of too many names.
#define MIN_PART_LENGTH 3
#define SHORT_ID_LENGTH 12
#define BY_PROGRAM SELECTOR_COUNT

static const struct named_flag {
    const char *flag, *noun;
    enum selector selector;
} flags[] = {
    {"name", "process", BY_PROGRAM},
    {"unit", "unit", SELECT_UNIT},
    {"container", "container", SELECT_CONTAINER},
    {"pod", "pod", SELECT_POD},
};

static string_list *patterns_of(struct selection *selection, const struct named_flag *flag)
{
    return flag->selector == BY_PROGRAM ? &selection->programs : &selection->wanted[flag->selector];
}

static bool matches(const struct named_flag *flag, const char *pattern,
                    const struct resident *resident)
{
    if (flag->selector != BY_PROGRAM)
        return selector_matches(flag->selector, pattern, &resident->labels->list);
    VEC_FOREACH (name, &resident->programs) {
        if (fnmatch(pattern, *name, 0) == 0)
            return true;
    }
    return false;
}

static void add_names(const struct named_flag *flag, const struct resident *resident,
                      string_list *names)
{
    if (flag->selector == BY_PROGRAM) {
        VEC_FOREACH (name, &resident->programs)
            vec_push(names, xstrdup(*name));
        return;
    }
    const label_list *labels = &resident->labels->list;
    const char *id = label_list_find(labels, CONTAINER_ID_LABEL);
    selector_list_names(flag->selector, labels, names);
    if (flag->selector == SELECT_CONTAINER && id && !label_list_find(labels, CONTAINER_LABEL))
        vec_push(names, xstrndup(id, SHORT_ID_LENGTH));
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

// Sorted, each once, and safe for a terminal.
static void list_names(const struct named_flag *flag, const census *residents, string_list *names)
{
    CLEANUP(string_list_free) string_list all = {0};
    VEC_FOREACH (resident, residents)
        add_names(flag, resident, &all);
    vec_sort(&all, compare_names);
    for (size_t i = 0; i < all.count; i++) {
        if (!i || !text_equal(all.items[i], all.items[i - 1]))
            vec_push(names, text_printable(all.items[i]));
    }
}

static bool holds(const char *text, const char *part)
{
    return strlen(part) >= MIN_PART_LENGTH && strcasestr(text, part);
}

// The last parts are compared too, for a pod in another namespace or a program given by its path.
static bool is_near(const char *typed, const char *name)
{
    const char *typed_end = text_basename(typed), *name_end = text_basename(name);
    return near_miss_slips(typed, name) != NOT_NEAR ||
           near_miss_slips(typed_end, name_end) != NOT_NEAR || holds(name, typed) ||
           holds(name_end, typed_end) || holds(typed_end, name_end);
}

static int report_miss(const struct named_flag *flag, const char *pattern, const census *residents,
                       struct error *error)
{
    CLEANUP(string_list_free) string_list names = {0};
    list_names(flag, residents, &names);
    AUTO_VEC(const char *) shown = {0};
    VEC_FOREACH (name, &names) {
        if (is_near(pattern, *name))
            vec_push(&shown, *name);
    }
    bool has_near = shown.count;
    for (size_t i = 0; !has_near && i < names.count; i++)
        vec_push(&shown, names.items[i]);

    AUTO_BUFFER cure = {0};
    buffer_puts(&cure, has_near ? "near: " : shown.count ? "running: " : "none runs on this host");
    size_t count = 0;
    for (; count < MIN(shown.count, MAX_SUGGESTIONS) && cure.size < sizeof(error->text) / 2;
         count++)
        buffer_printf(&cure, "%s%.120s", count ? ", " : "", shown.items[count]);
    if (count < shown.count)
        buffer_printf(&cure, " and %zu more", shown.count - count);
    return error_set(error, ESRCH, "no running %s is called '%.80s' (%s%s)", flag->noun, pattern,
                     cure.data, geteuid() ? "; root may see more" : "");
}

// A container gets a new ID when Kubernetes restarts it, or when it is made again.
static void follow_id(const struct resident *resident, string_list *patterns)
{
    const label_list *labels = &resident->labels->list;
    const char *container = label_list_find(labels, CONTAINER_LABEL);
    const char *namespace = label_list_find(labels, NAMESPACE_LABEL);
    const char *pod = label_list_find(labels, POD_LABEL);
    if (container)
        vec_push(patterns, namespace && pod ? xasprintf("%s/%s/%s", namespace, pod, container)
                                            : xstrdup(container));
}

static int check_patterns(const struct named_flag *flag, string_list *patterns,
                          const census *residents, struct error *error)
{
    for (size_t i = 0, given = patterns->count; i < given; i++) {
        const char *pattern = patterns->items[i];
        size_t at = 0;
        while (at < residents->count && !matches(flag, pattern, &residents->items[at]))
            at++;
        if (at == residents->count)
            return report_miss(flag, pattern, residents, error);
        if (flag->selector == SELECT_CONTAINER &&
            selector_is_container_id(pattern, &residents->items[at].labels->list))
            follow_id(&residents->items[at], patterns);
    }
    return 0;
}

static bool is_chosen(struct selection *selection, const struct resident *resident)
{
    for (const struct named_flag *flag = flags; flag < flags + ARRAY_SIZE(flags); flag++) {
        const string_list *patterns = patterns_of(selection, flag);
        bool has_match = !patterns->count;
        VEC_FOREACH (pattern, patterns)
            has_match |= matches(flag, *pattern, resident);
        if (!has_match)
            return false;
    }
    return true;
}

int named_targets_find(struct recorder_settings *settings, struct targets *pinned,
                       struct error *error)
{
    struct selection *selection = &settings->selection;
    if (!selection_is_narrow(selection))
        return 0;
    CLEANUP(census_free) census residents = {0};
    int result = census_take(&residents, recorder_given_host(settings), error);
    for (size_t i = 0; i < ARRAY_SIZE(flags) && result == 0; i++)
        result = check_patterns(&flags[i], patterns_of(selection, &flags[i]), &residents, error);
    if (result < 0)
        return result;
    size_t chosen = 0;
    VEC_FOREACH (resident, &residents) {
        if (is_chosen(selection, resident))
            chosen += !pinned || targets_add_pid(pinned, resident->pid, error) == 0;
    }
    if (!chosen)
        return error_set(error, ESRCH, "no running process matches all of these names at once");
    if (pinned)
        selection_free(selection);
    return 0;
}

int named_targets_list(const char *flag_name, struct error *error)
{
    const struct named_flag *flag = flags;
    while (flag < flags + ARRAY_SIZE(flags) && !text_equal(flag->flag, flag_name))
        flag++;
    if (flag == flags + ARRAY_SIZE(flags))
        return error_set(error, EINVAL, "'%.80s' is not a flag that takes a target's name",
                         flag_name);
    CLEANUP(census_free) census residents = {0};
    CLEANUP(string_list_free) string_list names = {0};
    int result = census_take(&residents, NULL, error);
    list_names(flag, &residents, &names);
    VEC_FOREACH (name, &names)
        puts(*name);
    return result;
}
