#include "process/cgroup_path.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define UUID_LENGTH 36

static const char *const unit_suffixes[] = {".service", ".scope", ".socket", ".mount", ".swap"};

// systemd writes the dashes as underscores, since a dash nests slices.
static bool starts_with_uuid(const char *text)
{
    static const size_t groups[] = {8, 4, 4, 4, 12};
    for (size_t i = 0; i < ARRAY_SIZE(groups); i++) {
        if (strspn(text, HEX_DIGITS) != groups[i])
            return false;
        text += groups[i];
        if (i + 1 < ARRAY_SIZE(groups) && *text != '-' && *text != '_')
            return false;
        text++;
    }
    return true;
}

void service_name_clean(char out[SERVICE_NAME_SIZE], const char *name)
{
    size_t length = 0, left = strlen(name);
    while (left) {
        size_t hash = starts_with_uuid(name) ? UUID_LENGTH : strspn(name, HEX_DIGITS);
        size_t step = hash >= MIN_HASH_LENGTH ? hash : utf8_length(name, left);
        if (hash >= MIN_HASH_LENGTH) {
            while (length && strchr("-_.:", out[length - 1]))
                length--;
        } else if (length + step >= SERVICE_NAME_SIZE) {
            break;
        } else if (step && !iscntrl((uint8_t)*name) && (length || !strchr("-_:", *name))) {
            memcpy(out + length, name, step);
            length += step;
        }
        name += MAX(step, 1);
        left -= MAX(step, 1);
    }
    out[length] = '\0';
}

// "ID", "docker-ID.scope", "crio-ID", "x.slice:cri-containerd:ID" and so on.
static bool find_container(const char *part, struct cgroup_facts *facts)
{
    size_t end = strlen(part) - (text_ends_with(part, ".scope") ? strlen(".scope") : 0);
    // conmon watches a container from outside.
    if (end < CONTAINER_ID_LENGTH || strstr(part, "conmon-"))
        return false;
    const char *id = part + end - CONTAINER_ID_LENGTH;
    if (strspn(id, HEX_DIGITS) != CONTAINER_ID_LENGTH || (id > part && !strchr("-:", id[-1])))
        return false;
    text_copy(facts->container_id, sizeof(facts->container_id), id);
    return true;
}

// "podUID" or "kubepods-burstable-podUID.slice". A static pod has a plain hash for its UID.
static void find_pod(const char *path, label_list *labels)
{
    for (const char *at = strstr(path, "pod"); at; at = strstr(at + 1, "pod")) {
        const char *uid = at + strlen("pod");
        size_t length = starts_with_uuid(uid) ? UUID_LENGTH : strspn(uid, HEX_DIGITS);
        if ((at > path && !strchr("-/", at[-1])) || (length != UUID_LENGTH && length != 32))
            continue;
        AUTO_FREE char *dashed = xstrndup(uid, length);
        for (char *dash; (dash = strchr(dashed, '_'));)
            *dash = '-';
        label_list_set(labels, POD_UID_LABEL, dashed);
    }
}

static bool is_unit(const char *part)
{
    for (size_t i = 0; i < ARRAY_SIZE(unit_suffixes); i++) {
        if (text_ends_with(part, unit_suffixes[i]))
            return true;
    }
    return false;
}

// systemd-run makes up names such as run-u12 and run-r0123abcd.
static bool is_made_up(const char *unit)
{
    const char *rest = text_after(unit, "run-");
    return rest && *rest && strchr("urp", *rest) && strspn(rest + 1, HEX_DIGITS) &&
           strchr(".-", rest[1 + strspn(rest + 1, HEX_DIGITS)]);
}

// A unit whose cgroup holds the units of a service manager.
static bool is_manager(const char *unit)
{
    return text_after(unit, "user@") || text_after(unit, "capsule@");
}

// The name without its suffix, and with each \xNN as the byte that it stands for.
static char *unit_stem(const char *unit)
{
    char *stem = xstrndup(unit, strrchr(unit, '.') - unit);
    for (char *at = stem; (at = strstr(at, "\\x")); at++) {
        if (strspn(at + 2, HEX_DIGITS) < 2)
            continue;
        *at = (char)(strtol((char[]){at[2], at[3], '\0'}, NULL, 16) ?: '-');
        memmove(at + 1, at + 4, strlen(at + 4) + 1);
    }
    return stem;
}

// libvirt writes "qemu-7-web" or "lxc-4711-web", with another number at each start.
static const char *without_libvirt_id(const char *machine)
{
    const char *id = text_after(machine, "qemu-") ?: text_after(machine, "lxc-");
    size_t length = id ? strspn(id, DIGITS) : 0;
    return length && id[length] == '-' ? id + length + 1 : machine;
}

// Names a system container or a virtual machine. `parent` is the part of the path before `part`.
static bool find_machine(const char *parent, const char *part, struct cgroup_facts *facts)
{
    bool is_libvirts = strstr(part, ".libvirt-"); // on a host without systemd
    AUTO_FREE char *stem = is_unit(part) || is_libvirts ? unit_stem(part) : NULL;
    const char *name = NULL;
    if (text_after(part, "lxc.payload."))
        name = part + strlen("lxc.payload.");
    else if (text_equal(parent, "lxc") || text_equal(parent, "lxc.payload")) // before LXC 4
        name = part;
    else if (text_ends_with(part, ".service"))
        name = text_after(stem, "systemd-nspawn@") ?: text_after(stem, "systemd-vmspawn@");
    else if (is_libvirts || (stem && text_after(parent, "machine") && !strstr(part, "conmon-") &&
                             !is_made_up(part)))
        name = without_libvirt_id(text_after(stem, "machine-") ?: stem);
    if (name)
        service_name_clean(facts->service_name, name);
    return name;
}

// Scopes are logins and launched programs. An instance with a digit is a replica, a version, a
// device or a connection of one service; one without is a service of its own, as in uwsgi-app@shop.
static void name_after_unit(struct cgroup_facts *facts)
{
    const char *unit = facts->systemd_unit;
    if (!text_ends_with(unit, ".service") || is_manager(unit) || is_made_up(unit))
        return;
    AUTO_FREE char *name = unit_stem(unit);
    char *instance = strchr(name, '@');
    if (instance && (!instance[1] || strpbrk(instance, DIGITS)))
        *instance = '\0';
    service_name_clean(facts->service_name, name);
}

struct cgroup_facts cgroup_path_parse(const char *path)
{
    struct cgroup_facts facts = {0};
    AUTO_FREE char *copy = xstrdup(path);
    bool in_container = false;
    char *rest = copy;
    for (const char *part, *parent = ""; (part = strsep(&rest, "/")); parent = part) {
        // What lies below a unit is its own affair, unless it is a service manager.
        bool wants_unit = !*facts.systemd_unit || is_manager(facts.systemd_unit);
        if (wants_unit && !in_container && is_unit(part))
            text_copy(facts.systemd_unit, sizeof(facts.systemd_unit), part);
        if (find_container(part, &facts) || find_machine(parent, part, &facts))
            in_container = true;
    }
    if (!in_container)
        name_after_unit(&facts);
    return facts;
}

void cgroup_path_label(const char *path, label_list *labels)
{
    if (text_equal(path, "/"))
        return;
    struct cgroup_facts facts = cgroup_path_parse(path);
    label_list_set(labels, CGROUP_LABEL, path);
    label_list_set(labels, UNIT_LABEL, facts.systemd_unit);
    label_list_set(labels, CONTAINER_ID_LABEL, facts.container_id);
    label_list_set(labels, SERVICE_LABEL, facts.service_name);
    find_pod(path, labels);
}
