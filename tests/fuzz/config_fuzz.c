// Any bytes as the daemon's config file, or as a variable's value. What `profd run --check` prints
// must read back.
#include "daemon/config_file.h"
#include "daemon/settings.h"
#include "fuzz.h"

// The settings as printed, to free; NULL if they were refused.
static char *read_and_print(const void *text, size_t size)
{
    AUTO_CLOSE int fd = fuzz_file(text, size);
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    CLEANUP(daemon_settings_freep) struct daemon_settings *settings = NEW(struct daemon_settings);
    options_init(DAEMON_FLAGS, settings);
    struct error error = {0};
    CLEANUP(config_target_free) struct config_target target = {DAEMON_KEYS, settings, {0}};
    if (config_file_read(path, &target, &error) < 0) {
        REQUIRE(*error.text);
        return NULL;
    }
    char *printed;
    FILE *out = open_memstream(&printed, &size);
    daemon_settings_print(settings, out);
    fclose(out);
    return printed;
}

static void read_as_variable(const uint8_t *data, size_t size)
{
    AUTO_FREE char *value = xstrndup((const char *)data, size);
    CLEANUP(daemon_settings_freep) struct daemon_settings *settings = NEW(struct daemon_settings);
    CLEANUP(config_target_free) struct config_target target = {DAEMON_KEYS, settings, {0}};
    for (const struct option_spec *key = DAEMON_KEYS; key->name; key++) {
        struct error error = {0};
        REQUIRE(config_file_replace(key, value, &target, &error) == 0 || *error.text);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_as_variable(data, size);
    AUTO_FREE char *printed = read_and_print(data, size);
    if (!printed)
        return 0;
    AUTO_FREE char *again = read_and_print(printed, strlen(printed));
    REQUIRE(again && strcmp(printed, again) == 0);
    return 0;
}
