// The user that `record --user` runs a command as.
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct account {
    uid_t uid;
    gid_t gid;
    char *name, *home, *shell; // NULL in a zeroed one
};

// Takes a name or a UID.
int account_find(const char *text, struct account *account, struct error *error);
void account_free(struct account *account);
// Gives the process the user's identity and variables for good, without any capability. For a
// child that is about to run exec. Returns 0 or a negative errno.
int account_assume(const struct account *account);
