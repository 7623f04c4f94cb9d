// The tables that all profiles of an OTLP request share.
#pragma once

#include "output/upload/pool.h"
#include "profile/profile.h"
#include "proto/otlp.pb-c.h"

// Strings, mappings, locations and functions keep their ids; a stack's index is its id plus one.
// The result borrows from the profile, to which it first adds the strings that it needs.
Otlp__Dictionary *otlp_dictionary_of(struct pool *pool, struct profile *profile);
// Completes it. Returns the index of each label set's link, which is 0 for none.
int32_t *otlp_dictionary_add_links(struct pool *pool, Otlp__Dictionary *dictionary,
                                   const struct profile *profile);
Otlp__Value *otlp_text_value(struct pool *pool, const char *text);
