#include "sample/pmus.h"

#include <fcntl.h>
#include <strings.h>

#include "base/file.h"
#include "base/text.h"

// What sysfs allows a file.
#define MAX_FILE_SIZE (64 * KIB)

// Its first line, to be freed, or NULL.
static char *read_line(const struct pmu *pmu, const char *folder, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s/%s", pmu->path, folder, name);
    AUTO_BUFFER text = {0};
    if (file_read_all(AT_FDCWD, path, MAX_FILE_SIZE, &text) < 0 || !text.size)
        return NULL;
    text.data[strcspn(text.data, "\n")] = '\0';
    return buffer_take(&text);
}

// Beside an event lie files such as NAME.unit.
static int is_plain_name(const struct dirent *entry)
{
    return !strchr(entry->d_name, '.');
}

static void list_folder(const char *path, string_list *names)
{
    struct dirent **entries;
    int count = scandir(path, &entries, is_plain_name, alphasort);
    for (int i = 0; i < count; i++) {
        vec_push(names, xstrdup(entries[i]->d_name));
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

void pmu_list_read(const char *devices, pmu_list *pmus)
{
    CLEANUP(string_list_free) string_list names = {0};
    list_folder(devices, &names);
    VEC_FOREACH (name, &names) {
        struct pmu pmu = {.name = xstrdup(*name), .path = xasprintf("%s/%s", devices, *name)};
        AUTO_FREE char *type = read_line(&pmu, ".", "type");
        AUTO_FREE char *cpus = read_line(&pmu, ".", "cpus");
        pmu.type = type ? strtoul(type, NULL, 10) : UINT32_MAX;
        pmu.is_core = cpus || text_equal(*name, "cpu");
        if (!cpus || cpu_list_parse(cpus, &pmu.cpus, NULL) < 0)
            memset(&pmu.cpus, cpus ? 0 : 0xff, sizeof(pmu.cpus));
        vec_push(pmus, pmu);
    }
}

void pmu_list_free(pmu_list *pmus)
{
    VEC_FOREACH (pmu, pmus) {
        free(pmu->name);
        free(pmu->path);
    }
    vec_free(pmus);
}

void pmu_list_events(const struct pmu *pmu, string_list *names)
{
    AUTO_FREE char *path = xasprintf("%s/events", pmu->path);
    list_folder(path, names);
}

char *pmu_find_event(const struct pmu *pmu, const char *name)
{
    CLEANUP(string_list_free) string_list names = {0};
    pmu_list_events(pmu, &names);
    VEC_FOREACH (each, &names) {
        if (strcasecmp(*each, name) == 0)
            return xstrdup(*each);
    }
    return NULL;
}

static __u64 *config_named(struct perf_event_attr *attributes, const char *name)
{
    if (text_equal(name, "config"))
        return &attributes->config;
    if (text_equal(name, "config1"))
        return &attributes->config1;
    return text_equal(name, "config2") ? &attributes->config2 : NULL;
}

// A format such as "config:0-7,32-35" says where the bits of a value go, from its lowest on.
static int set_field(const struct pmu *pmu, const char *field, uint64_t value,
                     struct perf_event_attr *attributes, struct error *error)
{
    AUTO_FREE char *format = config_named(attributes, field) ? xasprintf("%s:0-63", field)
                                                             : read_line(pmu, "format", field);
    if (!format)
        return error_set(error, ENOENT, "%s has no event or field '%.80s'", pmu->name, field);
    char *places = format;
    __u64 *config = config_named(attributes, strsep(&places, ":"));
    struct cpu_list bits; // written in the same way
    if (!config || !places || cpu_list_parse(places, &bits, NULL) < 0)
        return error_set(error, ENOTSUP, "profd cannot set the field %s of %s", field, pmu->name);
    for (unsigned bit = 0; bit < 64; bit++) {
        if (!cpu_list_has(&bits, bit))
            continue;
        *config = (*config & ~(1ULL << bit)) | (value & 1) << bit;
        value >>= 1;
    }
    return value ? error_set(error, ERANGE, "the value is too large for the field %s", field) : 0;
}

static bool parse_value(const char *text, uint64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoull(text, &end, text_after(text, "0x") ? 16 : 10);
    return *text >= '0' && *text <= '9' && !*end && !errno;
}

static int apply_terms(const struct pmu *pmu, const char *terms, bool may_name_events,
                       struct perf_event_attr *attributes, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(terms);
    int result = 0;
    for (char *rest = copy, *text; !result && (text = strsep(&rest, ","));) {
        const char *name = strsep(&text, "=");
        AUTO_FREE char *event = may_name_events && !text ? pmu_find_event(pmu, name) : NULL;
        AUTO_FREE char *meaning = event ? read_line(pmu, "events", event) : NULL;
        uint64_t value = 1;
        if (meaning)
            result = apply_terms(pmu, meaning, false, attributes, error);
        else if (text && !parse_value(text, &value))
            result = error_set(error, EINVAL, "the field %.80s needs a number", name);
        else
            result = set_field(pmu, name, value, attributes, error);
    }
    return result;
}

int pmu_apply_terms(const struct pmu *pmu, const char *terms, struct perf_event_attr *attributes,
                    struct error *error)
{
    return apply_terms(pmu, terms, true, attributes, error);
}
