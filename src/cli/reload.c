#include "cli/command.h"
#include "daemon/reload_socket.h"

static int run(UNUSED void *settings, const struct arguments *arguments, UNUSED char **argv)
{
    const char *path = reload_socket_path();
    if (!path || arguments->operands.count)
        return command_misused("reload", "use systemctl reload profd, or send SIGHUP");
    struct error error;
    int result = reload_socket_ask(path, &error);
    if (result < 0)
        return command_failed(&error);
    // The daemon has put the cause into the journal and the unit's status.
    return result ? EXIT_DONE : EXIT_FAILED;
}

const struct command reload_command = {
    .name = "reload",
    .usage = "",
    .description = "Has the service read its settings again, and fails if they do not come into\n"
                   "force. systemd runs it.",
    .examples = "  sudo systemctl reload profd\n",
    .options = (const struct option_spec[]){{0}},
    .run = run,
};
