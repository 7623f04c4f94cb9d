#include "recorder/wall_clock.h"

#include "base/clock.h"
#include "base/u64map.h"

// The scheduler's clock and profd's differ a little at each switch. Less than this is no wait.
#define MIN_UNSAMPLED_WAIT MILLISECOND

// The scheduler does not count throttled time apart.
enum pool {
    POOL_SLEEP,
    POOL_QUEUE,
    POOL_CPU,
    POOL_COUNT,
};

static const enum pool POOL_OF_STATE[WAIT_STATE_COUNT] = {[WAIT_SLEEPING] = POOL_SLEEP,
                                                          [WAIT_RUNNABLE] = POOL_QUEUE,
                                                          [WAIT_THROTTLED] = POOL_QUEUE,
                                                          [WAIT_RUNNING] = POOL_CPU};
static const enum wait_state STATE_OF_POOL[POOL_COUNT] = {
    [POOL_SLEEP] = WAIT_SLEEPING, [POOL_QUEUE] = WAIT_RUNNABLE, [POOL_CPU] = WAIT_RUNNING};

struct totals {
    int64_t wall, cpu, queue, sleeps;
};

// All threads that have had one tid.
struct account {
    uint64_t first_time,
        last_time; // of the readings of the latest; `last_time` is 0 while it lives
    struct thread_clocks first, last;
    struct totals of_earlier;
    bool is_incomplete; // a reading is missing
    struct profile_sample unsampled[POOL_COUNT];

    int64_t seen[POOL_COUNT], estimated[POOL_COUNT], sleeps;
    double factors[POOL_COUNT];
};

struct share_key {
    uint32_t sample, pool;
    pid_t tid;
};

struct wall_clock {
    struct profile *profile;
    uint64_t started_at;
    struct u64map accounts; // by tid
    struct intern shares;   // struct share_key
    VEC(int64_t) estimates; // for each of them
};

struct wall_clock *wall_clock_new(struct profile *profile, uint64_t started_at)
{
    struct wall_clock *clock = NEW(struct wall_clock);
    *clock = (struct wall_clock){.profile = profile, .started_at = started_at};
    return clock;
}

void wall_clock_free(struct wall_clock *clock)
{
    if (!clock)
        return;
    U64MAP_FOREACH (slot, &clock->accounts)
        free(slot->value);
    u64map_free(&clock->accounts);
    intern_free(&clock->shares);
    vec_free(&clock->estimates);
    free(clock);
}

static struct account *account_of(struct wall_clock *clock, pid_t tid)
{
    struct account *account = u64map_get(&clock->accounts, tid);
    if (!account)
        u64map_put(&clock->accounts, tid, account = NEW(struct account));
    return account;
}

static uint64_t life_start(const struct wall_clock *clock, const struct account *account)
{
    return account->first.occasion == CLOCKS_AT_START ? clock->started_at
                                                      : MAX(account->first_time, clock->started_at);
}

// Surveys come a little after the start and the end, and are taken to hold for those.
static struct totals totals_of(const struct wall_clock *clock, const struct account *account,
                               uint64_t stopped_at)
{
    struct totals totals = account->of_earlier;
    uint64_t start = life_start(clock, account), end = MIN(account->last_time, stopped_at);
    if (end <= start || account->last_time <= account->first_time)
        return totals;
    double stretch = (double)(end - start) / (double)(account->last_time - account->first_time);
    const struct thread_clocks *first = &account->first, *last = &account->last;
    totals.wall += (int64_t)(end - start);
    totals.cpu += (int64_t)((double)(int64_t)(last->cpu_time - first->cpu_time) * stretch);
    totals.queue += (int64_t)((double)(int64_t)(last->queue_time - first->queue_time) * stretch);
    totals.sleeps += (int64_t)(last->sleeps - first->sleeps);
    return totals;
}

void wall_clock_read(struct wall_clock *clock, const struct wall_reading *reading)
{
    struct account *account = account_of(clock, reading->tid);
    enum clocks_occasion occasion = reading->clocks.occasion;
    bool is_alive = account->first_time && !account->last_time;
    account->is_incomplete |= is_alive && account->first.birth != reading->clocks.birth;
    for (enum pool pool = 0; pool < POOL_COUNT; pool++)
        account->unsampled[pool] = reading->unsampled[STATE_OF_POOL[pool]];
    if (occasion == CLOCKS_AT_EXIT || occasion == CLOCKS_AT_STOP) {
        account->is_incomplete |= !is_alive;
        account->last_time = reading->time;
        account->last = reading->clocks;
    } else if (!is_alive) {
        account->of_earlier = totals_of(clock, account, UINT64_MAX);
        account->first_time = reading->time;
        account->first = reading->clocks;
        account->last_time = 0;
    }
}

// A thread goes on working for a while after the reading at its exit. That is left as it is.
static struct account *account_for(struct wall_clock *clock, const struct wall_moment *moment)
{
    struct account *account = moment->tid ? account_of(clock, moment->tid) : NULL;
    return account && account->last_time && moment->time > account->last_time ? NULL : account;
}

size_t wall_moment_add(const struct wall_moment *moment, struct profile *profile,
                       uint64_t started_at)
{
    size_t sample =
        profile_add_sample(profile, moment->sample, (int64_t[]){moment->count, moment->value});
    profile_add_moment(profile,
                       (struct profile_moment){.time = (int64_t)(moment->time - started_at),
                                               .span = moment->span,
                                               .count = moment->count,
                                               .value = moment->value,
                                               .sample = sample,
                                               .tid = moment->tid});
    return sample;
}

void wall_clock_add(struct wall_clock *clock, const struct wall_moment *moment)
{
    enum pool pool = POOL_OF_STATE[moment->state];
    struct share_key key = {.sample = wall_moment_add(moment, clock->profile, clock->started_at),
                            .pool = pool,
                            .tid = moment->tid};
    struct account *account = account_for(clock, moment);
    if (!account)
        return;
    account->seen[pool] += moment->span;
    account->estimated[pool] += moment->value - moment->span;
    // The scheduler had counted an earlier sleep by the first reading.
    if (pool == POOL_SLEEP && account->first_time && moment->time >= account->first_time)
        account->sleeps += moment->count;
    if (moment->value == moment->span)
        return;
    uint32_t id = intern_add(&clock->shares, &key, sizeof(key));
    vec_pad_with_zeros(&clock->estimates, intern_count(&clock->shares));
    clock->estimates.items[id] += moment->value - moment->span;
}

// What each pool has beyond the time that was seen. The scheduler's CPU time lacks what interrupts
// and a hypervisor took, so it is used only where sleeps were missed.
static void find_unseen(const struct account *account, struct totals totals,
                        int64_t unseen[POOL_COUNT])
{
    int64_t left = MAX(totals.wall - account->seen[POOL_SLEEP] - account->seen[POOL_QUEUE], 0);
    int64_t wanted[POOL_COUNT] = {[POOL_QUEUE] = totals.queue - account->seen[POOL_QUEUE]};
    // Some kernels do not count the time on a run queue.
    if (!totals.queue)
        wanted[POOL_QUEUE] = account->estimated[POOL_QUEUE];
    if (account->estimated[POOL_SLEEP] || account->sleeps < totals.sleeps)
        wanted[POOL_SLEEP] = left - MAX(wanted[POOL_QUEUE], 0) - totals.cpu;
    for (enum pool pool = 0; pool < POOL_CPU; pool++) {
        bool is_noise = !account->estimated[pool] && wanted[pool] < (int64_t)MIN_UNSAMPLED_WAIT;
        unseen[pool] = is_noise ? 0 : MIN(MAX(wanted[pool], 0), left);
        left -= unseen[pool];
    }
    unseen[POOL_CPU] = left;
}

// Without its totals, all that is known of a thread is that it has no more time than the recording.
static void limit_account(struct account *account, int64_t length)
{
    int64_t room = length, estimated = 0;
    for (enum pool pool = 0; pool < POOL_COUNT; pool++) {
        room -= account->seen[pool];
        estimated += account->estimated[pool];
    }
    room = MAX(room, 0);
    for (enum pool pool = 0; pool < POOL_COUNT; pool++)
        account->factors[pool] = estimated > room ? (double)room / (double)estimated : 1;
}

static void settle_account(struct wall_clock *clock, pid_t tid, struct account *account,
                           uint64_t stopped_at)
{
    if (!account->last_time || account->is_incomplete) {
        limit_account(account, (int64_t)(stopped_at - clock->started_at));
        return;
    }
    int64_t unseen[POOL_COUNT];
    find_unseen(account, totals_of(clock, account, stopped_at), unseen);
    for (enum pool pool = 0; pool < POOL_COUNT; pool++) {
        int64_t estimated = account->estimated[pool];
        account->factors[pool] = estimated ? (double)unseen[pool] / (double)estimated : 1;
        if (!estimated && unseen[pool])
            wall_moment_add(&(struct wall_moment){.time = life_start(clock, account),
                                                  .value = unseen[pool],
                                                  .sample = account->unsampled[pool],
                                                  .tid = tid},
                            clock->profile, clock->started_at);
    }
}

struct change_of_sample {
    int64_t left, estimated; // to give to its moments, and what those have as estimates
};

// The estimates among a sample's moments share its change.
static void change_moments(struct profile *profile, struct change_of_sample *changes)
{
    VEC_FOREACH (moment, &profile->moments)
        changes[moment->sample].estimated += MAX(moment->value - moment->span, 0);
    VEC_FOREACH (moment, &profile->moments) {
        struct change_of_sample *change = &changes[moment->sample];
        int64_t estimate = moment->value - moment->span;
        if (estimate <= 0)
            continue;
        int64_t part = (int64_t)((__int128)change->left * estimate / change->estimated);
        moment->value += part;
        change->left -= part;
        change->estimated -= estimate;
    }
}

void wall_clock_settle(struct wall_clock *clock, uint64_t stopped_at)
{
    struct profile *profile = clock->profile;
    U64MAP_FOREACH (slot, &clock->accounts)
        settle_account(clock, (pid_t)slot->key, slot->value, stopped_at);
    AUTO_FREE struct change_of_sample *changes =
        xcalloc(profile_sample_count(profile), sizeof(*changes));
    for (size_t i = 0; i < intern_count(&clock->shares); i++) {
        const struct share_key *key = intern_bytes(&clock->shares, i);
        double factor = account_of(clock, key->tid)->factors[key->pool];
        int64_t change = (int64_t)((double)clock->estimates.items[i] * (factor - 1));
        profile_values(profile, key->sample)[1] += change;
        changes[key->sample].left += change;
    }
    change_moments(profile, changes);
}
