// Shares one kind of recording between the intervals and any number of captures, each of which
// gets exactly its own stretch of time. Any thread may call these, except `collector_free`.
#pragma once

#include "recorder/recorder.h"

struct collector;
struct capture;

struct collector *collector_new(void);
void collector_free(struct collector *collector);

// Takes over a recorder, or NULL to record nothing. Returns the last profile of the one before, if
// there was one; the counts carry on.
struct profile *collector_replace_recorder(struct collector *collector, struct recorder *recorder);
// All since the last call, or NULL if there is no recorder.
struct profile *collector_take_interval(struct collector *collector);
// Ends sampling, and bounds the wait for names. Never blocks for long.
void collector_stop(struct collector *collector, uint64_t deadline);
// False if there is no recorder. Never blocks for long.
bool collector_stats(struct collector *collector, struct recorder_stats *out);

// NULL if there are too many already.
struct capture *capture_begin(struct collector *collector);
// Frees the capture. The profile is NULL if nothing was being recorded.
struct profile *capture_end(struct collector *collector, struct capture *capture);
