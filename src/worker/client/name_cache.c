#include "worker/client/name_cache.h"

#include <inttypes.h>

#include "base/text.h"
#include "profile/display.h"
#include "symbol/frame.h"

struct cached_frame {
    uint32_t name, system_name, file; // in the pool
    struct names_frame numbers;
};

static void recount(struct name_cache *cache, struct named_file *file)
{
    cache->memory -= file->memory;
    file->memory = sizeof(*file) + intern_memory(&file->pool) + file->plain_text.capacity +
                   file->plain.capacity * sizeof(uint32_t) +
                   file->ranges.capacity * sizeof(struct named_range);
    cache->memory += file->memory;
}

static void renew_version(struct name_cache *cache, struct named_file *file)
{
    file->version = cache->last_version = cache->last_version % UINT32_MAX + 1;
}

void name_cache_clear(struct name_cache *cache, struct named_file *file)
{
    renew_version(cache, file);
    cache->range_count -= file->ranges.count;
    vec_free(&file->ranges);
    intern_free(&file->pool);
    vec_free(&file->plain);
    buffer_free(&file->plain_text);
    recount(cache, file);
}

static void drop(struct name_cache *cache, struct named_file *file)
{
    name_cache_clear(cache, file);
    cache->memory -= file->memory;
    free(file->awaited);
    free(file);
}

void name_cache_free(struct name_cache *cache)
{
    U64MAP_FOREACH (slot, &cache->files)
        drop(cache, slot->value);
    u64map_free(&cache->files);
}

static int by_last_use(const void *a, const void *b)
{
    return COMPARE((*(struct named_file *const *)a)->last_use,
                   (*(struct named_file *const *)b)->last_use);
}

// Frees a quarter of the budget at once, so that sorting is rare.
static void evict(struct name_cache *cache, const struct named_file *current)
{
    AUTO_VEC(struct named_file *) files = {0};
    U64MAP_FOREACH (slot, &cache->files)
        vec_push(&files, slot->value);
    vec_sort(&files, by_last_use);
    VEC_FOREACH (file, &files) {
        if (cache->memory <= cache->budget / 4 * 3)
            break;
        if (*file != current)
            drop(cache, u64map_remove(&cache->files, (*file)->id));
    }
}

struct named_file *name_cache_use(struct name_cache *cache, uint64_t id)
{
    struct named_file *file = u64map_get(&cache->files, id);
    if (!file) {
        file = NEW(struct named_file);
        file->id = id;
        renew_version(cache, file);
        u64map_put(&cache->files, id, file);
        recount(cache, file);
    }
    file->last_use = ++cache->clock;
    if (cache->memory > cache->budget)
        evict(cache, file);
    return file;
}

// The number of ranges that start at or before the offset.
static size_t rank_of(const struct named_file *file, uint64_t offset)
{
    return COUNT_LEADING(i, file->ranges.count, file->ranges.items[i].start <= offset);
}

const struct named_range *named_file_find(const struct named_file *file, uint64_t offset)
{
    size_t rank = rank_of(file, offset);
    const struct named_range *range = rank ? &file->ranges.items[rank - 1] : NULL;
    return range && offset - range->start < range->size ? range : NULL;
}

// Answers overlap only if a debug file came or went between them; the newer one wins.
static void insert(struct name_cache *cache, struct named_file *file, struct named_range range)
{
    size_t end = rank_of(file, range.start + range.size - 1), first = end;
    while (first &&
           file->ranges.items[first - 1].start + file->ranges.items[first - 1].size > range.start)
        first--;
    if (first < end)
        renew_version(cache, file);
    vec_splice(&file->ranges, first, end - first, &range, 1);
    cache->range_count += 1 - (end - first);
}

static uint32_t add_string(struct named_file *file, const char *text)
{
    return intern_add(&file->pool, text, strlen(text));
}

static uint32_t add_plain(struct named_file *file, const char *name, const char *system_name)
{
    system_name = text_equal(name, system_name) ? "" : system_name;
    vec_push(&file->plain, file->plain_text.size);
    buffer_append(&file->plain_text, name, strlen(name) + 1);
    buffer_append(&file->plain_text, system_name, strlen(system_name) + 1);
    return file->plain.count * 2 - 1;
}

static uint32_t add_nameless(struct named_file *file, uint64_t start)
{
    AUTO_FREE char *offset = xasprintf("%" PRIx64, start);
    return add_plain(file, "", offset);
}

// Returns the number of the answer.
static uint32_t take_frames(struct named_file *file, struct reader *input, size_t count)
{
    struct cached_frame frames[MAX_INLINE_DEPTH];
    for (struct cached_frame *frame = frames; frame < frames + count; frame++) {
        struct names_frame numbers = {0};
        reader_copy(input, &numbers, sizeof(numbers));
        const char *name = reader_string(input), *system_name = reader_string(input);
        const char *path = reader_string(input);
        if (count == 1 && *name && *system_name && !*path &&
            !(numbers.line | numbers.column | numbers.start_line))
            return add_plain(file, name, system_name);
        frame->name = add_string(file, name);
        frame->system_name = add_string(file, system_name);
        frame->file = add_string(file, path);
        frame->numbers = numbers;
        file->has_lines |= numbers.line != 0;
    }
    return intern_add(&file->pool, frames, count * sizeof(*frames)) * 2;
}

static bool take_answer(struct name_cache *cache, struct named_file *file, struct reader *input)
{
    struct names_answer answer;
    if (!reader_copy(input, &answer, sizeof(answer)) || answer.frame_count > MAX_INLINE_DEPTH ||
        answer.start + answer.size <= answer.start)
        return false;
    struct named_range range = {.start = answer.start, .size = answer.size};
    range.answer = answer.function_start && !answer.frame_count
                       ? add_nameless(file, answer.function_start)
                       : take_frames(file, input, answer.frame_count);
    if (!input->failed)
        insert(cache, file, range);
    return !input->failed;
}

bool name_cache_add(struct name_cache *cache, struct named_file *file, struct reader answers)
{
    bool is_sound = true;
    for (size_t count = 0; is_sound && reader_left(&answers); count++)
        is_sound = count < NAMES_MAX_OFFSETS && take_answer(cache, file, &answers);
    recount(cache, file);
    return is_sound;
}

void name_copier_free(struct name_copier *copier)
{
    vec_free(&copier->copies);
}

static string_id copy_string(struct name_copier *copier, uint32_t id)
{
    const struct intern *pool = &copier->file->pool;
    uint32_t *copy = &copier->copies.items[(size_t)id * 2];
    if (!*copy && intern_size(pool, id))
        *copy = profile_add_sized_string(copier->profile, intern_bytes(pool, id),
                                         intern_size(pool, id));
    return *copy;
}

static void copy_chain(struct name_copier *copier, uint32_t id, uint32_t location)
{
    const struct cached_frame *frames = intern_bytes(&copier->file->pool, id);
    size_t count = intern_size(&copier->file->pool, id) / sizeof(*frames);
    struct profile_line lines[MAX_INLINE_DEPTH];
    for (size_t i = 0; i < count; i++) {
        struct profile_function function = {.start_line = frames[i].numbers.start_line};
        function.name = copy_string(copier, frames[i].name);
        function.system_name = copy_string(copier, frames[i].system_name);
        function.filename = copy_string(copier, frames[i].file);
        lines[i] =
            (struct profile_line){.function = profile_add_function(copier->profile, function),
                                  .line = frames[i].numbers.line,
                                  .column = frames[i].numbers.column};
    }
    if (count)
        profile_set_lines(copier->profile, location, lines, count);
}

static void copy_plain(struct name_copier *copier, uint32_t index, uint32_t location)
{
    struct profile *profile = copier->profile;
    const char *name = copier->file->plain_text.data + copier->file->plain.items[index];
    size_t length = strlen(name);
    const char *system_name = name + length + 1;
    if (!length) {
        profile_name_by_offset(profile, location, strtoull(system_name, NULL, 16));
        return;
    }
    struct profile_function function = {.name = profile_add_sized_string(profile, name, length)};
    function.system_name = *system_name ? profile_add_string(profile, system_name) : function.name;
    struct profile_line line = {.function = profile_add_function(profile, function)};
    profile_set_lines(profile, location, &line, 1);
}

bool name_copier_apply(struct name_copier *copier, uint64_t offset, struct name_memo *memo,
                       uint32_t location)
{
    const struct named_file *file = copier->file;
    if (memo->version != file->version) {
        const struct named_range *range = named_file_find(file, offset);
        if (!range)
            return false;
        *memo = (struct name_memo){.version = file->version, .name = range->answer};
    }
    if (copier->version != file->version)
        copier->copies.count = 0;
    copier->version = file->version;
    size_t answers = 2 * MAX(intern_count(&file->pool), file->plain.count);
    if (copier->copies.count < answers)
        vec_pad_with_zeros(&copier->copies, answers);

    uint32_t twin = copier->copies.items[memo->name];
    if (twin)
        profile_share_lines(copier->profile, location, twin);
    else
        (memo->name % 2 ? copy_plain : copy_chain)(copier, memo->name / 2, location);
    // The empty chain is the same entry of the pool as "". No other can be a string, as its ids
    // have zero bytes.
    if (memo->name % 2 || intern_size(&file->pool, memo->name / 2))
        copier->copies.items[memo->name] = location;
    return true;
}
