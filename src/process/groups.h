// The labeler's cache of cgroups: which one a process is in, and what its container is called.
// Whatever has to be read is read by an errand.
#pragma once

#include "process/labeler.h"
#include "process/membership.h"

struct groups;

struct group {
    label_list labels; // with the names of its container and pod, once those are found
    bool is_container;

    // The rest is the cache's own.
    struct membership place;
    bool is_unnamed;     // a container or pod of which there may be more to learn
    unsigned reads_left; // of the runtimes' and the kubelet's files
    uint64_t reads_count_from;
    uint64_t naming_ticket;
    uint64_t named_at;      // no sample up to this time is a reason to look again
    uint64_t hurried_until; // a look has hung; until then only what is quick is tried
};

// As in struct description.
struct group_answer {
    const struct group *group; // an empty one if none is known; it holds until the next call
    uint64_t ticket;
    bool is_final, is_placed;
};

struct groups *groups_new(struct errand_runner *errands, const char *root, const char *node);
void groups_free(struct groups *groups);
struct group_answer groups_find(struct groups *groups, const struct label_subject *subject);
