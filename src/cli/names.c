#include "cli/command.h"
#include "cli/named_targets.h"

static int run(UNUSED void *settings, const struct arguments *arguments, UNUSED char **argv)
{
    if (arguments->operands.count != 1)
        return command_misused("names", "give one of name, unit, container and pod");
    struct error error;
    return named_targets_list(arguments->operands.items[0], &error) < 0 ? command_failed(&error)
                                                                        : EXIT_DONE;
}

const struct command names_command = {
    .name = "names",
    .usage = "name|unit|container|pod",
    .description = "Lists the names that this flag of record and top can take. Completion runs it.",
    .examples = "  sudo profd names pod\n",
    .options = (const struct option_spec[]){{0}},
    .run = run,
};
