#include "recorder/task_waits.h"

#include "base/clock.h"
#include "profile/profile.h"

// When more waits end at once, those that are alike in all but their goroutine share a moment.
#define MANY_ENDINGS 1024
// For the waits of all processes. Later ones go without their program's labels.
#define MAX_LABEL_MEMORY (32 * MIB)
// A child's first poll comes well within this time of its parent's last poll before the fork.
#define MAX_FORK_AGE (2 * SECOND)

typedef VEC(struct task_wait) wait_list;

static void drop_labels(struct task_waits *waits, struct task_wait *wait)
{
    waits->store->label_memory -= wait->labels_size;
    wait->labels_size = 0;
    free(TAKE_PTR(wait->labels));
}

void task_waits_free(struct task_waits *waits)
{
    VEC_FOREACH (wait, &waits->slots)
        drop_labels(waits, wait);
    vec_free(&waits->slots);
    u64map_free(&waits->stacks);
    tenures_free(&waits->tenures);
}

// ---- Into the batch ----

static int compare_labels(const struct task_wait *wait, const char *labels, size_t size)
{
    return COMPARE(wait->labels_size, size) ?: size ? memcmp(wait->labels, labels, size) : 0;
}

static int by_likeness(const void *first, const void *second)
{
    const struct task_wait *a = first, *b = second;
    return COMPARE(a->stack, b->stack) ?: COMPARE(a->name, b->name) ?: COMPARE(a->state, b->state)
        ?: COMPARE(a->since, b->since) ?: compare_labels(a, b->labels, b->labels_size);
}

static void add_moment(struct task_waits *waits, const struct task_wait *wait, int64_t count,
                       const location_ids *frames, uint64_t until)
{
    struct batch *batch = tally_batch(waits->tally, KIND_WALL);
    struct own_labels labels;
    own_labels_clear(&labels);
    if (wait->labels)
        memcpy(labels.bytes, wait->labels, labels.size = wait->labels_size);
    own_labels_add(&labels, PROFILE_TASK_LABEL, task_store_name(waits->store, wait->name));
    struct batch_sample sample =
        *batch_sample(batch, batch_add_labelled_stack(batch, &waits->thread, &labels, frames->items,
                                                      frames->count));
    sample.tag = wait->state;
    int64_t span = (int64_t)(until - wait->since);
    // Only goroutines have frames in the program.
    batch_add_moment(
        batch, (struct batch_moment){.time = wait->since,
                                     .span = span,
                                     .count = count,
                                     .value = count * span,
                                     .goroutine = count == 1 && waits->code ? wait->address : 0,
                                     .sample = batch_intern_sample(batch, &sample)});
    tally_count(waits->tally, KIND_WALL, task_store_ending(waits->store, wait->stack));
}

// Takes their labels.
static void add_moments(struct task_waits *waits, wait_list *ended, uint64_t until)
{
    AUTO_FREE location_ids frames = {0};
    uint32_t listed = NO_TASK_STACK;
    bool merges = ended->count > MANY_ENDINGS;
    vec_sort(ended, by_likeness);
    for (size_t first = 0, count; first < ended->count; first += count) {
        const struct task_wait *wait = &ended->items[first];
        for (count = 1; merges && first + count < ended->count && !by_likeness(wait, wait + count);)
            count++;
        if (wait->since >= until)
            continue;
        if (wait->stack != listed)
            task_store_list(waits->store, listed = wait->stack, waits->code, waits->thread.pid,
                            tally_batch(waits->tally, KIND_WALL), &frames);
        add_moment(waits, wait, (int64_t)count, &frames, until);
    }
    VEC_FOREACH (wait, ended)
        drop_labels(waits, wait);
}

static void end_wait(struct task_wait *wait, wait_list *ended)
{
    if (wait->stack != NO_TASK_STACK)
        vec_push(ended, *wait);
    *wait = (struct task_wait){.address = wait->address, .name = wait->name};
}

void task_waits_end(struct task_waits *waits, uint64_t time)
{
    AUTO_FREE wait_list ended = {0};
    VEC_FOREACH (wait, &waits->slots)
        end_wait(wait, &ended);
    add_moments(waits, &ended, time);
}

// ---- From a poll ----

void task_waits_learn(struct task_waits *waits, uint64_t key, uint32_t stack)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the map holds only pointers
    u64map_put(&waits->stacks, key, (void *)((uintptr_t)stack + 1));
}

static uint32_t stack_of(const struct task_waits *waits, uint64_t key)
{
    uintptr_t known = key ? (uintptr_t)u64map_get(&waits->stacks, key) : 0;
    return known ? known - 1 : NO_TASK_STACK;
}

const struct tenure *task_waits_identify(const struct task_waits *waits, uint64_t address,
                                         uint64_t first, uint64_t last)
{
    return tenures_find(&waits->tenures, address, first, last, waits->poll_began);
}

// Returns whether the task is still the same, though others may await it now.
static bool renew(struct task_waits *waits, const struct task_poll *poll,
                  const struct task_change *change, struct tenure *tenure)
{
    const struct task_wait *wait = &waits->slots.items[change->slot];
    const char *name = intern_bytes(&poll->texts, change->name);
    *tenure = (struct tenure){.from = poll->ended,
                              .name = task_store_add_name(waits->store, name, &waits->name_count),
                              .awaiters = stack_of(waits, change->awaiters)};
    tenures_begin(&waits->tenures, change->address, *tenure);
    return wait->address == change->address && wait->name == tenure->name;
}

static void apply(struct task_waits *waits, const struct task_poll *poll,
                  const struct task_change *change, uint64_t time, wait_list *ended)
{
    struct task_wait *wait = &waits->slots.items[change->slot];
    struct task_wait next = {.address = change->state == TASK_ABSENT ? 0 : change->address,
                             .since = time,
                             .stack = stack_of(waits, change->stack),
                             .name = wait->name,
                             .state =
                                 change->state == TASK_RUNNABLE ? WAIT_RUNNABLE : WAIT_SLEEPING};
    struct tenure tenure = {.name = wait->name};
    bool is_same_task = !change->is_new || renew(waits, poll, change, &tenure);
    next.name = tenure.name;
    bool has_labels = change->labels != INTERN_NONE && next.stack != NO_TASK_STACK &&
                      waits->store->label_memory < MAX_LABEL_MEMORY;
    const char *labels = has_labels ? intern_bytes(&poll->texts, change->labels) : NULL;
    next.labels_size = has_labels ? intern_size(&poll->texts, change->labels) : 0;
    if (is_same_task && next.address && next.stack == wait->stack && next.state == wait->state &&
        !compare_labels(wait, labels, next.labels_size))
        return;
    end_wait(wait, ended);
    next.labels = labels ? xmemdup(labels, next.labels_size) : NULL;
    waits->store->label_memory += next.labels_size;
    *wait = next;
}

static void hide_inherited(struct task_waits *waits, const struct task_waits *parent)
{
    VEC_FOREACH (wait, &waits->slots) {
        const struct tenure *original = task_waits_identify(
            parent, wait->address, waits->met_at - MIN(waits->met_at, MAX_FORK_AGE), waits->met_at);
        if (original && original->name == wait->name) {
            drop_labels(waits, wait);
            wait->stack = NO_TASK_STACK;
        }
    }
}

void task_waits_apply(struct task_waits *waits, const struct task_poll *poll,
                      const struct task_waits *parent)
{
    uint64_t time =
        waits->poll_began
            ? (waits->poll_began / 2 + waits->poll_ended / 2 + poll->began / 2 + poll->ended / 2) /
                  2
            : waits->met_at;
    // An address may have gone from one slot to another.
    VEC_FOREACH (change, &poll->changes) {
        vec_pad_with_zeros(&waits->slots, change->slot + 1);
        uint64_t address = waits->slots.items[change->slot].address;
        if (address && (change->is_new || change->state == TASK_ABSENT))
            tenures_end(&waits->tenures, address, waits->poll_began);
    }
    AUTO_FREE wait_list ended = {0};
    VEC_FOREACH (change, &poll->changes)
        apply(waits, poll, change, time, &ended);
    add_moments(waits, &ended, time);
    if (parent)
        hide_inherited(waits, parent);
    waits->poll_began = poll->began;
    waits->poll_ended = poll->ended;
}
