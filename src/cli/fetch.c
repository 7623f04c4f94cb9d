#include "base/file.h"
#include "cli/command.h"
#include "worker/client/debuginfod.h"

static int run(UNUSED void *settings, const struct arguments *arguments, char **argv)
{
    if (arguments->operands.count != 1)
        return command_misused(argv[0], "profd starts this itself, for --debuginfod");
    struct error error = {0};
    int result = debuginfod_fetch(arguments->operands.items[0], &error);
    fd_write_all(STDOUT_FILENO, error.text, strlen(error.text));
    // The library stays loaded to the end, with what it has allocated.
    _exit(result < 0 ? EXIT_FAILED : EXIT_DONE);
}

const struct command fetch_command = {
    .name = "fetch",
    .usage = "BUILD-ID",
    .description = "Downloads a debug file for another profd process, which starts it.",
    .examples = "  profd record --debuginfod https://debuginfod.example.org -- true\n",
    .options = (const struct option_spec[]){{0}},
    .run = run,
};
