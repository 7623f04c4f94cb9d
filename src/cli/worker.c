#include <unistd.h>

#include "cli/command.h"
#include "worker/sandboxed/serve.h"

static int run(UNUSED void *settings, const struct arguments *arguments, UNUSED char **argv)
{
    struct error error;
    if (worker_serve(arguments->operands.count ? arguments->operands.items[0] : "", &error) < 0)
        return command_failed(&error);
    // Exit handlers may need what the sandbox has taken away.
    _exit(EXIT_DONE);
}

const struct command worker_command = {
    .name = "worker",
    .usage = "KIND",
    .description = "Parses files for another profd process, which starts it.",
    .examples = "  profd record -- true\n",
    .options = (const struct option_spec[]){{0}},
    .run = run,
};
