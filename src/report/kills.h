// The process that an OOM profile is of.
#pragma once

#include "profile/profile.h"

// The texts are the profile's, and empty for a label that it lacks.
struct oom_kill {
    const char *comm, *service;
    int64_t pid, bytes;
};

struct oom_kill oom_kill_of(const struct profile *profile);
