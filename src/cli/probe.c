#include "cli/command.h"
#include "site/listing.h"
#include "worker/client/probe_target.h"

struct settings {
    bool json;
    string_list debug_dirs;
};

static const struct option_spec OPTIONS[] = {
    {"json", 0, OPTION_SWITCH, offsetof(struct settings, json), .help = "print a JSON array"},
    {"debug-dir", 0, OPTION_LIST, offsetof(struct settings, debug_dirs), "DIR",
     .help = "one more place for separate debug files; repeatable"},
    {0},
};

static int run(void *raw_settings, const struct arguments *arguments, UNUSED char **argv)
{
    const struct settings *settings = raw_settings;
    struct error error;
    if (arguments->operands.count != 1 || arguments->after_dashes)
        return command_misused("probe", "name one function, as FILE:FUNC");
    const char *spec = arguments->operands.items[0];
    if (probe_spec_check(spec, &error) < 0)
        return command_misused("probe", "%s", error.text);
    CLEANUP(probe_target_freep)
    struct probe_target *target = probe_target_open(spec, &settings->debug_dirs, &error);
    if (!target)
        return command_failed(&error);
    (settings->json ? probe_sites_print_json : probe_sites_print)(&target->sites, stdout);
    return EXIT_DONE;
}

const struct command probe_command = {
    .name = "probe",
    .summary = "list the places where a function is probed, inlined copies too",
    .usage = "FILE:FUNC [FLAGS]",
    .description =
        "Lists the sites that `profd record --probe FILE:FUNC` would use: the function itself,\n"
        "its clones and every inlined copy. FILE is a program, a shared library or \"kernel\".\n"
        "This only reads the file, and needs no privileges.",
    .examples = "  profd probe ./server:parse_request\n"
                "  profd probe './server:std::vector::push_back' --json\n"
                "  profd probe kernel:file_start_write\n",
    .options = OPTIONS,
    .settings_size = sizeof(struct settings),
    .run = run,
};
