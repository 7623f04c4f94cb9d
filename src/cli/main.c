#include "base/log.h"
#include "base/near_miss.h"
#include "base/text.h"
#include "cli/command.h"

// In the order that the help lists them.
// clang-format off
#define COMMANDS(ROW) \
    ROW(record) \
    ROW(run) \
    ROW(upload) \
    ROW(report) \
    ROW(top) \
    ROW(probe) \
    ROW(progs) \
    ROW(symbolize) \
    ROW(check) \
    ROW(fetch) \
    ROW(names) \
    ROW(query) \
    ROW(reload) \
    ROW(worker)
// clang-format on

#define DECLARE(name) extern const struct command name##_command;
#define POINT_AT(name) &name##_command,
COMMANDS(DECLARE)
static const struct command *const commands[] = {COMMANDS(POINT_AT) NULL};

static void print_overview(FILE *out)
{
    fputs("profd is a continuous profiler for Linux.\n\n"
          "Usage: profd COMMAND [FLAGS]\n\nCommands:\n",
          out);
    for (const struct command *const *command = commands; *command; command++) {
        if ((*command)->summary)
            fprintf(out, "  %-11s %s\n", (*command)->name, (*command)->summary);
    }
    fputs("\nExamples:\n"
          "  sudo profd record -- make -j8\n"
          "  profd record --help\n",
          out);
}

static int dispatch(int argc, char **argv)
{
    struct near_miss miss = {.typed = argv[0]};
    for (const struct command *const *command = commands; *command; command++) {
        const char *name = (*command)->name;
        if (text_equal(name, argv[0]))
            return command_execute(*command, argc, argv);
        if ((*command)->summary)
            near_miss_consider(&miss, name);
    }
    if (miss.name)
        log_message("unknown command '%.80s' (did you mean profd %s?)", argv[0], miss.name);
    else
        log_message("unknown command '%.80s' (profd --help lists the commands)", argv[0]);
    return EXIT_USAGE;
}

static int run(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (text_equal(argv[1], "help") && argc > 2)
        return dispatch(2, (char *[]){argv[2], "--help", NULL});
    if (text_equal(argv[1], "--help") || text_equal(argv[1], "-h") || text_equal(argv[1], "help"))
        print_overview(stdout);
    else if (text_equal(argv[1], "--version") || text_equal(argv[1], "version"))
        puts("profd " PROFD_VERSION);
    else
        return dispatch(argc - 1, argv + 1);
    return EXIT_DONE;
}

int main(int argc, char **argv)
{
    int status = run(argc, argv);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_DONE) {
        log_message("cannot write to standard output: %s", strerror(errno));
        return EXIT_FAILED;
    }
    return status;
}
