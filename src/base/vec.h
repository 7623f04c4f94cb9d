// A growable array. A zeroed one is empty. Growth moves the items.
#pragma once

#include <string.h>

#include "base/alloc.h"

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

void *vec_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
    __attribute__((returns_nonnull));

// Makes room for `extra` more items.
#define vec_reserve(vec, extra)                                                                    \
    do {                                                                                           \
        size_t needed_ = (vec)->count + (extra);                                                   \
        if (needed_ > (vec)->capacity || !(vec)->items)                                            \
            (vec)->items =                                                                         \
                vec_grow((vec)->items, &(vec)->capacity, needed_, sizeof(*(vec)->items));          \
    } while (0)

#define vec_push(vec, ...)                                                                         \
    do {                                                                                           \
        __typeof__(*(vec)->items) pushed_ = __VA_ARGS__;                                           \
        vec_reserve(vec, 1);                                                                       \
        (vec)->items[(vec)->count++] = pushed_;                                                    \
    } while (0)

// Replaces `removed` items at `position` with `added` items from `source`, which lies elsewhere.
#define vec_splice(vec, position, removed, source, added)                                          \
    do {                                                                                           \
        size_t at_ = (position), removed_ = (removed), added_ = (added);                           \
        vec_reserve(vec, added_);                                                                  \
        vec_move((vec)->items + at_, sizeof(*(vec)->items), removed_, (source), added_,            \
                 (vec)->count - at_ - removed_);                                                   \
        (vec)->count = (vec)->count + added_ - removed_;                                           \
    } while (0)

#define vec_append(vec, source, added) vec_splice(vec, (vec)->count, 0, source, added)

// Replaces the contents with `size` zeroed items.
#define vec_reset_to_zeros(vec, size)                                                              \
    do {                                                                                           \
        size_t size_ = (size);                                                                     \
        (vec)->count = 0;                                                                          \
        vec_reserve(vec, size_);                                                                   \
        memset((vec)->items, 0, size_ * sizeof(*(vec)->items));                                    \
        (vec)->count = size_;                                                                      \
    } while (0)

// Adds zeroed items until there are at least `size`.
#define vec_pad_with_zeros(vec, size)                                                              \
    do {                                                                                           \
        size_t size_ = (size), more_ = size_ > (vec)->count ? size_ - (vec)->count : 0;            \
        vec_reserve(vec, more_);                                                                   \
        memset((vec)->items + (vec)->count, 0, more_ * sizeof(*(vec)->items));                     \
        (vec)->count += more_;                                                                     \
    } while (0)

#define vec_sort(vec, compare)                                                                     \
    do {                                                                                           \
        if ((vec)->count > 1)                                                                      \
            qsort((vec)->items, (vec)->count, sizeof(*(vec)->items), compare);                     \
    } while (0)

// Gives back the room that is not in use.
#define vec_shrink(vec)                                                                            \
    do {                                                                                           \
        if ((vec)->count) {                                                                        \
            (vec)->items = xreallocarray((vec)->items, (vec)->count, sizeof(*(vec)->items));       \
            (vec)->capacity = (vec)->count;                                                        \
        }                                                                                          \
    } while (0)

#define vec_free(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

// `item` points at each item in turn.
#define VEC_FOREACH(item, vec)                                                                     \
    for (__typeof__((vec)->items + 0)(item) = (vec)->items;                                        \
         (item) && (item) < (vec)->items + (vec)->count; (item)++)

// For a local VEC: frees the items, which are its first member, when it goes out of scope.
#define AUTO_VEC(type) AUTO_FREE VEC(type)

// A binary search: how many of the indexes below `count` meet the condition, given that all which
// do come first. The condition is an expression in `index`.
#define COUNT_LEADING(index, count, condition)                                                     \
    ({                                                                                             \
        size_t low_ = 0, high_ = (count);                                                          \
        while (low_ < high_) {                                                                     \
            size_t index = low_ + (high_ - low_) / 2; /* NOLINT(bugprone-macro-parentheses) */     \
            if (condition)                                                                         \
                low_ = (index) + 1;                                                                \
            else                                                                                   \
                high_ = (index);                                                                   \
        }                                                                                          \
        low_;                                                                                      \
    })

// For qsort's comparison functions.
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline void vec_move(void *at, size_t item_size, size_t removed, const void *source,
                            size_t added, size_t following)
{
    if (following)
        memmove((char *)at + added * item_size, (char *)at + removed * item_size,
                following * item_size);
    if (added && source)
        memcpy(at, source, added * item_size);
}

typedef VEC(char *) string_list;
// Frees the strings too.
void string_list_free(string_list *list);
