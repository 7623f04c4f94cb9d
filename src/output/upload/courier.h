// Takes one store's backlog to one backend, a profile at a time, and says what goes wrong.
#pragma once

#include "output/store.h"
#include "output/upload/schedule.h"

// It borrows the store and the uploader, and belongs to one thread.
struct courier {
    struct store *store;
    struct uploader *uploader;
    struct schedule schedule;
    store_entries waiting;

    // These keep an outage from filling the log.
    uint64_t next_complaint[UPLOAD_RESULT_COUNT];
    bool owes_recovery, has_said_store_error;
};

void courier_free(struct courier *courier);
// Makes the attempt that is due, if any, and gives the time at which there is more to do, which may
// be 0. `done` is left alone if there is nothing to count; its result is UPLOAD_REFUSED only for a
// profile that was given up.
uint64_t courier_take_turn(struct courier *courier, bool hurried, struct upload_attempt *done);
