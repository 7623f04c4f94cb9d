#include "base/inbox.h"

#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/alloc.h"

struct inbox {
    struct letter *_Atomic newest;
    int bell;
    uint64_t last_ticket;
};

struct inbox *inbox_new(struct error *error)
{
    int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell < 0) {
        error_set(error, errno, "cannot make an eventfd: %m");
        return NULL;
    }
    struct inbox *inbox = NEW(struct inbox);
    inbox->bell = bell;
    return inbox;
}

void inbox_free(struct inbox *inbox)
{
    if (!inbox)
        return;
    inbox_deliver(inbox, NULL, NULL);
    close(inbox->bell);
    free(inbox);
}

uint64_t inbox_ticket(struct inbox *inbox)
{
    return ++inbox->last_ticket;
}

void inbox_post(struct inbox *inbox, struct letter *letter)
{
    struct letter *older = inbox->newest;
    do
        letter->next = older;
    while (!atomic_compare_exchange_weak(&inbox->newest, &older, letter));
    if (!older)
        eventfd_write(inbox->bell, 1);
}

int inbox_fd(const struct inbox *inbox)
{
    return inbox->bell;
}

bool inbox_has_letters(const struct inbox *inbox)
{
    return inbox->newest;
}

void inbox_deliver(struct inbox *inbox, void (*opened)(void *context, uint64_t ticket),
                   void *context)
{
    eventfd_t rings;
    eventfd_read(inbox->bell, &rings);
    struct letter *oldest = NULL, *next;
    for (struct letter *letter = atomic_exchange(&inbox->newest, NULL); letter; letter = next) {
        next = letter->next;
        letter->next = oldest;
        oldest = letter;
    }
    for (struct letter *letter = oldest; letter; letter = next) {
        uint64_t ticket = letter->ticket;
        next = letter->next;
        letter->open(letter);
        if (opened)
            opened(context, ticket);
    }
}
