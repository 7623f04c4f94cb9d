#include "daemon/config_environment.h"

#include <ctype.h>
#include <fnmatch.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"

#define PREFIX "PROFD_"

static const char *const known_without_key[] = {
    PREFIX "CONFIG",
    PREFIX "DEBUG",
    PREFIX "RELOAD_SOCKET",
    // Kubernetes sets these for each Service whose name begins with profd.
    "*_SERVICE_HOST",
    "*_SERVICE_PORT_*",
    "*_PORT",
    "*_PORT_[0-9]*",
};

static char *variable_of(const char *key)
{
    char *name = xasprintf(PREFIX "%s", key);
    for (char *next = name; *next; next++)
        *next = *next == '-' ? '_' : (char)toupper((uint8_t)*next);
    return name;
}

static char *key_of(const char *variable)
{
    char *key = xstrdup(variable + strlen(PREFIX));
    for (char *next = key; *next; next++)
        *next = *next == '_' ? '-' : (char)tolower((uint8_t)*next);
    return key;
}

int config_environment_read(const struct option_spec *key, size_t used_by_files,
                            struct config_target *target, struct error *error)
{
    AUTO_FREE char *name = variable_of(key->name);
    const char *value = getenv(name);
    if (!value ||
        text_is_among(name, (const char *const *)target->used_variables.items, used_by_files))
        return 0;
    int result = config_file_replace(key, value, target, error);
    if (result < 0)
        error_wrap(error, "%s", name);
    return result;
}

static bool is_known(const struct config_target *target, const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(known_without_key); i++) {
        if (fnmatch(known_without_key[i], name, 0) == 0)
            return true;
    }
    for (const struct option_spec *key = target->keys; key->name; key++) {
        AUTO_FREE char *variable = variable_of(key->name);
        if (text_equal(variable, name))
            return true;
    }
    return text_is_among(name, (const char *const *)target->used_variables.items,
                         target->used_variables.count);
}

void config_environment_log_unknown(const struct config_target *target)
{
    for (char **entry = environ; *entry; entry++) {
        AUTO_FREE char *name = xstrndup(*entry, strcspn(*entry, "="));
        if (strncasecmp(name, PREFIX, strlen(PREFIX)) != 0 || is_known(target, name))
            continue;
        // With the = forgotten, a secret may follow.
        name[strcspn(name, " \t\r\n:")] = '\0';
        AUTO_FREE char *key = key_of(name);
        const char *nearest = options_nearest(target->keys, key);
        AUTO_FREE char *meant = nearest ? variable_of(nearest) : NULL;
        AUTO_FREE char *hint = !meant                    ? xstrdup("profd run --help lists them")
                               : text_equal(meant, name) ? xstrdup("put = right after the name")
                                                         : xasprintf("did you mean %s?", meant);
        log_message("ignoring the variable %.80s, which is no setting (%s)", name, hint);
    }
}
