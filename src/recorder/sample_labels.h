// Gives a batch's samples their label sets in a profile.
#pragma once

#include "profile/profile.h"
#include "recorder/batch.h"
#include "sample/source.h"

struct sample_labels;

// `given` holds KEY=VALUE texts, which win over profd's own labels of the same key.
struct sample_labels *sample_labels_new(const string_list *given, const struct source *source);
void sample_labels_free(struct sample_labels *labels);

// Call before each batch.
void sample_labels_begin(struct sample_labels *labels, const struct batch *batch);
uint32_t sample_labels_of(struct sample_labels *labels, struct profile *profile,
                          const struct batch *batch, const struct batch_sample *sample);
