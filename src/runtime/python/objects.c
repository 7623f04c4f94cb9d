#include "runtime/python/objects.h"

#include "base/text.h"

// Programs that make classes as they go have more, and those are looked at again.
#define MAX_KNOWN_TYPES 4096
#define MAX_BASES 8
#define MAX_TYPE_NAME 32
#define MAX_KEY 32
#define KEYS_AT_ONCE 64
#define WORD sizeof(uint64_t)

static const struct {
    const char *name;
    enum python_kind kind;
} type_kinds[] = {
    {"int", PY_INT},
    {"str", PY_STRING},
    {"dict", PY_DICT},
    {"set", PY_SET},
    {"module", PY_MODULE},
    {"code", PY_CODE},
    {"function", PY_FUNCTION},
    {"method", PY_METHOD},
    {"functools.partial", PY_PARTIAL},
    {"coroutine", PY_COROUTINE},
    {"async_generator", PY_COROUTINE},
    {"generator", PY_GENERATOR},
    {"coroutine_wrapper", PY_WRAPPER},
    {"async_generator_asend", PY_WRAPPER},
    {"async_generator_athrow", PY_WRAPPER},
    {"anext_awaitable", PY_WRAPPER},
    {"_asyncio.Future", PY_FUTURE},
    {"_asyncio.Task", PY_TASK},
};

void python_objects_free(struct python_objects *objects)
{
    u64map_free(&objects->kinds);
    vec_free(&objects->memory.witnesses);
}

// 0 for what is no type.
static enum python_kind classify(struct python_objects *objects, uint64_t type)
{
    for (int depth = 0; depth < MAX_BASES && type; depth++) {
        char name[MAX_TYPE_NAME];
        uint64_t text = python_get(objects, type, PY_TYPE_NAME);
        if (!text || !*remote_string(objects->memory.remote, text, name, sizeof(name)))
            return 0;
        for (size_t i = 0; i < ARRAY_SIZE(type_kinds); i++) {
            if (text_equal(name, type_kinds[i].name))
                return type_kinds[i].kind;
        }
        type = python_get(objects, type, PY_TYPE_BASE);
    }
    return PY_OTHER;
}

static uint64_t type_of(struct python_objects *objects, uint64_t object)
{
    return object % WORD ? 0 : python_get(objects, object - WORD, 0);
}

enum python_kind python_kind_of(struct python_objects *objects, uint64_t object)
{
    uint64_t type = type_of(objects, object);
    uintptr_t kind = type ? (uintptr_t)u64map_get(&objects->kinds, type) : PY_OTHER;
    if (!kind && (kind = classify(objects, type))) {
        if (objects->kinds.count == MAX_KNOWN_TYPES)
            u64map_free(&objects->kinds);
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the map holds only pointers
        u64map_put(&objects->kinds, type, (void *)kind);
    }
    return kind ?: PY_OTHER;
}

const char *python_text(struct python_objects *objects, uint64_t string, bool is_watched, char *out,
                        size_t size)
{
    const struct python_layout *layout = &objects->process.layout;
    struct remote_cache *memory = &objects->memory;
    __auto_type read = is_watched ? remote_cache_watch : remote_cache_word;
    *out = '\0';
    if (python_kind_of(objects, string) != PY_STRING)
        return out;
    uint64_t state =
        remote_cache_word(memory, string + layout->string_state) >> layout->string_kind_bit;
    unsigned width = state & 7;
    bool is_compact = state & 8, is_ascii = state & 16;
    if (!is_compact || (width != 1 && width != 2 && width != 4))
        return out;
    uint64_t words[MAX_PYTHON_STRING / WORD];
    size_t room = MIN((size - 1) / 2, sizeof(words)) / width;
    size_t length = MIN(read(memory, string + layout->object_length), room) * width;
    for (size_t i = 0; i * WORD < length; i++)
        words[i] = read(memory,
                        string + (is_ascii ? layout->ascii_data : layout->compact_data) + i * WORD);
    utf8_from_characters(reader_of(words, length), width, out);
    return out;
}

struct python_slots python_tuple_items(struct python_objects *objects, uint64_t tuple)
{
    return (struct python_slots){python_field(objects, tuple, objects->process.objects.tuple_items),
                                 tuple ? python_get(objects, tuple, PY_LENGTH) : 0, WORD};
}

struct python_slots python_set_items(struct python_objects *objects, uint64_t set)
{
    return (struct python_slots){python_get(objects, set, PY_SET_TABLE),
                                 python_get(objects, set, PY_SET_MASK) + 1, 2 * WORD};
}

// The value of each entry follows its key.
static struct python_slots keys_of(struct python_objects *objects, uint64_t dict)
{
    struct remote_cache *memory = &objects->memory;
    uint64_t keys = python_get(objects, dict, PY_DICT_KEYS);
    uint64_t shape = remote_cache_word(memory, keys + WORD);
    if (objects->process.minor < 11) {
        uint64_t index_size = shape <= UINT8_MAX ? 1 : shape <= UINT16_MAX ? 2 : 4;
        return (struct python_slots){keys + PY_OLD_KEYS_INDEXES + shape * index_size + WORD,
                                     remote_cache_word(memory, keys + PY_OLD_KEYS_INDEXES - WORD),
                                     3 * WORD};
    }
    // Its bytes are the logarithms of the slots and of their size in all, and the kind of keys.
    uint64_t entries = keys + PY_KEYS_INDEXES + (1ULL << (shape >> 8 & 63));
    bool has_hashes = !(shape >> 16 & UINT8_MAX);
    return (struct python_slots){entries + has_hashes * WORD,
                                 remote_cache_word(memory, keys + PY_KEYS_INDEXES - WORD),
                                 (2 + has_hashes) * WORD};
}

uint64_t python_look_up(struct python_objects *objects, uint64_t dict, const char *key,
                        size_t limit)
{
    struct remote_cache *memory = &objects->memory;
    if (python_kind_of(objects, dict) != PY_DICT || python_get(objects, dict, PY_DICT_VALUES))
        return 0;
    struct python_slots keys = keys_of(objects, dict);
    limit = MIN(limit, keys.count);
    for (size_t i = 0; i < limit; i++) {
        uint64_t slot = python_slot(keys, keys.count - 1 - i);
        for (size_t ahead = 0; i % KEYS_AT_ONCE == 0 && ahead < MIN(KEYS_AT_ONCE, limit - i);
             ahead++)
            remote_cache_expect(memory, remote_cache_word(memory, slot - ahead * keys.stride));
        char text[2 * MAX_KEY + 1];
        if (text_equal(
                python_text(objects, remote_cache_word(memory, slot), false, text, sizeof(text)),
                key))
            return remote_cache_word(memory, slot + WORD);
    }
    return 0;
}

static struct python_slots values_of(struct python_objects *objects, uint64_t dict)
{
    if (python_kind_of(objects, dict) != PY_DICT)
        return (struct python_slots){0};
    struct python_slots keys = keys_of(objects, dict);
    uint64_t apart = python_get(objects, dict, PY_DICT_VALUES);
    if (!apart)
        return (struct python_slots){keys.first + WORD, keys.count, keys.stride};
    return (struct python_slots){apart + (objects->process.minor >= 13 ? WORD : 0), keys.count,
                                 WORD};
}

struct python_slots python_attributes(struct python_objects *objects, uint64_t instance)
{
    struct remote_cache *memory = &objects->memory;
    unsigned minor = objects->process.minor;
    if (minor < 11) {
        uint64_t at = python_get(objects, type_of(objects, instance), PY_TYPE_DICT_OFFSET);
        return values_of(objects, remote_cache_word(memory, instance + at));
    }
    uint64_t dict = remote_cache_word(memory, instance - objects->process.objects.dict_before);
    // In 3.12 that word points either at a dict, or just before the values.
    if (dict && dict % 2 == 0)
        return values_of(objects, dict);
    if (minor >= 13) {
        uint8_t capacity = python_get(objects, instance, 0);
        return (struct python_slots){python_field(objects, instance, WORD), capacity, WORD};
    }
    uint64_t values = minor == 12 ? dict + 1 : remote_cache_word(memory, instance - 4 * WORD);
    return (struct python_slots){values, (uint8_t)remote_cache_word(memory, values - 2), WORD};
}
