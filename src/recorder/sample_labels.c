#include "recorder/sample_labels.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "base/trace_id.h"
#include "recorder/program_labels.h"
#include "recorder/service_names.h"

// Each span makes a label set, which takes about 500 bytes. Past this many, a profile's samples
// lose their ids and programs' labels, before its bound on memory costs them their stacks.
#define MAX_RECORDED_SETS (256 * KIB)
#define MAX_CONTINUOUS_SETS_PER_SCALE (16 * KIB)
// For a program's key that profd has a use for, as in Prometheus.
#define RENAMED_PREFIX "exported_"

#define THREAD_FIELD(field) offsetof(struct batch_thread, field)

// The labels that a sample has of its own, beside its source's tag.
static const struct thread_label {
    const char *key;
    size_t offset;
    bool is_number;      // a pid_t, and else a string
    bool is_not_lasting; // left out by the daemon, whose store would grow with each short thread
} thread_labels[] = {
    {"pid", THREAD_FIELD(pid), .is_number = true},
    {"tid", THREAD_FIELD(tid), .is_number = true, .is_not_lasting = true},
    {"comm", THREAD_FIELD(comm), .is_number = false},
    {"thread_name", THREAD_FIELD(name), .is_number = false},
};

struct given_label {
    char *key;
    const char *value; // within the key's allocation
};

struct sample_labels {
    const struct source *source;
    bool is_continuous;
    size_t max_sets;
    VEC(struct given_label) given;
    struct service_names *services;
    struct program_labels programs;

    struct profile *profile;
    uint64_t dropped;                                 // of its samples' own labels
    string_id thread_keys[ARRAY_SIZE(thread_labels)]; // 0 for one that is left out
    struct intern processes;                          // struct process_key
    VEC(uint32_t) process_sets;                       // for each of them, in `process_parts`
    struct intern process_parts;                      // arrays of struct profile_label
    char host[HOST_NAME_MAX + 1];
    VEC(struct profile_label) set; // in the making
};

struct process_key {
    uint64_t hash;
    uint64_t is_named; // else its service reads "other"
};

struct thread_key {
    uint64_t tag, thread, own_labels;
};

struct made_set {
    uint32_t id, dropped;
};

struct sample_labels *sample_labels_new(const struct recorder_settings *settings,
                                        const struct source *source)
{
    struct sample_labels *labels = NEW(struct sample_labels);
    labels->source = source;
    labels->is_continuous = settings->continuous;
    labels->max_sets = settings->continuous
                           ? MAX_CONTINUOUS_SETS_PER_SCALE * MAX(recorder_cache_scale(settings), 1)
                           : MAX_RECORDED_SETS;
    labels->services = service_names_new();
    VEC_FOREACH (text, &settings->labels) {
        char *value = xstrdup(*text), *key = strsep(&value, "=");
        vec_push(&labels->given, {key, value});
    }
    return labels;
}

static void forget_profile(struct sample_labels *labels)
{
    program_labels_free(&labels->programs);
    intern_free(&labels->processes);
    intern_free(&labels->process_parts);
    vec_free(&labels->process_sets);
}

void sample_labels_free(struct sample_labels *labels)
{
    if (!labels)
        return;
    forget_profile(labels);
    VEC_FOREACH (label, &labels->given)
        free(label->key);
    vec_free(&labels->given);
    vec_free(&labels->set);
    service_names_free(labels->services);
    free(labels);
}

static bool is_given(const struct sample_labels *labels, const char *key)
{
    VEC_FOREACH (given, &labels->given) {
        if (text_equal(given->key, key))
            return true;
    }
    return false;
}

void sample_labels_begin(struct sample_labels *labels, struct profile *profile)
{
    forget_profile(labels);
    labels->profile = profile;
    labels->dropped = 0;
    gethostname(labels->host, sizeof(labels->host) - 1);
    for (size_t i = 0; i < ARRAY_SIZE(thread_labels); i++) {
        bool is_left_out = (thread_labels[i].is_not_lasting && labels->is_continuous) ||
                           is_given(labels, thread_labels[i].key);
        labels->thread_keys[i] =
            is_left_out ? 0 : profile_add_string(profile, thread_labels[i].key);
    }
}

void sample_labels_end(struct sample_labels *labels)
{
    if (labels->dropped)
        profile_add_comment(labels->profile, PROFILE_DROPPED_LABELS_COMMENT "%" PRIu64,
                            labels->dropped);
}

const char *sample_labels_host(const struct sample_labels *labels)
{
    const char *host = labels->host;
    VEC_FOREACH (given, &labels->given) {
        if (text_equal(given->key, "host") && !text_is_empty(given->value))
            host = given->value;
    }
    return host;
}

static void set_label(struct sample_labels *labels, const char *key, const char *value)
{
    if (text_is_empty(value))
        return;
    struct profile_label label = {.key = profile_add_string(labels->profile, key),
                                  .text = profile_add_string(labels->profile, value)};
    // The key is profd's, but the value is the program's choice.
    if ((text_equal(key, SERVICE_VERSION_LABEL) || text_equal(key, PROFILE_TASK_LABEL)) &&
        !is_given(labels, key))
        label.unit = profile_add_string(labels->profile, PROFILE_PROGRAM_LABEL_UNIT);
    VEC_FOREACH (earlier, &labels->set) {
        if (earlier->key == label.key) {
            *earlier = label;
            return;
        }
    }
    vec_push(&labels->set, label);
}

static uint32_t keep_part(const struct sample_labels *labels, struct intern *parts)
{
    return intern_add_record(parts, labels->set.items,
                             labels->set.count * sizeof(struct profile_label));
}

static void start_with_part(struct sample_labels *labels, const struct intern *parts, uint32_t part)
{
    labels->set.count = 0;
    vec_append(&labels->set, intern_bytes(parts, part),
               intern_size(parts, part) / sizeof(struct profile_label));
}

// Starts the set with what all samples of such a process have, which is made once for a profile.
static void start_with_process(struct sample_labels *labels, const struct process_labels *process)
{
    const char *service = label_list_find(&process->list, SERVICE_LABEL);
    const char *shown = service_names_shown(labels->services, service);
    struct process_key key = {.hash = process->hash, .is_named = shown == service};
    uint32_t id = intern_add(&labels->processes, &key, sizeof(key));
    labels->set.count = 0;
    if (id < labels->process_sets.count) {
        start_with_part(labels, &labels->process_parts, labels->process_sets.items[id]);
        return;
    }
    set_label(labels, "host", labels->host);
    VEC_FOREACH (label, &process->list)
        set_label(labels, label->key, label->value == service ? shown : label->value);
    VEC_FOREACH (label, &labels->given)
        set_label(labels, label->key, label->value);
    vec_push(&labels->process_sets, keep_part(labels, &labels->process_parts));
}

static bool add_programs(struct sample_labels *labels, struct own_label label)
{
    char renamed[sizeof(RENAMED_PREFIX) + MAX_LABEL_KEY];
    if (program_labels_reserve(label.key) || is_given(labels, label.key)) {
        snprintf(renamed, sizeof(renamed), RENAMED_PREFIX "%s", label.key);
        label.key = renamed;
    }
    uint32_t key = intern_find(&labels->profile->strings, label.key, strlen(label.key));
    VEC_FOREACH (earlier, &labels->set) {
        if (earlier->key == key)
            return false;
    }
    struct profile_label added;
    bool is_admitted = program_labels_admit(&labels->programs, labels->profile, &label, &added);
    if (is_admitted)
        vec_push(&labels->set, added);
    return is_admitted;
}

// Returns how many were dropped.
static uint32_t add_own_labels(struct sample_labels *labels, struct reader own)
{
    bool is_full = intern_count(&labels->profile->label_sets) >= labels->max_sets;
    uint32_t dropped = 0;
    for (struct own_label label; own_labels_next(&own, &label);) {
        if (is_full && (label.is_programs || is_trace_label(label.key)))
            dropped++;
        else if (label.is_programs)
            dropped += !add_programs(labels, label);
        else if (!is_given(labels, label.key))
            set_label(labels, label.key, label.value);
    }
    return dropped;
}

static void start_with_thread(struct sample_labels *labels, const struct batch *batch,
                              const struct batch_sample *sample)
{
    const struct batch_thread *thread = batch_thread(batch, sample->thread);
    start_with_process(labels, thread->labels);
    for (size_t i = 0; i < ARRAY_SIZE(thread_labels); i++) {
        const void *field = (const char *)thread + thread_labels[i].offset;
        struct profile_label label = {.key = labels->thread_keys[i]};
        // A parked task has no thread.
        if (thread_labels[i].offset == THREAD_FIELD(tid) && !thread->tid && thread->pid)
            continue;
        if (label.key && thread_labels[i].is_number)
            label.number = *(const pid_t *)field;
        else if (label.key)
            label.text = profile_add_string(labels->profile, field);
        if (label.key && (label.text || thread_labels[i].is_number))
            vec_push(&labels->set, label);
    }
    const struct source *source = labels->source;
    if (source->tag_group_key)
        set_label(labels, source->tag_group_key,
                  source->operations->tag_group_text(source, sample->tag));
    if (source->tag_key)
        set_label(labels, source->tag_key, source->operations->tag_text(source, sample->tag));
}

// The starts of one batch's sets. A thread may have a new span in each sample.
struct starts {
    struct intern keys;  // struct thread_key, without own labels
    struct intern parts; // arrays of struct profile_label
    VEC(uint32_t) part_of_key;
};

static void starts_free(struct starts *starts)
{
    intern_free(&starts->keys);
    intern_free(&starts->parts);
    vec_free(&starts->part_of_key);
}

static void start_set(struct sample_labels *labels, struct starts *starts,
                      const struct batch *batch, const struct batch_sample *sample)
{
    struct thread_key key = {.tag = sample->tag, .thread = sample->thread};
    uint32_t id = intern_add_record(&starts->keys, &key, sizeof(key));
    if (id < starts->part_of_key.count) {
        start_with_part(labels, &starts->parts, starts->part_of_key.items[id]);
        return;
    }
    start_with_thread(labels, batch, sample);
    vec_push(&starts->part_of_key, keep_part(labels, &starts->parts));
}

static struct made_set make_set(struct sample_labels *labels, struct starts *starts,
                                const struct batch *batch, const struct batch_sample *sample)
{
    if (sample->own_labels)
        start_set(labels, starts, batch, sample);
    else
        start_with_thread(labels, batch, sample);
    struct made_set made = {.dropped = add_own_labels(labels, batch_own_labels(batch, sample))};
    made.id = profile_add_label_set(labels->profile, labels->set.items, labels->set.count);
    return made;
}

uint32_t *sample_labels_add(struct sample_labels *labels, const struct batch *batch)
{
    service_names_count(labels->services, batch, clock_monotonic());
    labels->dropped += batch->dropped_labels;
    CLEANUP(starts_free) struct starts starts = {0};
    CLEANUP(intern_free) struct intern threads = {0};
    AUTO_VEC(struct made_set) thread_sets = {0};
    uint32_t *sets = xcalloc(intern_count(&batch->samples), sizeof(*sets));
    for (size_t i = 0; i < intern_count(&batch->samples); i++) {
        const struct batch_sample *sample = batch_sample(batch, i);
        struct thread_key key = {
            .tag = sample->tag, .thread = sample->thread, .own_labels = sample->own_labels};
        uint32_t id = intern_add(&threads, &key, sizeof(key));
        if (id >= thread_sets.count)
            vec_push(&thread_sets, make_set(labels, &starts, batch, sample));
        sets[i] = thread_sets.items[id].id;
        labels->dropped +=
            thread_sets.items[id].dropped * (uint64_t)batch->values.items[i].values[0];
    }
    return sets;
}
