#include "output/store_step.h"

#include "base/clock.h"
#include "base/trace_id.h"
#include "profile/profile.h"

// Coarsest first. Each length divides the hour, which readers rely on. Samples with the ids of
// spans do not add up, so those go before many files are merged.
static const struct store_step steps[] = {
    {.length = HOUR,
     .age = DAY,
     .dropped_labels = (const char *const[]){"pid", TRACE_ID_LABEL, SPAN_ID_LABEL, NULL},
     .kept_program_labels = (const char *const[]){PROFILE_VERSION_LABEL, NULL}},
    {.length = 10 * MINUTE,
     .age = 6 * HOUR,
     .dropped_labels = (const char *const[]){TRACE_ID_LABEL, SPAN_ID_LABEL, NULL}},
    {.length = MINUTE, .age = HOUR},
};
#define FINEST (&steps[ARRAY_SIZE(steps) - 1])

const struct store_step *store_step_due(const struct store_entry *entry, uint64_t age)
{
    uint64_t now = entry->start + entry->duration + age;
    for (const struct store_step *step = steps; step <= FINEST; step++) {
        uint64_t end = (entry->start / step->length + 1) * step->length;
        if (entry->step < step->length && now >= end + step->age)
            return step;
    }
    return NULL;
}

uint64_t store_step_reached(const struct store_entry *entry, uint64_t age)
{
    const struct store_step *step = store_step_due(entry, age) ?: FINEST;
    while (step > steps && step->length < entry->step)
        step--;
    return step->length;
}

uint64_t store_steps_within(uint64_t max_age)
{
    uint64_t count = 0;
    for (const struct store_step *step = steps; step <= FINEST; step++) {
        uint64_t from = step == FINEST ? 0 : step->age;
        uint64_t until = step == steps ? max_age : MIN(max_age, step[-1].age + step[-1].length);
        count += until > from ? (until - from) / step->length + 1 : 0;
    }
    return MAX(count, 1);
}

const struct store_step *store_step_coarsest(void)
{
    return steps;
}
