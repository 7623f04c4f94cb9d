// The ids of a trace and of a span, as W3C Trace Context has them.
#pragma once

#include "base/macros.h"

#define TRACE_ID_LABEL "trace_id"
#define SPAN_ID_LABEL "span_id"
#define TRACE_ID_SIZE 16
#define SPAN_ID_SIZE 8

// Whether the text is `size` bytes in hex, of either case.
bool trace_id_parse(const char *text, size_t length, uint8_t *id, size_t size);
bool is_trace_label(const char *key);
