#include "recorder/service_names.h"

#include <xxhash.h>

#include "base/random.h"
#include "base/text.h"
#include "base/u64map.h"

// Past this many that are still saving up for their names, the poorer ones start again.
#define MAX_WAITING 4096
#define SWEEP_PERIOD MINUTE
// For events that have no duration, such as those of a probe on a function's entry.
#define TIME_OF_EVENT MILLISECOND

struct service {
    uint64_t time, seen_at;
    bool is_unit, is_named;
};

struct service_names {
    struct u64map services; // by the hash of the name
    uint64_t seed;
    size_t named_units, named_executables;
    uint64_t now, next_sweep;
    uint64_t poverty_line;
};

struct service_names *service_names_new(void)
{
    struct service_names *names = NEW(struct service_names);
    names->seed = random_u64();
    return names;
}

void service_names_free(struct service_names *names)
{
    U64MAP_FOREACH (slot, &names->services)
        free(slot->value);
    u64map_free(&names->services);
    free(names);
}

static uint64_t key_of(const struct service_names *names, const char *name)
{
    return XXH3_64bits_withSeed(name, strlen(name), names->seed);
}

static size_t *named_count(struct service_names *names, const struct service *service)
{
    return service->is_unit ? &names->named_units : &names->named_executables;
}

static bool drop_if_idle(void *value, void *context)
{
    struct service_names *names = context;
    struct service *service = value;
    if (names->now - service->seen_at < NAME_IDLE_TIME)
        return false;
    *named_count(names, service) -= service->is_named;
    free(service);
    return true;
}

static bool drop_if_poor(void *value, void *context)
{
    struct service *service = value;
    if (service->is_named || service->time > ((struct service_names *)context)->poverty_line)
        return false;
    free(service);
    return true;
}

static void sweep(struct service_names *names)
{
    if (names->now >= names->next_sweep) {
        u64map_filter(&names->services, drop_if_idle, names);
        names->next_sweep = names->now + SWEEP_PERIOD;
    }
    size_t waiting = names->services.count - names->named_units - names->named_executables;
    if (waiting <= MAX_WAITING)
        return;
    // At most half can have more than twice the mean.
    uint64_t total = 0;
    U64MAP_FOREACH (slot, &names->services) {
        const struct service *service = slot->value;
        total += service->is_named ? 0 : service->time;
    }
    names->poverty_line = total / waiting * 2;
    u64map_filter(&names->services, drop_if_poor, names);
}

static struct service *service_of(struct service_names *names, const struct process_labels *labels)
{
    uint64_t key = key_of(names, label_list_find(&labels->list, SERVICE_LABEL));
    struct service *service = u64map_get(&names->services, key);
    if (!service) {
        service = NEW(struct service);
        service->is_unit = labels->is_unit;
        u64map_put(&names->services, key, service);
    }
    return service;
}

static bool can_pay(const struct service *service, size_t named)
{
    size_t free_names = service->is_unit ? FREE_UNIT_NAMES : FREE_EXECUTABLE_NAMES;
    return named < free_names ||
           service->time >> (named - free_names) / NAMES_PER_PRICE_STEP >= NAME_PRICE;
}

void service_names_count(struct service_names *names, const struct batch *batch, uint64_t now)
{
    names->now = now;
    sweep(names);
    AUTO_FREE uint64_t *times = xcalloc(intern_count(&batch->threads), sizeof(*times));
    for (size_t i = 0; i < intern_count(&batch->samples); i++) {
        const int64_t *values = batch->values.items[i].values;
        times[batch_sample(batch, i)->thread] +=
            values[1] > 0 ? (uint64_t)values[1] : values[0] * TIME_OF_EVENT;
    }
    for (size_t i = 0; i < intern_count(&batch->threads); i++) {
        struct service *service = service_of(names, batch_thread(batch, i)->labels);
        service->time += times[i];
        service->seen_at = now;
        if (!service->is_named && can_pay(service, *named_count(names, service))) {
            service->is_named = true;
            ++*named_count(names, service);
        }
    }
}

const char *service_names_shown(const struct service_names *names, const char *name)
{
    const struct service *service = u64map_get(&names->services, key_of(names, name));
    return (service && service->is_named) || text_equal(name, KERNEL_SERVICE) ? name
                                                                              : OTHER_SERVICE;
}
