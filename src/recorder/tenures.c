#include "recorder/tenures.h"

#include "base/clock.h"

// Those that have ended are kept for at least one of these, and at most for two. That is longer
// than a sample waits for a poll.
#define GENERATION_TIME (2 * SECOND)
#define GENERATION_SIZE (32 * KIB)
#define MAX_SEARCHED 256

static void free_past(struct past_tenures *past)
{
    vec_free(&past->list);
    u64map_free(&past->newest);
}

void tenures_free(struct tenures *tenures)
{
    U64MAP_FOREACH (slot, &tenures->lasting)
        free(slot->value);
    u64map_free(&tenures->lasting);
    free_past(&tenures->recent);
    free_past(&tenures->older);
}

void tenures_begin(struct tenures *tenures, uint64_t address, struct tenure tenure)
{
    free(u64map_put(&tenures->lasting, address, xmemdup(&tenure, sizeof(tenure))));
}

void tenures_end(struct tenures *tenures, uint64_t address, uint64_t until)
{
    AUTO_FREE struct tenure *ended = u64map_remove(&tenures->lasting, address);
    struct past_tenures *recent = &tenures->recent;
    if (!ended)
        return;
    if (until > recent->began_at + GENERATION_TIME || recent->list.count == GENERATION_SIZE) {
        free_past(&tenures->older);
        tenures->older = *recent;
        *recent = (struct past_tenures){.began_at = until};
    }
    ended->until = until;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the map holds only pointers
    ended->older =
        (uintptr_t)u64map_put(&recent->newest, address, (void *)(recent->list.count + 1));
    vec_push(&recent->list, *ended);
}

static const struct tenure *find_past(const struct past_tenures *past, uint64_t address,
                                      uint64_t first, uint64_t last)
{
    uintptr_t next = (uintptr_t)u64map_get(&past->newest, address);
    for (size_t i = 0; next && i < MAX_SEARCHED; i++) {
        const struct tenure *tenure = &past->list.items[next - 1];
        if (tenure->from <= last)
            return tenure->until >= first ? tenure : NULL;
        next = tenure->older;
    }
    return NULL;
}

const struct tenure *tenures_find(const struct tenures *tenures, uint64_t address, uint64_t first,
                                  uint64_t last, uint64_t last_poll)
{
    const struct tenure *lasting = u64map_get(&tenures->lasting, address);
    if (lasting && lasting->from <= last)
        return last_poll >= first ? lasting : NULL;
    return find_past(&tenures->recent, address, first, last)
               ?: find_past(&tenures->older, address, first, last);
}
