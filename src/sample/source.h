// A source of samples: BPF programs that call capture_sample(), and what they are attached to.
// A kind of source embeds this struct first in its own. The sampler loads the programs, and calls
// the operations on its own thread.
#pragma once

#include <bpf/libbpf.h>

#include "event_types.h"
#include "sample/cpu_events.h"
#include "sample/event.h"
#include "sample_record.h" // the skeletons use its types

struct source;

// The samples that the consumer has not finished with.
struct backlog {
    uint64_t oldest; // when it came, or UINT64_MAX
    bool is_crowded; // many more would have their stacks cut
};

struct source_operations {
    int (*attach)(struct source *source, const struct cpu_list *cpus, struct error *error);
    // Called after each drain; may be NULL.
    void (*tend)(struct source *source, uint64_t now, struct backlog backlog);
    // Puts the levels of some more processes into the ring, and returns false after the last. It
    // may be called after `detach`, and may be NULL.
    bool (*survey)(struct source *source);
    // As in stream.h; may be NULL.
    void (*renew)(struct source *source, uint64_t open_id);
    // Follows CPU hotplug; may be NULL.
    int (*refresh)(struct source *source, struct error *error);
    // Amends a sample, which may be a partner's, before it is delivered; may be NULL.
    void (*adjust)(const struct source *source, struct sample *sample);
    // The value of the label `tag_key` for a tag. Any thread may ask.
    const char *(*tag_text)(const struct source *source, uint64_t tag);
    // The same for the label `tag_group_key`, which several tags have in common.
    const char *(*tag_group_text)(const struct source *source, uint64_t tag);
    // No samples come afterwards.
    void (*detach)(struct source *source);
    void (*free)(struct source *source);
};

struct source {
    const struct source_operations *operations;
    struct bpf_object *programs; // opened, not loaded
    // Another that gives samples of the same kind, or NULL. It is freed with this one. The first of
    // such a chain describes the samples of all.
    struct source *partner;
    unsigned index; // below MAX_SOURCES; its owner chooses it, and its samples carry it
    int64_t period;
    uint64_t rate;             // the most samples to expect in a second on one CPU
    uint64_t started_at;       // monotonic; set by `attach` if samples count from before it returns
    const char *event;         // the name of the one that it was asked to count, or NULL
    const char *tag_key;       // NULL if the samples have no tags
    const char *tag_group_key; // may be NULL
    bool counts_unfinished;    // whether an open sample's time counts even if it never ends
    bool covers_idle_cpus;     // the target is the whole host; set before `attach`
    volatile struct thinning_order *order; // in the programs' variables; set by `attach`
    uint64_t next_tending;                 // when a drain is due for `tend`'s sake, or 0
};

#define FOR_EACH_PART(part, source)                                                                \
    for (__typeof__ (&*(source))(part) = (source); (part); (part) = (part)->partner)

void source_free(struct source *source);
// For `attach`: a skeleton's `bss` is only the initial image until this puts the loaded map there.
int source_share_globals(const struct bpf_map *map, void *globals, struct error *error);
// For `attach`, which has a variable `skeleton`. Gives the link, or NULL.
#define ATTACH(name) (skeleton->links.name = bpf_program__attach(skeleton->progs.name))
// For `adjust`: drops the tracing machinery's frames, which lie on top of the first one in
// `traced`.
void source_hide_tracing_frames(struct sample *sample, struct code_range traced);
// For `survey`: runs an iterator that writes a byte for each process, over the next few of them.
// `*iterator` is -1 between surveys. Returns 1 if there is more to do, else 0 or a negative errno.
int source_survey_step(int *iterator, const struct bpf_link *link);
