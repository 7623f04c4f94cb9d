#include "worker/client/fair_queue.h"

#include <assert.h>

#include "base/pacing.h"

// With two, a file that hangs does not hold up the other files of its account.
#define MAX_WORKERS_OF_ACCOUNT 2
// An account that uses more than a quarter of a worker runs up a debt, and the least debt goes
// first.
#define TIME_SHARE 4
#define MAX_DEBT MINUTE
// With this much, it may not take the last free worker.
#define SLOW_DEBT (4 * SECOND)
// Idle accounts are swept when there are this many more than after the last sweep.
#define SWEEP_MARGIN 64

struct queue_account {
    struct turn *first, **end;
    unsigned running;
    struct debt time;
};

void fair_queue_free(struct fair_queue *queue)
{
    U64MAP_FOREACH (slot, &queue->accounts)
        free(slot->value);
    u64map_free(&queue->accounts);
    vec_free(&queue->waiting);
    vec_free(&queue->running);
}

static bool drop_if_idle(void *value, void *now)
{
    struct queue_account *account = value;
    if (account->first || account->running || debt_exceeds(&account->time, 0, *(uint64_t *)now))
        return false;
    free(account);
    return true;
}

void fair_queue_add(struct fair_queue *queue, struct turn *turn, uint64_t now)
{
    if (queue->accounts.count >= queue->next_sweep) {
        u64map_filter(&queue->accounts, drop_if_idle, &now);
        queue->next_sweep = 2 * queue->accounts.count + SWEEP_MARGIN;
    }
    struct queue_account *account = u64map_get(&queue->accounts, turn->account);
    if (!account) {
        account = NEW(struct queue_account);
        account->end = &account->first;
        u64map_put(&queue->accounts, turn->account, account);
    }
    if (!account->first)
        vec_push(&queue->waiting, account);
    turn->queued_at = now;
    turn->next = NULL;
    *account->end = turn;
    account->end = &turn->next;
}

static bool is_being_read(const struct fair_queue *queue, uint64_t file)
{
    VEC_FOREACH (turn, &queue->running) {
        if ((*turn)->file == file)
            return true;
    }
    return false;
}

static bool may_start(const struct fair_queue *queue, const struct queue_account *account,
                      uint64_t now)
{
    size_t free_workers = FAIR_QUEUE_WORKERS - queue->running.count;
    if (free_workers > 1)
        return account->running < MAX_WORKERS_OF_ACCOUNT;
    return free_workers && !account->running && !debt_exceeds(&account->time, SLOW_DEBT, now);
}

struct turn *fair_queue_next(const struct fair_queue *queue, uint64_t now, uint64_t *oldest)
{
    struct turn *best = NULL;
    uint64_t least_debt = UINT64_MAX;
    *oldest = UINT64_MAX;
    VEC_FOREACH (account, &queue->waiting) {
        struct turn *turn = may_start(queue, *account, now) ? (*account)->first : NULL;
        while (turn && is_being_read(queue, turn->file))
            turn = turn->next;
        if (!turn)
            continue;
        *oldest = MIN(*oldest, turn->queued_at);
        uint64_t debt = MAX((*account)->time.paid_at, now) - now;
        if (debt < least_debt) {
            least_debt = debt;
            best = turn;
        }
    }
    return best;
}

static struct queue_account *take_out(struct fair_queue *queue, struct turn *turn)
{
    struct queue_account *account = u64map_get(&queue->accounts, turn->account);
    struct turn **link = &account->first;
    while (*link != turn)
        link = &(*link)->next;
    *link = turn->next;
    if (!*link)
        account->end = link;
    for (size_t i = 0; !account->first && i < queue->waiting.count; i++) {
        if (queue->waiting.items[i] == account)
            vec_splice(&queue->waiting, i, 1, NULL, 0);
    }
    return account;
}

void fair_queue_start(struct fair_queue *queue, struct turn *turn, uint64_t now)
{
    assert(queue->running.count < FAIR_QUEUE_WORKERS);
    take_out(queue, turn)->running++;
    turn->started_at = now;
    vec_push(&queue->running, turn);
}

void fair_queue_finish(struct fair_queue *queue, struct turn *turn, uint64_t now)
{
    struct queue_account *account = u64map_get(&queue->accounts, turn->account);
    assert(account->running);
    account->running--;
    debt_add(&account->time, (now - turn->started_at) * TIME_SHARE, now);
    account->time.paid_at = MIN(account->time.paid_at, now + MAX_DEBT);
    for (size_t i = 0; i < queue->running.count; i++) {
        if (queue->running.items[i] == turn)
            vec_splice(&queue->running, i, 1, NULL, 0);
    }
}

struct turn *fair_queue_withdraw(struct fair_queue *queue, uint64_t file)
{
    VEC_FOREACH (account, &queue->waiting) {
        for (struct turn *turn = (*account)->first; turn; turn = turn->next) {
            if (!file || turn->file == file) {
                take_out(queue, turn);
                return turn;
            }
        }
    }
    return NULL;
}

struct turn *fair_queue_withdraw_account(struct fair_queue *queue, uint64_t account)
{
    const struct queue_account *found = u64map_get(&queue->accounts, account);
    struct turn *turn = found ? found->first : NULL;
    if (turn)
        take_out(queue, turn);
    return turn;
}
