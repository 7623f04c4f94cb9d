#include "process/cgroup_path.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/text.h"

#define HEX_DIGITS "0123456789abcdef"
#define UUID_LENGTH 36
// Docker's short ids are this long, and no word is spelt with as many hex digits.
#define MIN_HASH_LENGTH 12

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
static void find_pod(const char *part, struct cgroup_facts *facts)
{
    for (const char *at = strstr(part, "pod"); at; at = strstr(at + 1, "pod")) {
        const char *uid = at + strlen("pod");
        size_t length = starts_with_uuid(uid) ? UUID_LENGTH : strspn(uid, HEX_DIGITS);
        if ((at > part && at[-1] != '-') || (length != UUID_LENGTH && length != 32))
            continue;
        text_copy(facts->pod_uid, length + 1, uid);
        for (char *dash; (dash = strchr(facts->pod_uid, '_'));)
            *dash = '-';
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

// Scopes are logins and launched programs, and an instance is often a number.
static void name_after_unit(struct cgroup_facts *facts)
{
    const char *unit = facts->systemd_unit;
    if (!text_ends_with(unit, ".service") || text_after(unit, "user@") || is_made_up(unit))
        return;
    size_t length = MIN(strcspn(unit, "@"), strlen(unit) - strlen(".service"));
    AUTO_FREE char *name = xstrndup(unit, length);
    for (char *escape; (escape = strstr(name, "\\x2d"));) {
        *escape = '-';
        memmove(escape + 1, escape + 4, strlen(escape + 4) + 1);
    }
    service_name_clean(facts->service_name, name);
}

struct cgroup_facts cgroup_path_parse(const char *path)
{
    struct cgroup_facts facts = {0};
    AUTO_FREE char *copy = xstrdup(path);
    bool in_container = false;
    char *rest = copy;
    for (const char *part; (part = strsep(&rest, "/"));) {
        // What lies below a unit is its own affair, unless it is a user's service manager.
        bool wants_unit = !*facts.systemd_unit || text_after(facts.systemd_unit, "user@");
        if (wants_unit && !in_container && is_unit(part))
            text_copy(facts.systemd_unit, sizeof(facts.systemd_unit), part);
        find_pod(part, &facts);
        const char *lxc_name = text_after(part, "lxc.payload.");
        if (lxc_name)
            service_name_clean(facts.service_name, lxc_name);
        if (find_container(part, &facts) || lxc_name)
            in_container = true;
    }
    if (!in_container)
        name_after_unit(&facts);
    return facts;
}
