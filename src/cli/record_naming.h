// The wait for a recording's last names, which a signal can cut short.
#pragma once

#include "recorder/recorder.h"

// As recorder_take_profile(). `signals` is a signalfd; `was_signalled`, whether it ended the
// recording.
struct profile *record_finish_naming(struct recorder *recorder, enum profile_kind kind, int signals,
                                     bool was_signalled);
