// Gives a batch's samples their label sets in a profile: the host's labels, those of the process,
// and those of the sample itself.
#pragma once

#include "profile/profile.h"
#include "recorder/batch.h"
#include "recorder/settings.h"
#include "sample/source.h"

struct sample_labels;

// The settings' labels are copied. They win over profd's own of the same key.
struct sample_labels *sample_labels_new(const struct recorder_settings *settings,
                                        const struct source *source);
// Accepts NULL.
void sample_labels_free(struct sample_labels *labels);

// Names the profile that the next batches go into.
void sample_labels_begin(struct sample_labels *labels, struct profile *profile);
// Tells that profile how many labels it lacks.
void sample_labels_end(struct sample_labels *labels);
// The value of their label `host`.
const char *sample_labels_host(const struct sample_labels *labels);
// Returns an array to free, with the label set of each of the batch's samples.
uint32_t *sample_labels_add(struct sample_labels *labels, const struct batch *batch);
