// What an answer means, and when to try again. Nothing here reads a clock or draws a number.
#pragma once

#include "base/clock.h"
#include "output/upload_result.h"

// A server that asks for more is asked again then: its mistake must not silence a host for days.
#define RETRY_AFTER_MAX (15 * MINUTE)

enum upload_result result_of_http_status(long status);
enum upload_result result_of_grpc_status(long status);

// The wait after the given number of failures in a row, from 1. The bound starts at a second and
// doubles up to `longest`, and `random` picks from its upper half. The wait is never shorter than
// `retry_after`, which is what the server asked for, or 0.
uint64_t retry_delay(unsigned failures, uint64_t longest, uint64_t retry_after, uint64_t random);
