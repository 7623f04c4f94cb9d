// profd upload: sends profile files to a backend.
#include <fcntl.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "daemon/settings.h"
#include "output/refused.h"
#include "profile/gzip.h"
#include "profile/pprof.h"

struct upload_flags {
    struct upload_settings upload;
    bool refused;
    char *dir, *config;
};

#define FIELD(name) offsetof(struct upload_flags, name)

static const struct option_spec options[] = {
    {"refused", 0, OPTION_SWITCH, FIELD(refused),
     .help = "instead of files, send the profiles that the daemon has given up on"},
    {"dir", 0, OPTION_TEXT, FIELD(dir), "DIR",
     .help = "with --refused: the store (default: the daemon's)", .check = option_check_not_empty},
    {"config", 'c', OPTION_TEXT, FIELD(config), "FILE",
     .help = "with --refused: the daemon's settings (default: " DAEMON_DEFAULT_CONFIG ")"},
    UPLOAD_OPTIONS(FIELD(upload)),
    {0},
};

static int read_gzipped(const char *path, struct buffer *pprof, struct error *error)
{
    AUTO_BUFFER file = {0};
    int result = file_read_all(AT_FDCWD, path, PPROF_MAX_SIZE, &file);
    if (result < 0)
        return error_sys(error, -result, "cannot read it");
    // A file named by mistake must not leave the host.
    CLEANUP(profile_freep) struct profile *profile = pprof_decode(file.data, file.size, error);
    if (!profile)
        return -EINVAL;
    if (gzip_has_magic(file.data, file.size))
        buffer_append(pprof, file.data, file.size);
    else
        gzip_compress(file.data, file.size, GZIP_COMPACT, pprof);
    return 0;
}

static int send_files(const struct arguments *arguments, struct uploader *uploader)
{
    int status = EXIT_DONE;
    VEC_FOREACH (path, &arguments->operands) {
        struct error error;
        CLEANUP(upload_job_free) struct upload_job job = {0};
        if (read_gzipped(*path, &job.pprof, &error) < 0 ||
            uploader_deliver(uploader, &job, &error) < 0) {
            error_wrap(&error, "%s", *path);
            status = command_failed(&error);
        }
    }
    return status;
}

static int send_refused(const char *directory, struct uploader *uploader)
{
    struct error error;
    struct refused_tally tally;
    int result = refused_send(directory, uploader, &tally, &error);
    if (result < 0)
        log_error(&error);
    if (tally.sent || tally.left)
        log_message("refused profiles: %zu sent to %s, %zu left", tally.sent,
                    uploader_url(uploader), tally.left);
    else if (result == 0)
        log_message("%s has no refused profiles", directory);
    return result < 0 || tally.left ? EXIT_FAILED : EXIT_DONE;
}

// All flags but --refused are the daemon's too, and win over its other settings.
static struct daemon_settings *load_daemon_settings(char **argv, struct error *error)
{
    AUTO_VEC(char *) words = {0};
    for (; *argv; argv++) {
        if (!text_after(*argv, "--refused"))
            vec_push(&words, *argv);
    }
    vec_push(&words, NULL);
    return daemon_settings_load(words.items, error);
}

static int check_usage(const struct upload_flags *flags, const struct arguments *arguments)
{
    bool has_files = arguments->operands.count || arguments->after_dashes;
    if (flags->refused)
        return has_files ? command_misused("upload", "give either files or --refused") : EXIT_DONE;
    if (flags->dir || flags->config)
        return command_misused("upload", "--dir and --config go with --refused");
    if (!arguments->operands.count || arguments->after_dashes)
        return command_misused("upload", "name the files to send");
    return EXIT_DONE;
}

static int run(void *settings, const struct arguments *arguments, char **argv)
{
    const struct upload_flags *flags = settings;
    int status = check_usage(flags, arguments);
    if (status != EXIT_DONE)
        return status;
    struct error error;
    CLEANUP(daemon_settings_freep) struct daemon_settings *daemon = NULL;
    // The daemon's credentials must not go to another backend unasked.
    bool has_own_backend = upload_is_enabled(&flags->upload) && !flags->config;
    if (flags->refused && !(has_own_backend && flags->dir) &&
        !(daemon = load_daemon_settings(argv, &error))) {
        log_error(&error);
        return EXIT_USAGE;
    }
    const struct upload_settings *upload =
        daemon && !has_own_backend ? &daemon->upload : &flags->upload;
    if (!upload_is_enabled(upload))
        return command_misused("upload", "name the backend with --upload URL");
    CLEANUP(uploader_freep) struct uploader *uploader = uploader_new(upload, &error);
    if (!uploader) {
        log_error(&error);
        return EXIT_USAGE;
    }
    if (!flags->refused)
        return send_files(arguments, uploader);
    return send_refused(daemon ? daemon->dir : flags->dir, uploader);
}

const struct command upload_command = {
    .name = "upload",
    .summary = "send profile files to a backend",
    .usage = "(FILE... --upload URL | --refused [--dir DIR]) [FLAGS]",
    .description =
        "Sends profiles that record or run has written, as those two would. With --refused and\n"
        "no --upload, the backend and its credentials are the daemon's: from its config files and\n"
        "from variables such as PROFD_UPLOAD.",
    .examples = "  profd upload profd.pb.gz --upload http://localhost:4040\n"
                "  profd upload *.pb.gz --upload http://localhost:7070 --protocol parca\n"
                "  sudo profd upload --dir /var/lib/profd --refused\n",
    .options = options,
    .settings_size = sizeof(struct upload_flags),
    .run = run,
};
