// How work that was done elsewhere comes back to a thread that must not wait for it. The inbox
// belongs to that thread, but for inbox_post().
#pragma once

#include "base/error.h"

struct inbox;

// The first member of whatever carries a result.
struct letter {
    uint64_t ticket; // from inbox_ticket(); whoever needs the result waits for this
    // Runs on the inbox's thread. It puts the result where it belongs, and frees the letter.
    void (*open)(struct letter *letter);
    struct letter *next;
};

struct inbox *inbox_new(struct error *error);
// Opens the letters that are left. Nothing may be posted any more.
void inbox_free(struct inbox *inbox);

// A new one each time, and never 0.
uint64_t inbox_ticket(struct inbox *inbox);
// Any thread may post.
void inbox_post(struct inbox *inbox, struct letter *letter);
// Readable while there are letters.
int inbox_fd(const struct inbox *inbox);
// Costs no system call.
bool inbox_has_letters(const struct inbox *inbox);
// Opens each letter that has come, oldest first, and then tells `opened`, which may be NULL.
void inbox_deliver(struct inbox *inbox, void (*opened)(void *context, uint64_t ticket),
                   void *context);
