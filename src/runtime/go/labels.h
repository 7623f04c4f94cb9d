// The labels that a Go program gives its goroutines with runtime/pprof. A set never changes, but
// its memory is used again once no goroutine or context has it.
#pragma once

#include "runtime/own_labels.h"
#include "runtime/remote.h"

// A set with more labels than this is not read further.
#define MAX_GO_LABELS 16

struct go_label_layout {
    uint16_t in_goroutine;      // the offset of the pointer to the set; 0 for an unknown version
    uint16_t current_in_thread; // that of `m.curg`
    bool is_map;                // and else a slice of pairs of strings
};

// For Go 1.MINOR.
struct go_label_layout go_label_layout_of(unsigned minor);

// Turns a set's pairs into a sample's labels. Those in which bridges to OpenTelemetry keep the ids
// of the span become `trace_id` and `span_id`. A zeroed one is ready, but for `out`.
struct go_label_decoder {
    struct own_labels *out;
    bool has_trace, has_span;
};

void go_label_decode(struct go_label_decoder *decoder, struct reader key, struct reader value);

// Reads the set at `address`, which is the word at `in_goroutine` in a goroutine. Accepts 0.
void go_labels_read(struct go_label_layout layout, struct remote *remote, uint64_t address,
                    struct own_labels *out);

// ---- Go's map of strings to strings, up to 1.23 ----

#define GO_STRING_SIZE 16
#define GO_MAP_LOG_BUCKETS 9 // a byte
#define GO_MAP_BUCKETS 16
#define GO_MAP_OLD_BUCKETS 24
#define GO_BUCKET_SLOTS 8
// A bucket has a byte for each slot, which is below this unless the slot is in use.
#define GO_SLOT_IN_USE 5
#define GO_BUCKET_KEYS GO_BUCKET_SLOTS
#define GO_BUCKET_VALUES (GO_BUCKET_KEYS + GO_BUCKET_SLOTS * GO_STRING_SIZE)
#define GO_BUCKET_OVERFLOW (GO_BUCKET_VALUES + GO_BUCKET_SLOTS * GO_STRING_SIZE)
#define GO_BUCKET_SIZE (GO_BUCKET_OVERFLOW + 8)
// Enough for MAX_GO_LABELS, with the buckets that overflow and those of a map that is growing.
#define MAX_GO_BUCKETS 12
