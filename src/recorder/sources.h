// Which source of samples makes each kind of profile.
#pragma once

#include "recorder/settings.h"
#include "sample/source.h"

// The source's index is the kind.
struct source *source_open(enum profile_kind kind, const struct recorder_settings *settings,
                           struct error *error);
// Its part that is a probe source, or NULL.
const struct source *source_probes(const struct source *source);
