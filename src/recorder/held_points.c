#include "recorder/held_points.h"

#include <assert.h>

void holder_unref(struct holder *holder)
{
    if (!--holder->references)
        free(holder);
}

void held_points_free(held_points *points)
{
    VEC_FOREACH (point, points)
        holder_unref(point->holder);
    vec_free(points);
}

struct index_range {
    size_t first, count;
};

static struct index_range find(const held_points *points, uint64_t address, uint64_t size)
{
    size_t first = COUNT_LEADING(i, points->count, points->items[i].address < address);
    const struct held_point *rest = points->items + first;
    return (struct index_range){
        first, COUNT_LEADING(i, points->count - first, rest[i].address - address < size)};
}

// Returns where the caller is to put `count` points, in place of those in the range.
static struct held_point *replace(held_points *points, uint64_t address, uint64_t size,
                                  size_t count)
{
    vec_reserve(points, count);
    struct index_range old = find(points, address, size);
    for (size_t i = 0; i < old.count; i++)
        holder_unref(points->items[old.first + i].holder);
    if (old.count != count)
        vec_splice(points, old.first, old.count, NULL, count);
    return points->items + old.first;
}

void held_points_add(held_points *points, struct holder *holder, uint64_t address, uint64_t span,
                     size_t count, uint64_t bytes)
{
    assert(count && count <= span);
    uint64_t start = address & -span, step = span / count;
    struct held_point *added = replace(points, start, span, count);
    for (size_t i = 0; i < count; i++)
        added[i] = (struct held_point){.address = start + i * step + address % step,
                                       .bytes = bytes / count + (i < bytes % count),
                                       .holder = holder};
    holder->references += count;
}

void held_points_remove(held_points *points, uint64_t address, uint64_t size)
{
    if (points->count)
        replace(points, address, size, 0);
}

void held_points_move(held_points *points, uint64_t address, uint64_t size, uint64_t new_address)
{
    if (!points->count)
        return;
    struct index_range old = find(points, address, size);
    AUTO_VEC(struct held_point) moved = {0};
    vec_append(&moved, points->items + old.first, old.count);
    vec_splice(points, old.first, old.count, NULL, 0);
    struct held_point *to = replace(points, new_address, size, moved.count);
    VEC_FOREACH (point, &moved) {
        point->address += new_address - address;
        *to++ = *point;
    }
}

static uint64_t throw_dice(uint64_t *dice, uint64_t sides)
{
    *dice = *dice * 6364136223846793005ULL + 1442695040888963407ULL;
    return (unsigned __int128)*dice * sides >> 64;
}

void held_points_thin(held_points *points, size_t count, uint64_t *dice)
{
    assert(count >= 8);
    if (points->count <= count)
        return;
    uint64_t total = 0;
    VEC_FOREACH (point, points)
        total += point->bytes;
    // Any two neighbours that are left weigh more than this.
    uint64_t most = total / (count / 2 - 1) + 1;
    struct held_point *last = points->items;
    for (size_t i = 1; i < points->count; i++) {
        struct held_point next = points->items[i];
        uint64_t bytes = last->bytes + next.bytes;
        if (bytes > most) {
            *++last = next;
            continue;
        }
        bool stays = throw_dice(dice, bytes) < last->bytes;
        holder_unref(stays ? next.holder : last->holder);
        *last = stays ? *last : next;
        last->bytes = bytes;
    }
    points->count = last + 1 - points->items;
}
