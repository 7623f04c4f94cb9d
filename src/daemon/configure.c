// Brings settings into force, at the start and on a reload. The new is made before the old is
// given up, and only what they change is replaced.
#include "daemon/daemon_private.h"

#include <sys/eventfd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "daemon/listener.h"

struct change {
    struct daemon_settings *settings;
    struct token token;
    struct store *store;
    struct uploader *uploader;
    bool replaces_endpoint;
    int listener;
    struct recorder *recorder; // NULL if the old one stays
};

static void change_free(struct change *change)
{
    recorder_free(change->recorder);
    uploader_free(change->uploader);
    closep(&change->listener);
    store_freep(&change->store);
    daemon_settings_freep(&change->settings);
}

static int prepare_store(const struct daemon *daemon, struct change *change, struct error *error)
{
    const char *directory = change->settings->dir;
    change->store = spool_find_store(daemon->spool, directory) ?: store_open(directory, error);
    if (change->store)
        return 0;
    if (error->code == EACCES || error->code == EROFS)
        error_cure(error, "set dir to one that profd may write; under systemd, add it to "
                          "ReadWritePaths= too");
    return -error->code;
}

static int prepare_uploader(struct change *change, struct error *error)
{
    if (!upload_is_enabled(&change->settings->upload))
        return 0;
    change->uploader = uploader_new(&change->settings->upload, error);
    return change->uploader ? 0 : -error->code;
}

static int prepare_endpoint(const struct daemon *daemon, struct change *change, struct error *error)
{
    const char *address = change->settings->listen;
    change->replaces_endpoint = !daemon->endpoint || !text_equal(daemon->settings->listen, address);
    if (listener_is_off(address))
        return 0;
    int result = token_read(change->settings->listen_token_file, &change->token, error);
    result = result ?: endpoint_check(error);
    if (result == 0 && change->replaces_endpoint)
        result = change->listener = listener_open(address, error);
    return MIN(result, 0);
}

static void wake(void *daemon)
{
    eventfd_write(((struct daemon *)daemon)->wakeup, 1);
}

static int prepare_recorder(struct daemon *daemon, struct change *change, struct error *error)
{
    if (daemon->settings && daemon_settings_record_alike(daemon->settings, change->settings))
        return 0;
    struct recorder_settings recording = daemon_settings_for_recorder(change->settings);
    recording.hear_last_words = wake;
    recording.context = daemon;
    change->recorder = recorder_new(&recording, error);
    return change->recorder ? 0 : -error->code;
}

static void swap_state(struct daemon *daemon, struct change *change)
{
    LOCK_SCOPE(&daemon->mutex);
    daemon_settings_freep(&daemon->settings);
    daemon->settings = TAKE_PTR(change->settings);
    daemon->token = change->token;
    store_free(daemon->store);
    daemon->store = TAKE_PTR(change->store);
}

static void replace_endpoint(struct daemon *daemon, int listener)
{
    endpoint_stopp(&daemon->endpoint);
    daemon->endpoint = NULL;
    if (listener < 0)
        return;
    struct error error;
    AUTO_FREE char *address = listener_describe(listener);
    daemon->endpoint = endpoint_start(daemon, listener, &error);
    if (daemon->endpoint)
        log_message("listening on http://%s", address);
    else
        log_error(&error);
}

static void commit(struct daemon *daemon, struct change *change)
{
    uint64_t next_interval = clock_monotonic() + change->settings->interval;
    // At once, since until then the old and the new take the same samples.
    if (change->recorder)
        feed_stop(daemon->feed);
    swap_state(daemon, change);
    spool_configure(daemon->spool, TAKE_PTR(change->uploader), daemon->store,
                    daemon->settings->interval);
    if (change->recorder || next_interval < daemon->next_interval)
        daemon->next_interval = next_interval;
    if (change->recorder) {
        struct profile *last[KIND_COUNT];
        feed_replace_recorder(daemon->feed, TAKE_PTR(change->recorder), last);
        daemon_keep_profiles(daemon, last);
    }
    if (change->replaces_endpoint)
        replace_endpoint(daemon, TAKE_FD(change->listener));
}

int daemon_configure(struct daemon *daemon, struct daemon_settings *settings, struct error *error)
{
    CLEANUP(change_free) struct change change = {.settings = settings, .listener = -1};
    if (!daemon->spool && !(daemon->spool = spool_new(error)))
        return -error->code;
    int result = prepare_store(daemon, &change, error);
    result = result ?: prepare_endpoint(daemon, &change, error);
    result = result ?: prepare_uploader(&change, error);
    // Last, since from here to the commit two recorders take the same samples.
    result = result ?: prepare_recorder(daemon, &change, error);
    if (result == 0)
        commit(daemon, &change);
    return result;
}
