// Each container is a series of its own in a backend. When too many come and go, those that have
// done little share the series of their service.
#pragma once

#include "base/quota.h"
#include "profile/profile.h"

// A full node has 110 pods, with two or three containers each.
#define FREE_INSTANCES 500
#define OTHER_INSTANCE "other"

// Counts the time of each container or pod in the profile. A repeat of it pays nothing more, or
// it would have other labels, and a backend could not tell that it is a copy.
void instances_count(struct quota *quota, const struct profile *profile, bool is_repeat);
// Whether a label of a set is to read OTHER_INSTANCE.
bool instances_hide(const struct quota *quota, const struct profile *profile, uint32_t label_set,
                    const char *key);
