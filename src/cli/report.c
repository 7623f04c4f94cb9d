#include "report/report.h"

#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/output_file.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/report_input.h"
#include "cli/report_kills.h"
#include "report/file_name.h"

struct settings {
    struct report_input input;
    char *output, *type, *focus;
    unsigned format; // 0 for auto, else 1 + an enum report_format
    enum function_order order;
    uint64_t max_rows;
    string_list where, by;
    bool is_raw;
};

#define FIELD(name) offsetof(struct settings, name)
static const char *const FORMAT_CHOICES[] = {"auto", REPORT_FORMAT_NAMES, NULL};

static const struct option_spec OPTIONS[] = {
    {"dir", 0, OPTION_LIST, FIELD(input.directories), "DIR",
     .help =
         "read a daemon's store; repeatable (default: " REPORT_DEFAULT_DIRECTORY ", with a time)",
     .check = option_check_not_empty},
    {"since", 0, OPTION_TEXT, FIELD(input.since), "TIME",
     .help = "1h, 03:10, 'yesterday 22:00', '2026-12-24 03:10' or RFC 3339"},
    {"until", 0, OPTION_TEXT, FIELD(input.until), "TIME", .help = "where the range ends"},
    {"from", 0, OPTION_DURATION, FIELD(input.from), "TIME",
     .help = "leave out what came before this time from each file's start, such as 2s"},
    {"to", 0, OPTION_DURATION, FIELD(input.to), "TIME",
     .help = "and all from this time on, such as 3.5s", .min = MICROSECOND},
    {"off-cpu", 0, OPTION_SWITCH, FIELD(input.off_cpu), .help = "the store's off-CPU profiles"},
    {"memory", 0, OPTION_SWITCH, FIELD(input.memory),
     .help = "the store's memory profiles: what was held at the range's end"},
    {"heap", 0, OPTION_SWITCH, FIELD(input.heap), .help = "the same for its heap profiles"},
    {"growth", 0, OPTION_SWITCH, FIELD(input.growth),
     .help = "with one of these two: less what was held at the range's start"},
    {"oom", 0, OPTION_SWITCH, FIELD(input.oom),
     .help = "what the processes held that the OOM killer ended"},
    {"list", 0, OPTION_SWITCH, FIELD(input.lists), .help = "with --oom: one line for each kill"},
    {"base", 0, OPTION_LIST, FIELD(input.base_files), "FILE",
     .help = "show the difference from this profile; repeatable"},
    {"base-since", 0, OPTION_TEXT, FIELD(input.base_since), "TIME",
     .help = "show the difference from another range of the store"},
    {"base-until", 0, OPTION_TEXT, FIELD(input.base_until), "TIME",
     .help = "where that range ends; by default where the shown one starts"},
    {"where", 0, OPTION_LIST, FIELD(where), "KEY=VALUE",
     .help = "only samples with this label; repeatable"},
    {"focus", 0, OPTION_TEXT, FIELD(focus), "REGEX",
     .help = "only stacks with a function that matches"},
    {"by", 0, OPTION_LIST, FIELD(by), "LABEL",
     .help = "group by a label, such as service_name or pid; repeatable"},
    {"type", 0, OPTION_TEXT, FIELD(type), "NAME",
     .help = "the sample type to show, such as samples or alloc_space"},
    {"raw", 0, OPTION_SWITCH, FIELD(is_raw),
     .help = "show waits with idle time and all frames, down to the scheduler"},
    {"format", 'f', OPTION_CHOICE, FIELD(format), NULL, "auto",
     "auto goes by the output's suffix, and else is top", .choices = FORMAT_CHOICES},
    {"sort", 0, OPTION_CHOICE, FIELD(order), NULL, "self", "the order of the top table",
     .choices = (const char *const[]){"self", "total", "name", NULL}},
    {"rows", 'n', OPTION_NUMBER, FIELD(max_rows), "N", "30",
     .help = "rows in a top table; 0 shows all, in a tree too"},
    {"output", 'o', OPTION_TEXT, FIELD(output), "FILE", "-", .help = "- is standard output"},
    {0},
};

// A misspelt label would otherwise pass for an idle service.
static void mention_unknown_labels(const struct report *report, const string_list *uses)
{
    const struct intern *keys = report_label_keys(report);
    VEC_FOREACH (use, uses) {
        size_t length = strcspn(*use, "=");
        if (intern_find(keys, *use, length) != INTERN_NONE)
            continue;
        AUTO_BUFFER known = {0};
        for (size_t id = 0; id < MIN(intern_count(keys), 16); id++)
            buffer_printf(&known, "%s%s", id ? ", " : "", (const char *)intern_bytes(keys, id));
        log_message("no sample has the label '%.*s' (labels: %s)", (int)length, *use,
                    known.size ? known.data : "none");
    }
}

static bool names_label(const string_list *uses, const char *key)
{
    VEC_FOREACH (use, uses) {
        const char *rest = text_after(*use, key);
        if (rest && (!*rest || *rest == '='))
            return true;
    }
    return false;
}

static int make_report(struct settings *settings, const struct report_options *options,
                       struct error *error)
{
    CLEANUP(output_file_freep)
    struct output_file *output = output_file_open(settings->output, OUTPUT_MODE, error);
    if (!output)
        return -1;
    if (settings->input.lists) {
        output_file_give_to_caller(output);
        return report_list_kills(&settings->input, options->filter, output_file_fd(output), error)
                   ?: output_file_commit(output, error);
    }
    CLEANUP(report_freep) struct report *report = report_new(options);
    if (report_input_read(&settings->input, report, error) < 0)
        return -1;
    report_end_input(report);
    mention_unknown_labels(report, &settings->where);
    mention_unknown_labels(report, &settings->by);
    const char *why_empty = report_why_empty(report);
    if (why_empty)
        log_message("%s", why_empty);
    output_file_give_to_caller(output);
    if (report_write(report, output_file_fd(output), error) < 0)
        return -1;
    return output_file_commit(output, error);
}

static int run_report(void *data, const struct arguments *arguments, UNUSED char **argv)
{
    struct settings *settings = data;
    struct error error;
    CLEANUP(report_input_releasep) struct report_input *input = &settings->input;
    if (report_input_resolve(input, arguments, clock_realtime(), &error) < 0)
        return command_misused("report", "%s", error.text);
    CLEANUP(filter_freep) struct filter *filter = NULL;
    if (settings->where.count || settings->focus) {
        filter = filter_new(&settings->where, settings->focus, &error);
        if (!filter)
            return command_misused("report", "%s", error.text);
    }
    AUTO_FREE char *title = report_input_title(input);
    struct report_options options = {
        .format = settings->format ? settings->format - 1 : file_name_format(settings->output),
        .type = settings->type,
        .filter = filter,
        .base_is_start = input->growth,
        .needs_tids = names_label(&settings->where, "tid") || names_label(&settings->by, "tid"),
        .is_raw = settings->is_raw,
        .layout = {title, settings->max_rows, settings->order, .by = &settings->by},
    };
    bool is_pprof = options.format == REPORT_PPROF;
    if (report_input_choose_files(input, settings->type, is_pprof, &error) < 0)
        return command_misused("report", "%s", error.text);
    if (input->lists && options.format != REPORT_TOP)
        return command_misused("report", "--list has no other format than text");
    // The sum of what different processes held at different times says nothing.
    if (input->oom && !settings->by.count && !is_pprof && !input->base_files.count &&
        !input->base_since)
        vec_push(&settings->by, xstrdup("pid"));
    if (file_name_check(settings->output, options.format, &error) < 0)
        return command_misused(
            "report",
            "%s: name the file .txt, .folded, .svg, .html, .firefox.json, .speedscope.json or "
            ".pb.gz, to suit its format",
            error.text);
    if (is_pprof && text_equal(settings->output, "-") && isatty(STDOUT_FILENO))
        return command_misused("report", "pprof is binary: name a file with -o");
    return make_report(settings, &options, &error) < 0 ? command_failed(&error) : EXIT_DONE;
}

const struct command report_command = {
    .name = "report",
    .summary = "show profiles as a table, a tree or a flame graph",
    .usage = "(FILE... | --dir DIR... [--since TIME] [--until TIME]) [FLAGS]",
    .description =
        "Merges pprof files, or a time range of one or more stores, and shows the result.\n"
        "A FILE of - is standard input.",
    .examples = "  profd report profd.pb.gz\n"
                "  profd report profd.pb.gz -o flame.html\n"
                "  profd report profd.pb.gz --from 2s --to 3.5s\n"
                "  profd report profd.pb.gz -o timeline.firefox.json\n"
                "  profd report after.pb.gz --base before.pb.gz\n"
                "  sudo profd report --since 1h --by service_name -n 5\n"
                "  sudo profd report --since 03:00 --until 04:00 --base-since 02:00\n"
                "  sudo profd report --memory --growth --since 6h --by service_name\n"
                "  sudo profd report --oom --list\n"
                "  profd report --dir stores/web-1 --dir stores/web-2 --by host\n",
    .options = OPTIONS,
    .settings_size = sizeof(struct settings),
    .run = run_report,
};
