#include "output/refused.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/log.h"
#include "output/store_folder.h"
#include "output/store_read.h"
#include "profile/pprof.h"

// Gives the locked folder. Without the lock or the right to delete, profiles would go twice.
static int take_folder(const char *directory, struct error *error)
{
    int result = store_folder_check(directory, STORE_REFUSED, error);
    if (result == -EPERM)
        error_cure(error, "run this as the user that the daemon runs as");
    if (result < 0)
        return result;
    AUTO_FREE char *path = store_place_path(directory, STORE_REFUSED);
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || faccessat(folder, ".", W_OK, AT_EACCESS) < 0) {
        result = error_sys(error, errno, "cannot change %s", path);
        if (result == -EACCES)
            error_cure(error, "run as root");
        return result;
    }
    if (flock(folder, LOCK_EX | LOCK_NB) < 0)
        return error_set(error, EBUSY, "another profd upload is sending from %s", path);
    return TAKE_FD(folder);
}

static void keep_rest(const struct buffer *rest, void *path)
{
    struct error error;
    if (store_folder_write(path, rest, NULL, &error) < 0)
        log_message("%s (the part that was taken could be sent again)", error.text);
}

// 1 if it was sent, 0 if it has gone; -EBADMSG if the trouble lies in this file.
static int send_file(char *path, struct uploader *uploader, struct error *error)
{
    CLEANUP(upload_job_free) struct upload_job job = {.keep_rest = keep_rest, .context = path};
    int result = file_read_all(AT_FDCWD, path, PPROF_MAX_SIZE, &job.pprof);
    if (result < 0)
        return result == -ENOENT ? 0 : error_set(error, EBADMSG, "%s", strerror(-result));
    result = uploader_deliver(uploader, &job, error);
    if (result < 0)
        return result;
    return unlink(path) < 0 && errno != ENOENT ? error_sys(error, errno, "cannot delete it") : 1;
}

int refused_send(const char *directory, struct uploader *uploader, struct refused_tally *tally,
                 struct error *error)
{
    *tally = (struct refused_tally){0};
    AUTO_FREE store_entries entries = {0};
    int result = store_scan(directory, &entries, error); // to tell a folder that is no store
    if (result < 0)
        return result;
    AUTO_CLOSE int folder = take_folder(directory, error);
    if (folder < 0)
        return folder == -ENOENT ? 0 : folder;
    entries.count = 0;
    result = store_scan_place(directory, STORE_REFUSED, &entries);
    if (result < 0)
        return error_sys(error, -result, "cannot read the refused profiles in %s", directory);
    store_entries_sort(&entries, NULL);

    tally->left = entries.count;
    VEC_FOREACH (entry, &entries) {
        AUTO_FREE char *path = store_entry_path(directory, entry);
        result = send_file(path, uploader, error);
        if (result >= 0) {
            tally->sent += result;
            tally->left--;
            continue;
        }
        error_wrap(error, "%s", path);
        if (result != -EBADMSG)
            return result;
        log_error(error);
    }
    return 0;
}
