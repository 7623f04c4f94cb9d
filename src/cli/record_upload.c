#include "cli/record_upload.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/log.h"
#include "profile/pprof.h"

static void let_signals_in(int signals, sigset_t *previous)
{
    // The one that ended the recording may have come twice, as from both a terminal and sudo.
    struct signalfd_siginfo pending;
    while (read(signals, &pending, sizeof(pending)) > 0)
        continue;
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGTERM);
    pthread_sigmask(SIG_UNBLOCK, &ending, previous);
}

int record_upload(struct uploader *uploader, const struct profile *profile, const char *saved_as,
                  int signals, struct error *error)
{
    CLEANUP(upload_job_free) struct upload_job job = {0};
    pprof_encode(profile, true, &job.pprof);
    sigset_t previous;
    let_signals_in(signals, &previous);
    int result = uploader_deliver(uploader, &job, error);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (result > 0)
        log_message("uploaded to %s", uploader_url(uploader));
    else if (result == 0)
        log_message("there are no samples to upload");
    else if (saved_as)
        error_cure(error, "the profile is saved; profd upload %s sends it again", saved_as);
    return MIN(result, 0);
}
