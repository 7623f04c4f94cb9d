// The loop that turns recordings into stored and uploaded profiles, one for each interval.
#pragma once

#include "base/clock.h"
#include "daemon/settings.h"

// From the request to stop until `daemon_run` returns, unless the disk hangs.
#define DAEMON_STOP_TIME (4 * SECOND)

struct daemon;

// `argv` is borrowed, to load the settings again.
struct daemon *daemon_new(char **argv, struct error *error);
// Takes the settings over, and runs until it is asked to stop. Fails only if it cannot start, or
// cannot store the last profile.
int daemon_run(struct daemon *daemon, struct daemon_settings *settings, struct error *error);
void daemon_free(struct daemon *daemon);
DEFINE_CLEANUP(struct daemon *, daemon_free)

// Any thread may call these, and none of them waits.
void daemon_request_reload(struct daemon *daemon);
void daemon_request_stop(struct daemon *daemon);
// True once the last profile is on disk, so that ending the process loses nothing.
bool daemon_has_stored_all(const struct daemon *daemon);
