// A pprof profile in memory. Read the fields freely; add through the functions, which share equal
// entries. Ids of mappings, locations and functions run from 1, and 0 means none. A profile
// belongs to one thread at a time.
#pragma once

#include <assert.h>

#include "base/intern.h"

// The root frame of a stack that does not reach its thread's entry.
#define PROFILE_TRUNCATED_FRAME "[truncated]"
// The leaf frame of stacks that were cut back to a caller, as they were too light to keep.
#define PROFILE_OTHER_FRAME "[other]"
// Lies between the frames of a wait and, nearer to the leaf, those of whoever ended it.
#define PROFILE_WAKER_FRAME "[woken by]"
// Stands for a thread's time in a state in which no sample met it.
#define PROFILE_UNSAMPLED_FRAME "[not sampled]"
#define PROFILE_STATE_LABEL "state"
// Names a goroutine or an asyncio task. While it is parked, its samples have no thread's labels.
#define PROFILE_TASK_LABEL "task"
// Names the slow call that a sample lies in.
#define PROFILE_CALL_LABEL "call"
#define PROFILE_SERVICE_LABEL "service_name"
#define PROFILE_VERSION_LABEL "service_version"
// The unit of a text label that the profiled program chose. It may hold personal data, and the mark
// goes wherever the label does.
#define PROFILE_PROGRAM_LABEL_UNIT "from_program"
// As in pprof, marks the negated samples of the base in a difference.
#define PROFILE_BASE_LABEL "pprof::base"
// Comments that go on with a number, which merging adds up.
#define PROFILE_LOST_COMMENT "lost samples: "
#define PROFILE_TRUNCATED_COMMENT "truncated samples: "
#define PROFILE_SLOW_CALLS_COMMENT "slow calls: "
#define PROFILE_THINNED_COMMENT "thinned samples: "
// Goes on with `moment_step`.
#define PROFILE_COARSE_COMMENT "the samples were so many that their times are only exact to "
#define PROFILE_DROPPED_LABELS_COMMENT "dropped labels: "
// Of a stored profile that has given up detail, and of all that it is merged into.
#define PROFILE_FOLDED_COMMENT                                                                     \
    "to fit in max-size, old profiles lack lines and pids, and their rare stacks end "             \
    "in " PROFILE_OTHER_FRAME

// 10 MiB of them: more than four minutes of a busy CPU at 999 Hz. Each sample allows a few more.
#define PROFILE_MAX_MOMENTS (256 * KIB)

typedef uint32_t string_id; // 0 is ""

struct profile_value_type {
    string_id type, unit;
};

struct profile_mapping {
    uint64_t start, limit, file_offset;
    string_id filename, build_id;
    bool has_functions, has_filenames, has_line_numbers, has_inline_frames;
};

struct profile_function {
    string_id name, system_name, filename;
    uint32_t start_line;
};

struct profile_line {
    uint32_t function, line, column;
};

struct profile_location {
    uint64_t address;
    uint32_t mapping;
    uint32_t first_line, line_count; // in `lines`, maybe shared; the innermost call comes first
    bool is_folded;
};

struct profile_label {
    string_id key;
    string_id text; // 0 for a numeric label
    string_id unit;
    uint32_t zero; // in place of padding, as label sets are compared by their bytes
    int64_t number;
};

struct profile_sample {
    uint32_t stack;  // in `stacks`
    uint32_t labels; // in `label_sets`
};

// When, and in which thread, a sample got a part of its first two values.
struct profile_moment {
    int64_t time; // from `time_nanos`
    // For how long its stack is known to have lasted; 0 for an instant, such as a timer's sample. A
    // value that differs from it is an estimate, which also stands for time that was not sampled.
    int64_t span;
    int64_t count, value; // the count belongs to the start of the span
    uint32_t sample, tid; // the tid is 0 for a parked task
};

struct profile {
    VEC(struct profile_value_type) sample_types; // all of them before the first sample
    struct profile_value_type period_type;
    int64_t period, time_nanos, duration_nanos;
    string_id default_sample_type, drop_frames, keep_frames, doc_url;
    VEC(string_id) comments;

    struct intern strings;
    VEC(struct profile_mapping) mappings; // the first is the main binary
    VEC(struct profile_location) locations;
    VEC(struct profile_line) lines;
    struct intern functions;  // struct profile_function
    struct intern stacks;     // location ids, leaf first
    struct intern label_sets; // arrays of struct profile_label
    struct intern samples;    // struct profile_sample
    VEC(int64_t) values;      // one per sample type for each sample

    // A file rounds their times to a tick, and their values to match. Merging leaves them out,
    // unless it is asked not to.
    bool has_moments; // all of them, and else none
    VEC(struct profile_moment) moments;
    int64_t moment_step; // if there were too many: how far joining may have moved one; else 0
};

struct profile *profile_new(void);
void profile_free(struct profile *profile);
DEFINE_CLEANUP(struct profile *, profile_free)
// Without the moments, which have a bound of their own.
size_t profile_memory(const struct profile *profile);

// Text that is not valid UTF-8 is repaired. NULL counts as "".
string_id profile_add_string(struct profile *profile, const char *text);
string_id profile_add_sized_string(struct profile *profile, const char *bytes, size_t size);
void profile_add_sample_type(struct profile *profile, const char *type, const char *unit);
void profile_add_comment(struct profile *profile, const char *format, ...) PRINTF_LIKE(2, 3);
bool profile_has_comment(const struct profile *profile, const char *text);
uint32_t profile_add_function(struct profile *profile, struct profile_function function);
// These two always add, since only the caller knows what makes two of them the same.
uint32_t profile_add_mapping(struct profile *profile, struct profile_mapping mapping);
uint32_t profile_add_location(struct profile *profile, uint32_t mapping, uint64_t address);
void profile_set_lines(struct profile *profile, uint32_t location, const struct profile_line *lines,
                       size_t count);
// Gives a location the lines that another has.
void profile_share_lines(struct profile *profile, uint32_t location, uint32_t other);
// A new location that is only a name, such as PROFILE_TRUNCATED_FRAME.
uint32_t profile_add_named_location(struct profile *profile, const char *name);
uint32_t profile_add_stack(struct profile *profile, const uint32_t *locations, size_t depth);
uint32_t profile_add_label_set(struct profile *profile, const struct profile_label *labels,
                               size_t count);
// Adds the values to the sample that has this stack and these labels, and returns its index.
size_t profile_add_sample(struct profile *profile, struct profile_sample sample,
                          const int64_t *values);
// Does nothing unless `has_moments` is set. Past PROFILE_MAX_MOMENTS, they get coarser, which
// changes their order.
void profile_add_moment(struct profile *profile, struct profile_moment moment);
void profile_drop_moments(struct profile *profile);
// Makes this mapping the first, which readers take for the main binary. Mapping ids change.
void profile_set_main_mapping(struct profile *profile, uint32_t mapping);
// The label with this key in a label set, or NULL.
const struct profile_label *profile_find_label(const struct profile *profile, uint32_t label_set,
                                               const char *key);

bool profile_label_is_programs(const struct profile *profile, const struct profile_label *label);

static inline const char *profile_string(const struct profile *profile, string_id id)
{
    return intern_bytes(&profile->strings, id);
}

static inline struct profile_mapping *profile_mapping(const struct profile *profile, uint32_t id)
{
    assert(id > 0);
    return &profile->mappings.items[id - 1];
}

static inline struct profile_location *profile_location(const struct profile *profile, uint32_t id)
{
    assert(id > 0);
    return &profile->locations.items[id - 1];
}

static inline const struct profile_function *profile_function(const struct profile *profile,
                                                              uint32_t id)
{
    return intern_bytes(&profile->functions, id - 1);
}

static inline size_t profile_sample_count(const struct profile *profile)
{
    return intern_count(&profile->samples);
}

static inline const struct profile_sample *profile_sample(const struct profile *profile,
                                                          size_t index)
{
    return intern_bytes(&profile->samples, index);
}

static inline int64_t *profile_values(const struct profile *profile, size_t index)
{
    return &profile->values.items[index * profile->sample_types.count];
}

static inline const uint32_t *profile_stack(const struct profile *profile, uint32_t stack,
                                            size_t *depth)
{
    *depth = intern_size(&profile->stacks, stack) / sizeof(uint32_t);
    return intern_bytes(&profile->stacks, stack);
}

static inline const struct profile_label *profile_labels(const struct profile *profile,
                                                         uint32_t label_set, size_t *count)
{
    *count = intern_size(&profile->label_sets, label_set) / sizeof(struct profile_label);
    return intern_bytes(&profile->label_sets, label_set);
}
