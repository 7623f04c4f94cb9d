// profd upload: sends profile files to a backend.
#include <fcntl.h>

#include "base/file.h"
#include "base/log.h"
#include "cli/command.h"
#include "output/uploader.h"
#include "profile/gzip.h"
#include "profile/pprof.h"

static const struct option_spec options[] = {UPLOAD_OPTIONS(0), {0}};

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
        gzip_compress(file.data, file.size, pprof);
    return 0;
}

static int run(void *settings, const struct arguments *arguments, UNUSED char **argv)
{
    if (!upload_is_enabled(settings))
        return command_misused("upload", "name the backend with --upload URL");
    if (!arguments->operands.count || arguments->after_dashes)
        return command_misused("upload", "name the files to send");
    struct error error;
    CLEANUP(uploader_freep) struct uploader *uploader = uploader_new(settings, &error);
    if (!uploader) {
        log_error(&error);
        return EXIT_USAGE;
    }
    int status = EXIT_DONE;
    VEC_FOREACH (path, &arguments->operands) {
        AUTO_BUFFER pprof = {0};
        if (read_gzipped(*path, &pprof, &error) < 0 ||
            uploader_deliver(uploader, &pprof, &error) < 0) {
            error_wrap(&error, "%s", *path);
            status = command_failed(&error);
        }
    }
    return status;
}

const struct command upload_command = {
    .name = "upload",
    .summary = "send profile files to a backend",
    .usage = "FILE... --upload URL [--protocol NAME]",
    .description = "Sends profiles that record or run has written, as those two would.",
    .examples = "  profd upload profd.pb.gz --upload http://localhost:4040\n"
                "  profd upload *.pb.gz --upload http://localhost:7070 --protocol parca\n",
    .options = options,
    .settings_size = sizeof(struct upload_settings),
    .run = run,
};
