// A command is one file that defines a `struct command`, and one row in main.c.
#pragma once

#include "base/options.h"

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
};

// A profile shows what programs do, so it and all that is made from it are their owner's alone.
#define OUTPUT_MODE 0600

struct command {
    const char *name;
    const char *summary; // NULL keeps the command out of the list
    const char *usage;   // what follows "profd NAME"
    const char *description;
    const char *examples; // indented lines
    const struct option_spec *options;
    size_t settings_size;
    bool runs_a_program; // which follows "--", so there are no operands
    // `settings` holds the defaults and the flags; `argv` starts at the command's name.
    int (*run)(void *settings, const struct arguments *arguments, char **argv);
};

// Print one line, and return the exit status.
int command_failed(const struct error *error);
int command_misused(const char *name, const char *format, ...) PRINTF_LIKE(2, 3);

// For an option that names a folder which must exist.
int command_check_directory(const char *path, struct error *error);

// Hides the secrets in `argv` from ps, parses the flags, answers --help, and runs the command.
int command_execute(const struct command *command, int argc, char **argv);
