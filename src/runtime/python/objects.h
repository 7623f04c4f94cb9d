// Reads the objects of a running CPython from an errand. Any address is accepted, and what is no
// such object reads as empty.
#pragma once

#include "base/u64map.h"
#include "runtime/python/layout.h"
#include "runtime/remote_cache.h"

// A subclass is of its base's kind.
enum python_kind {
    PY_OTHER = 1,
    PY_INT,
    PY_STRING,
    PY_DICT,
    PY_SET,
    PY_MODULE,
    PY_CODE,
    PY_FUNCTION,
    PY_METHOD,
    PY_PARTIAL,
    PY_COROUTINE, // or an asynchronous generator, which is suspended only in an await, too
    PY_GENERATOR,
    PY_WRAPPER, // whose first field is what it awaits
    PY_FUTURE,
    PY_TASK,
};

struct python_process {
    unsigned minor;
    uint64_t runtime; // the address of _PyRuntime
    struct python_layout layout;
    struct python_object_layout objects;
};

struct python_objects {
    struct python_process process;
    struct u64map kinds; // by type
    struct remote_cache memory;
};

// Words that lie at equal distances.
struct python_slots {
    uint64_t first, count, stride;
};

static inline uint64_t python_slot(struct python_slots slots, size_t index)
{
    return slots.first + index * slots.stride;
}

// The address of a field, which is one of enum python_field.
static inline uint64_t python_field(const struct python_objects *objects, uint64_t object,
                                    size_t field)
{
    return object + objects->process.layout.object_length + field;
}

static inline uint64_t python_get(struct python_objects *objects, uint64_t object, size_t field)
{
    return remote_cache_word(&objects->memory, python_field(objects, object, field));
}

void python_objects_free(struct python_objects *objects);

enum python_kind python_kind_of(struct python_objects *objects, uint64_t object);
// As much as fits, in UTF-8, or "". If it `is_watched`, its words become witnesses.
const char *python_text(struct python_objects *objects, uint64_t string, bool is_watched, char *out,
                        size_t size);
struct python_slots python_tuple_items(struct python_objects *objects, uint64_t tuple);
struct python_slots python_set_items(struct python_objects *objects, uint64_t set);
// Of an instance of a plain class. Some may be NULL.
struct python_slots python_attributes(struct python_objects *objects, uint64_t instance);
// The value of a key among the newest `limit` of a dict's own entries, or 0.
uint64_t python_look_up(struct python_objects *objects, uint64_t dict, const char *key,
                        size_t limit);
