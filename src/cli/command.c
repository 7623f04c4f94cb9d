#include "cli/command.h"

#include <stdarg.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/text.h"
#include "output/upload_settings.h"

int command_failed(const struct error *error)
{
    log_error(error);
    return EXIT_FAILED;
}

int command_misused(const char *name, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    log_message("%s (see profd %s --help)", text, name);
    return EXIT_USAGE;
}

int command_check_directory(const char *path, struct error *error)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return error_sys(error, errno, "cannot use %s", path);
    return S_ISDIR(status.st_mode) ? 0 : error_set(error, ENOTDIR, "%s is not a folder", path);
}

static void print_help(const struct command *command)
{
    printf("Usage: profd %s %s\n\n%s\n", command->name, command->usage, command->description);
    if (command->options->name) {
        puts("\nFlags:");
        options_print_help(command->options, stdout);
    }
    printf("\nExamples:\n%s", command->examples);
}

// `flag` is NAME or NAME=VALUE. What is shown is cut to the room that there is.
static void hide_value(const char *flag, char *value)
{
    AUTO_FREE char *name = xstrndup(flag, strcspn(flag, "="));
    AUTO_FREE char *shown = upload_hide_secrets(name, value);
    if (!text_equal(shown, value))
        strncpy(value, shown, strlen(value));
}

// Any user can read a process's own argv, as ps does, and a forked child has the same. So the
// secrets in it are overwritten, and the command gets a copy that ends with NULL.
static string_list take_command_line(int argc, char **argv)
{
    string_list copy = {0};
    for (int i = 0; i < argc; i++)
        vec_push(&copy, xstrdup(argv[i]));
    for (int i = 1; i < argc && !text_equal(copy.items[i], "--"); i++) {
        const char *flag = text_after(copy.items[i], "--");
        char *equals = strchr(argv[i], '=');
        if (flag && (equals || i + 1 < argc))
            hide_value(flag, equals ? equals + 1 : argv[i + 1]);
    }
    vec_push(&copy, NULL);
    return copy;
}

int command_execute(const struct command *command, int argc, char **argv)
{
    CLEANUP(string_list_free) string_list words = take_command_line(argc, argv);
    argv = words.items;
    AUTO_FREE void *settings = xcalloc(1, command->settings_size);
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error error;
    int status = EXIT_DONE;

    options_init(command->options, settings);
    int result = options_parse(command->options, settings, argc, argv, &arguments, &error);
    // A flag that was not understood is then likely the program's.
    if (command->runs_a_program && arguments.operands.count) {
        status =
            command_misused(command->name, "unexpected '%.80s': put -- before a command to run",
                            arguments.operands.items[0]);
    } else if (result < 0) {
        log_error(&error);
        status = EXIT_USAGE;
    } else if (arguments.wants_help) {
        print_help(command);
    } else {
        status = command->run(settings, &arguments, argv);
    }
    options_free(command->options, settings);
    return status;
}
