#include "daemon/settings.h"

#include <glob.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/config_environment.h"
#include "daemon/config_file.h"
#include "daemon/listener.h"
#include "daemon/token.h"
#include "daemon/variables.h"
#include "sample/cpu_events.h"

#define NAMESPACE_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

// What follows the pattern's set such as [a-c] or [!x], or NULL if it does not start with one.
static const char *after_set(const char *pattern)
{
    if (*pattern++ != '[')
        return NULL;
    pattern += *pattern == '!' || *pattern == '^';
    size_t length = strspn(pattern, NAMESPACE_LETTERS);
    return length ? text_after(pattern + length, "]") : NULL;
}

// A name that no namespace can have would exclude nothing, and nobody would notice.
static int check_namespace(const char *text, struct error *error)
{
    const char *rest = text;
    while (rest && *rest)
        rest = strchr(NAMESPACE_LETTERS "*?", *rest) ? rest + 1 : after_set(rest);
    // A set alone is a list as YAML writes it.
    if (rest && *text && !text_equal(after_set(text), ""))
        return 0;
    return error_set(error, EINVAL,
                     "'%.80s' matches no namespace (write lower-case names or shell patterns, "
                     "with commas between them)",
                     text);
}

static int check_cpus(const char *text, struct error *error)
{
    struct cpu_list list;
    return *text ? cpu_list_parse(text, &list, error) : 0;
}

// Read as seconds or bytes, a number that was meant as days or megabytes would empty the store.
static int check_has_unit(const char *text, struct error *error)
{
    if (text[strspn(text, "0123456789. ")] || !strpbrk(text, "123456789"))
        return 0;
    return error_set(error, EINVAL, "'%.80s' needs a unit, as in 7d or 512M", text);
}

#define FIELD(name) offsetof(struct daemon_settings, name)

const struct option_spec DAEMON_FLAGS[] = {
    {"config", 'c', OPTION_TEXT, FIELD(config), "FILE",
     .help = "read this, then conf.d/*.conf beside it (default: " DAEMON_DEFAULT_CONFIG ")"},
    {"check", 0, OPTION_SWITCH, FIELD(check), .help = "print the settings in force, and exit"},

    {"interval", 0, OPTION_DURATION, FIELD(interval), "TIME", "10s", "one profile per interval",
     .min = 100 * MILLISECOND, .max = HOUR},
    RECORDER_OPTIONS(FIELD(recorder), "19", "1%", "names"),
    {"host", 0, OPTION_TEXT, FIELD(host), "NAME",
     .help = "the value of the label host (default: the host's name)"},
    {"cgroup", 0, OPTION_LIST, FIELD(recorder.cgroups), "DIR",
     .help = "profile only this cgroup v2 directory and all below it; repeatable",
     .check = option_check_not_empty},
    {"exclude-cgroup", 0, OPTION_LIST, FIELD(recorder.excluded_cgroups), "DIR",
     .help = "leave out this cgroup and all below it; repeatable", .check = option_check_not_empty},
    {"exclude-comm", 0, OPTION_LIST, FIELD(recorder.selection.excluded_programs), "PATTERN",
     .help = "leave out processes whose name matches this shell pattern; repeatable",
     .check = option_check_not_empty},
    {"namespace", 0, OPTION_LIST, FIELD(recorder.selection.wanted[SELECT_NAMESPACE]), "PATTERN",
     .help = "profile only the pods of these Kubernetes namespaces; repeatable",
     .check = check_namespace},
    {"exclude-namespace", 0, OPTION_LIST, FIELD(recorder.selection.excluded_namespaces), "PATTERN",
     .help = "leave out the pods of these Kubernetes namespaces; repeatable",
     .check = check_namespace},
    {"cpus", 0, OPTION_TEXT, FIELD(recorder.cpus), "LIST",
     .help = "sample only these CPUs, such as 0-3,8 (default: all but the isolated ones)",
     .check = check_cpus},
    {"off-cpu", 0, OPTION_SWITCH, FIELD(off_cpu), NULL, "false",
     .help = "an off-CPU profile as well, sampled at a bounded rate"},
    {"memory", 0, OPTION_SWITCH, FIELD(memory), NULL, "false",
     .help = "profiles of resident memory and of heaps with probes as well, and of each OOM kill"},
    {"dir", 0, OPTION_TEXT, FIELD(dir), "DIR", "/var/lib/profd", "where profiles are stored",
     .check = option_check_not_empty},
    {"max-size", 0, OPTION_SIZE, FIELD(limits.max_size), "SIZE", "1G",
     "delete the oldest profiles when all take more than this", .min = KIB,
     .check = check_has_unit},
    {"max-age", 0, OPTION_DURATION, FIELD(limits.max_age), "TIME", "7d",
     "delete profiles older than this", .min = SECOND, .check = check_has_unit},
    {"min-free", 0, OPTION_SIZE, FIELD(limits.min_free), "SIZE", "256M",
     .help = "delete the oldest profiles when the disk has less room than this",
     .check = check_has_unit},
    UPLOAD_OPTIONS(FIELD(upload)),
    {"listen", 0, OPTION_TEXT, FIELD(listen), "HOST:PORT", "off",
     "serve /, /metrics, /healthz and /debug/pprof/profile over HTTP", .check = listener_check},
    {"listen-token-file", 0, OPTION_TEXT, FIELD(listen_token_file), "FILE",
     .help = "holds the token that the routes which show profiles ask for"},
    {0},
};

void daemon_settings_free(struct daemon_settings *settings)
{
    options_free(DAEMON_FLAGS, settings);
    string_list_free(&settings->all_labels);
    free(settings);
}

static struct daemon_settings *new_settings(void)
{
    struct daemon_settings *settings = NEW(struct daemon_settings);
    options_init(DAEMON_FLAGS, settings);
    return settings;
}

static void *field_of(const struct daemon_settings *settings, const struct option_spec *key)
{
    return (char *)settings + key->offset;
}

// One text for each line that the key takes in a config file.
static void list_values(const struct daemon_settings *settings, const struct option_spec *key,
                        string_list *values)
{
    void *field = field_of(settings, key);
    switch (key->kind) {
    case OPTION_SWITCH:
        vec_push(values, xstrdup(*(bool *)field ? "true" : "false"));
        break;
    case OPTION_NUMBER:
        vec_push(values, xasprintf("%" PRIu64, *(uint64_t *)field));
        break;
    case OPTION_DURATION:
        vec_push(values, xstrdup(format_duration(*(uint64_t *)field).text));
        break;
    case OPTION_SIZE:
        vec_push(values, xstrdup(format_size(*(uint64_t *)field).text));
        break;
    case OPTION_PERCENT:
        vec_push(values, xstrdup(format_percent(*(uint64_t *)field).text));
        break;
    case OPTION_CHOICE:
        vec_push(values, xstrdup(key->choices[*(int *)field]));
        break;
    case OPTION_TEXT:
        if (!text_is_empty(*(char **)field))
            vec_push(values, xstrdup(*(char **)field));
        break;
    case OPTION_LIST:
        VEC_FOREACH (item, (string_list *)field)
            vec_push(values, xstrdup(*item));
        break;
    }
}

static int read_flags(struct daemon_settings *settings, char **argv, struct error *error)
{
    CLEANUP(arguments_free) struct arguments arguments = {0};
    return options_parse(DAEMON_FLAGS, settings, 1, argv, &arguments, error);
}

// In a flag, a variable is one that the shell, systemd or Kubernetes has failed to replace.
static int check_flags(const struct daemon_settings *flags, struct error *error)
{
    for (const struct option_spec *key = DAEMON_KEYS; key->name; key++) {
        CLEANUP(string_list_free) string_list values = {0};
        list_values(flags, key, &values);
        VEC_FOREACH (value, &values) {
            if (variables_appear_in(key->name, *value))
                return error_set(error, EINVAL,
                                 "--%s: the value holds a variable that was not replaced (profd "
                                 "replaces ${NAME} in its config file, but not in flags)",
                                 key->name);
        }
    }
    return 0;
}

static int is_serious(UNUSED const char *path, int code)
{
    return code != ENOENT && code != ENOTDIR;
}

static int read_files(struct config_target *target, const char *given, struct error *error)
{
    const char *path = given ?: DAEMON_DEFAULT_CONFIG;
    int result = config_file_read(path, target, error);
    if (result < 0 && (given || result != -ENOENT))
        return result;

    AUTO_BUFFER pattern = {0};
    int length = (int)(text_basename(path) - path);
    for (int i = 0; i < length; i++)
        buffer_printf(&pattern, "%s%c", strchr("\\*?[", path[i]) ? "\\" : "", path[i]);
    buffer_puts(&pattern, "conf.d/*.conf");
    CLEANUP(globfree) glob_t found = {0};
    if (glob(pattern.data, 0, is_serious, &found) == GLOB_ABORTED)
        return error_sys(error, errno, "cannot read %.*sconf.d", length, path);
    result = 0;
    for (size_t i = 0; i < found.gl_pathc && result == 0; i++)
        result = config_file_read(found.gl_pathv[i], target, error);
    return result;
}

static bool has_list(const struct daemon_settings *settings, const struct option_spec *key)
{
    return key->kind == OPTION_LIST && ((string_list *)field_of(settings, key))->count;
}

// What comes before the flags.
static int read_files_and_environment(struct daemon_settings *settings,
                                      const struct daemon_settings *flags, struct error *error)
{
    CLEANUP(config_target_free)
    struct config_target target = {.keys = DAEMON_KEYS, .settings = settings};
    const struct option_spec *config = options_find(DAEMON_FLAGS, "config");
    int result = flags->config ? 0 : config_environment_read(config, 0, &target, error);
    result = result ?: read_files(&target, flags->config ?: settings->config, error);
    size_t used_by_files = target.used_variables.count;
    for (const struct option_spec *key = DAEMON_KEYS; key->name && result == 0; key++) {
        // A list given by flags takes the place of any other.
        if (has_list(flags, key))
            string_list_free(field_of(settings, key));
        else
            result = config_environment_read(key, used_by_files, &target, error);
    }
    if (result == 0)
        config_environment_log_unknown(&target);
    return result;
}

static void gather_labels(struct daemon_settings *settings)
{
    if (!text_is_empty(settings->host))
        vec_push(&settings->all_labels, xasprintf("host=%s", settings->host));
    VEC_FOREACH (label, &settings->recorder.labels)
        vec_push(&settings->all_labels, xstrdup(*label));
}

struct daemon_settings *daemon_settings_load(char **argv, struct error *error)
{
    CLEANUP(daemon_settings_freep) struct daemon_settings *flags = new_settings();
    CLEANUP(daemon_settings_freep) struct daemon_settings *settings = new_settings();
    if (read_flags(flags, argv, error) < 0 || check_flags(flags, error) < 0 ||
        read_files_and_environment(settings, flags, error) < 0 ||
        read_flags(settings, argv, error) < 0 ||
        upload_settings_check(&settings->upload, error) < 0)
        return NULL;
    gather_labels(settings);
    if (text_is_empty(settings->recorder.cpus))
        free(TAKE_PTR(settings->recorder.cpus));
    struct token token;
    if (!listener_is_off(settings->listen) &&
        token_read(settings->listen_token_file, &token, error) < 0)
        return NULL;
    return TAKE_PTR(settings);
}

void daemon_settings_print(const struct daemon_settings *settings, FILE *out)
{
    for (const struct option_spec *key = DAEMON_KEYS; key->name; key++) {
        CLEANUP(string_list_free) string_list values = {0};
        list_values(settings, key, &values);
        if (!values.count)
            fprintf(out, "%s =\n", key->name);
        VEC_FOREACH (value, &values) {
            AUTO_FREE char *shown = upload_hide_secrets(key->name, *value);
            AUTO_FREE char *quoted = config_file_quote(key, shown);
            fprintf(out, "%s = %s\n", key->name, quoted);
        }
    }
}

static kind_set recorded_kinds(const struct daemon_settings *settings)
{
    return KIND_BIT(KIND_CPU) | (settings->off_cpu ? KIND_BIT(KIND_OFF_CPU) : 0) |
           (settings->memory ? KIND_BIT(KIND_MEMORY) | KIND_BIT(KIND_HEAP) : 0);
}

bool daemon_settings_record_alike(const struct daemon_settings *a, const struct daemon_settings *b)
{
    if (recorded_kinds(a) != recorded_kinds(b) || !text_equal(a->host ?: "", b->host ?: ""))
        return false;
    for (const struct option_spec *key = DAEMON_KEYS; key->name; key++) {
        if (key->offset < FIELD(recorder) || key->offset >= FIELD(recorder) + sizeof(a->recorder))
            continue;
        CLEANUP(string_list_free) string_list ours = {0};
        CLEANUP(string_list_free) string_list theirs = {0};
        list_values(a, key, &ours);
        list_values(b, key, &theirs);
        if (ours.count != theirs.count)
            return false;
        for (size_t i = 0; i < ours.count; i++) {
            if (!text_equal(ours.items[i], theirs.items[i]))
                return false;
        }
    }
    return true;
}

struct recorder_settings daemon_settings_for_recorder(const struct daemon_settings *settings)
{
    struct recorder_settings recording = settings->recorder;
    recording.labels = settings->all_labels;
    recording.kinds = recorded_kinds(settings);
    recording.skip_isolated_cpus = true;
    recording.continuous = true;
    return recording;
}
