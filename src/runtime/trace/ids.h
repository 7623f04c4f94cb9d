// The ids of a trace and a span as a sample's labels: lower-case hex, and never all zeros.
#pragma once

#include "base/trace_id.h"
#include "runtime/own_labels.h"

// Returns whether it has added one.
bool trace_id_add(struct own_labels *labels, const char *key, size_t size, const uint8_t *id);
// Returns whether the text is an id in hex, even one of zeros.
bool trace_id_add_text(struct own_labels *labels, const char *key, size_t size, struct reader text);
