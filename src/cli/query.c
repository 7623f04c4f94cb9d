// Not for people: the daemon starts this to answer its page, and sends on what it prints.
#include "cli/command.h"
#include "daemon/page.h"
#include "daemon/page_query.h"

static int run_query(void *settings, const struct arguments *arguments, UNUSED char **argv)
{
    char **operands = arguments->after_dashes;
    if (!operands || !operands[0] || !operands[1] || !operands[2])
        return command_misused("query", "only the daemon runs this");
    page_query_confine();
    struct error error;
    int result = page_query_answer(operands[0], operands[1], operands[2], settings, stdout, &error);
    if (result == 0)
        return EXIT_DONE;
    fputs(error.text, stdout);
    return result == -ENOENT ? PAGE_EXIT_NOT_FOUND : EXIT_FAILED;
}

const struct command query_command = {
    .name = "query",
    .usage = "[FLAGS] -- timeline|graph|pprof DIR HOST",
    .description = "Answers one request of the daemon's page. For your own, use profd report.",
    .examples = "  profd report --since 1h\n",
    .options = PAGE_QUERY_OPTIONS,
    .settings_size = sizeof(struct page_query),
    .run = run_query,
};
