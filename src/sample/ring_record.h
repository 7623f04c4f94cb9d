// A sample's bytes in the ring.
#pragma once

#include "sample/event.h"

// False if they are no sample.
bool ring_record_split(const void *data, size_t size, struct sample *sample);
// Most likely another CPU wrote the next record, so its start takes a while to come.
void ring_record_prefetch_next(const void *data, size_t size);
