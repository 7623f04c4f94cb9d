#include "worker/client/name_cache.h"

#include "base/text.h"
#include "symbol/frame.h"

struct cached_frame {
    uint32_t name, system_name, file; // in the pool
    struct names_frame numbers;
};

static void recount(struct name_cache *cache, struct named_file *file)
{
    cache->memory -= file->memory;
    file->memory = sizeof(*file) + intern_memory(&file->pool) +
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

static uint32_t take_string(struct named_file *file, struct reader *input)
{
    const char *text = reader_string(input);
    size_t size = strlen(text);
    if (utf8_is_valid(text, size))
        return intern_add(&file->pool, text, size);
    AUTO_FREE char *repaired = utf8_repair(text, size);
    return intern_add(&file->pool, repaired, strlen(repaired));
}

static bool take_answer(struct name_cache *cache, struct named_file *file, struct reader *input)
{
    struct names_answer answer;
    struct cached_frame frames[MAX_INLINE_DEPTH];
    if (!reader_copy(input, &answer, sizeof(answer)) || answer.frame_count > MAX_INLINE_DEPTH ||
        answer.start + answer.size <= answer.start)
        return false;
    for (struct cached_frame *frame = frames; frame < frames + answer.frame_count; frame++) {
        reader_copy(input, &frame->numbers, sizeof(frame->numbers));
        frame->name = take_string(file, input);
        frame->system_name = take_string(file, input);
        frame->file = take_string(file, input);
        file->has_lines |= frame->numbers.line != 0;
    }
    if (input->failed)
        return false;
    uint32_t chain = intern_add(&file->pool, frames, answer.frame_count * sizeof(*frames));
    insert(cache, file, (struct named_range){answer.start, answer.size, chain});
    return true;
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
    if (!intern_size(pool, id))
        return 0;
    uint32_t *copy = &copier->copies.items[id];
    if (!*copy)
        *copy = profile_copy_string(copier->profile, pool, id);
    return *copy;
}

// The ids in a chain are small, so it has zero bytes and is never the same entry as a string.
static void copy_chain(struct name_copier *copier, uint32_t chain, uint32_t location)
{
    struct profile *profile = copier->profile;
    const struct cached_frame *frames = intern_bytes(&copier->file->pool, chain);
    size_t count = intern_size(&copier->file->pool, chain) / sizeof(*frames);
    if (!count)
        return;
    if (copier->copies.items[chain]) {
        profile_share_lines(profile, location, copier->copies.items[chain]);
        return;
    }
    struct profile_line lines[MAX_INLINE_DEPTH];
    for (size_t i = 0; i < count; i++) {
        struct profile_function function = {.start_line = frames[i].numbers.start_line};
        function.name = copy_string(copier, frames[i].name);
        function.system_name = copy_string(copier, frames[i].system_name);
        function.filename = copy_string(copier, frames[i].file);
        lines[i] = (struct profile_line){.function = profile_add_function(profile, function),
                                         .line = frames[i].numbers.line,
                                         .column = frames[i].numbers.column};
    }
    profile_set_lines(profile, location, lines, count);
    copier->copies.items[chain] = location;
}

bool name_copier_apply(struct name_copier *copier, uint64_t offset, struct name_memo *memo,
                       uint32_t location)
{
    const struct named_file *file = copier->file;
    if (memo->version != file->version) {
        const struct named_range *range = named_file_find(file, offset);
        if (!range)
            return false;
        *memo = (struct name_memo){.version = file->version, .name = range->chain};
    }
    if (copier->version != file->version)
        copier->copies.count = 0;
    copier->version = file->version;
    if (copier->copies.count < intern_count(&file->pool))
        vec_pad_with_zeros(&copier->copies, intern_count(&file->pool));
    copy_chain(copier, memo->name, location);
    return true;
}
