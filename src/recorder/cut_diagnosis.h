// Tells why and where one stack was cut. It belongs to the thread that drains.
#pragma once

#include "recorder/cuts.h"
#include "recorder/listing.h"

// For a stack that is not whole.
struct cut cut_diagnose(const struct unwound_sample *unwound);
