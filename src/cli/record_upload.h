// The --upload of `record`.
#pragma once

#include "output/uploader.h"
#include "profile/profile.h"

// The profile is already safe in `saved_as`, or NULL for standard output, so meanwhile SIGINT and
// SIGTERM may end profd. `signals` is the signalfd that has caught them so far.
int record_upload(struct uploader *uploader, const struct profile *profile, const char *saved_as,
                  int signals, struct error *error);
