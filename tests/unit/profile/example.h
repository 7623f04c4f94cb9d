// Small profiles for tests.
#pragma once

#include "profile/profile.h"

#define EXAMPLE_MAPPING_SIZE 0x1000

// One sample of `function`, called by an unnamed frame, in a library loaded at `start`.
static inline struct profile *example_profile(const char *path, uint64_t start,
                                              const char *function, int64_t pid)
{
    struct profile *profile = profile_new();
    profile_add_sample_type(profile, "samples", "count");
    profile_add_sample_type(profile, "cpu", "nanoseconds");
    profile->time_nanos = 1000;
    profile->duration_nanos = 10;
    profile_add_comment(profile, "profd 1.0");
    profile_add_comment(profile, PROFILE_LOST_COMMENT "2");

    struct profile_mapping library = {.start = start,
                                      .limit = start + EXAMPLE_MAPPING_SIZE,
                                      .file_offset = 0x2000,
                                      .filename = profile_add_string(profile, path),
                                      .build_id = profile_add_string(profile, "ab12")};
    uint32_t mapping = profile_add_mapping(profile, library);
    uint32_t stack[] = {profile_add_location(profile, mapping, start + 0x10),
                        profile_add_location(profile, mapping, start + 0x20)};
    struct profile_function named = {.name = profile_add_string(profile, function)};
    struct profile_line line = {profile_add_function(profile, named), .line = 7};
    profile_set_lines(profile, stack[0], &line, 1);
    struct profile_label label = {.key = profile_add_string(profile, "pid"), .number = pid};
    struct profile_sample sample = {profile_add_stack(profile, stack, ARRAY_SIZE(stack)),
                                    profile_add_label_set(profile, &label, 1)};
    profile_add_sample(profile, sample, (int64_t[]){1, 100});
    return profile;
}
