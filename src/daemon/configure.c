// Brings settings into force, at the start and on a reload. The new is made before the old is
// given up, and only what they change is replaced.
#include "daemon/daemon_private.h"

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
    bool replaces_recorder[STORE_KIND_COUNT];
    struct recorder *recorders[STORE_KIND_COUNT];
};

static void change_free(struct change *change)
{
    for (int kind = 0; kind < STORE_KIND_COUNT; kind++)
        recorder_freep(&change->recorders[kind]);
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

static int prepare_recorders(const struct daemon *daemon, struct change *change,
                             struct error *error)
{
    const struct daemon_settings *old = daemon->settings;
    bool is_alike = old && daemon_settings_record_alike(old, change->settings);
    for (int kind = 0; kind < STORE_KIND_COUNT; kind++) {
        struct recorder_settings recording;
        bool was_on = old && daemon_settings_for_recorder(old, kind, &recording);
        bool is_on = daemon_settings_for_recorder(change->settings, kind, &recording);
        change->replaces_recorder[kind] = !is_alike || is_on != was_on;
        if (!change->replaces_recorder[kind] || !is_on)
            continue;
        change->recorders[kind] = recorder_new(&recording, error);
        if (!change->recorders[kind])
            return -error->code;
    }
    return 0;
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
    // All at once, since until then the old and the new take the same samples.
    for (int kind = 0; kind < STORE_KIND_COUNT; kind++) {
        if (change->replaces_recorder[kind])
            feed_stop(daemon->feeds[kind]);
    }
    swap_state(daemon, change);
    spool_configure(daemon->spool, TAKE_PTR(change->uploader), daemon->store,
                    daemon->settings->interval);
    for (int kind = 0; kind < STORE_KIND_COUNT; kind++) {
        if (change->replaces_recorder[kind])
            daemon_keep_profile(
                daemon, kind,
                feed_replace_recorder(daemon->feeds[kind], TAKE_PTR(change->recorders[kind])));
    }
    if (change->replaces_recorder[STORE_CPU] || next_interval < daemon->next_interval)
        daemon->next_interval = next_interval;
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
    result = result ?: prepare_recorders(daemon, &change, error);
    if (result == 0)
        commit(daemon, &change);
    return result;
}
