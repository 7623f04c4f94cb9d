// Sees each sample through to the tally. Most go straight from the ring. One that lacks something
// is parked, with its process's later ones, and taken up again when that has come. It belongs to
// the thread that drains.
#pragma once

#include "process/selection.h"
#include "recorder/familiarity.h"
#include "recorder/go_heaps.h"
#include "recorder/tally.h"
#include "recorder/task_watches.h"
#include "recorder/walker.h"

// The owner fills in all but the last two, and frees what it points at.
struct dispatcher {
    struct tracker *tracker; // with the parking
    struct walker *walker;
    struct listing *listing;
    struct tally *tally;
    struct go_heaps *go_heaps;
    struct task_watches *tasks;
    const struct selection *selection;

    uint64_t parked_samples;
    struct familiarity familiarity;
};

void dispatcher_take(struct dispatcher *dispatcher, const struct sample *taken);
// Goes on with the parked samples whose tickets have come, but with no more than `limit`.
void dispatcher_attend(struct dispatcher *dispatcher, size_t limit);
// Finishes the samples that were parked before a time, as far as they can be walked now.
void dispatcher_give_up(struct dispatcher *dispatcher, uint64_t before);
