#include "unwind/rule_cache.h"

#include "base/cpu_cache.h"
#include "base/u64map.h"
#include "unwind/rule_tables.h"

// g++ and clang++ together need about half of what a scale of 1 gives.
#define BASE_BUDGET (6 * MIB)
#define BUDGET_PER_SCALE (2 * MIB)
// A search starts from an index, so that it reads a few rows in one cache line.
#define INDEX_STEP 128

// A daemon finds its memory cold at each wake-up, where a search costs three cache misses. The
// answers of late take one, and most frames are among them.
#define RECENT_BITS 12
#define RECENT_COUNT (1U << RECENT_BITS)
#define VIEW_BITS 2
#define RECENT_OFFSET_BITS (30 + VIEW_BITS)
#define RECENT_ID_BITS 27
// An answer from there does not mark its table as used, so they are forgotten this many times while
// the cache fills.
#define FORGETTINGS 16

struct table {
    uint64_t last_used;
    uint32_t row_count, memory;
    uint16_t index[]; // the row that holds each multiple of the step; the rows follow
};

struct recent {
    uint64_t tag : RECENT_ID_BITS + RECENT_OFFSET_BITS - RECENT_BITS;
    uint64_t cannot_return_here : 1;
    uint64_t rule : 16;
};

// Each file has rules of its own, so that one with very many pushes out no other's.
struct file_rules {
    struct u64map tables;
    struct rule_set rules;
    size_t overhead; // the memory of those two, as it was counted
};

struct rule_cache {
    struct u64map files;
    // Most frames are in the same file as the one before.
    uint64_t last_id;
    struct file_rules *last_file;
    size_t row_count, memory, budget;
    uint64_t clock;
    uint64_t evict_before;
    size_t forget_at; // of memory
    struct recent recent[RECENT_COUNT];
};

struct rule_cache *rule_cache_new(size_t scale)
{
    struct rule_cache *cache = NEW(struct rule_cache);
    cache->budget = BASE_BUDGET + BUDGET_PER_SCALE * scale;
    return cache;
}

static size_t index_length(size_t table_size)
{
    return howmany(table_size, INDEX_STEP);
}

static struct rule_row *rows_of(struct table *table, size_t table_size)
{
    return (struct rule_row *)(table->index + index_length(table_size));
}

static void free_table(struct rule_cache *cache, struct table *table)
{
    if (!table)
        return;
    cache->row_count -= table->row_count;
    cache->memory -= table->memory;
    free(table);
}

static bool drop_old_table(void *table, void *context)
{
    struct rule_cache *cache = context;
    if (((struct table *)table)->last_used >= cache->evict_before)
        return false;
    free_table(cache, table);
    return true;
}

// Returns whether that left nothing of the file.
static bool drop_old_tables(void *value, void *context)
{
    struct rule_cache *cache = context;
    struct file_rules *file = value;
    u64map_filter(&file->tables, drop_old_table, cache);
    if (file->tables.count)
        return false;
    cache->forget_at = 0; // the numbers of its rules are void
    cache->memory -= file->overhead;
    u64map_free(&file->tables);
    rule_set_free(&file->rules);
    free(file);
    return true;
}

static void evict(struct rule_cache *cache, uint64_t before)
{
    cache->evict_before = before;
    cache->forget_at = 0;
    u64map_filter(&cache->files, drop_old_tables, cache);
}

void rule_cache_free(struct rule_cache *cache)
{
    if (!cache)
        return;
    evict(cache, UINT64_MAX);
    u64map_free(&cache->files);
    free(cache);
}

static int compare_last_used(const void *a, const void *b)
{
    return COMPARE((*(struct table *const *)a)->last_used, (*(struct table *const *)b)->last_used);
}

// A quarter at once, so that sorting is rare.
static void evict_least_recent(struct rule_cache *cache)
{
    AUTO_VEC(struct table *) tables = {0};
    U64MAP_FOREACH (file, &cache->files) {
        U64MAP_FOREACH (slot, &((struct file_rules *)file->value)->tables)
            vec_push(&tables, slot->value);
    }
    vec_sort(&tables, compare_last_used);
    evict(cache, tables.count ? tables.items[tables.count / 4]->last_used + 1 : UINT64_MAX);
}

void rule_cache_forget(struct rule_cache *cache, uint64_t object_id)
{
    struct file_rules *file = u64map_remove(&cache->files, object_id);
    cache->last_file = NULL;
    cache->evict_before = UINT64_MAX;
    if (file)
        drop_old_tables(file, cache);
}

static struct file_rules *make_room_for(struct rule_cache *cache, uint64_t object_id)
{
    cache->last_file = NULL;
    while (cache->memory > cache->budget)
        evict_least_recent(cache);
    struct file_rules *file = u64map_get(&cache->files, object_id);
    if (file && file->rules.units.count <= MAX_RULE_UNITS / 2)
        return file;
    rule_cache_forget(cache, object_id);
    file = NEW(struct file_rules);
    u64map_put(&cache->files, object_id, file);
    return file;
}

// Fills in, for each rule's number in `units`, its number in the set.
static bool take_rules(struct rule_set *set, struct reader units, uint16_t *numbers)
{
    union {
        struct rule rule;
        struct rule_unit units[howmany(MAX_RULE_SIZE, sizeof(struct rule_unit))];
    } copy;
    struct rule *rule = &copy.rule;
    const size_t unit = sizeof(struct rule_unit);
    while (reader_left(&units)) {
        uint16_t *number = &numbers[units.position / unit + 1];
        reader_copy(&units, copy.units, unit);
        size_t count = rule_unit_count(rule);
        if (count > ARRAY_SIZE(copy.units) ||
            !reader_copy(&units, copy.units + 1, (count - 1) * unit) ||
            !rule_is_valid(rule, rule_size(rule)))
            return false;
        rule->saved_span = rule_saved_span(rule);
        *number = rule_set_add(set, rule, rule_operations(rule));
    }
    return true;
}

static struct table *read_table(const struct rule_table_head *head, struct reader *encoded,
                                const uint16_t *numbers, size_t number_count)
{
    if (head->size != rule_table_size(head->start) || head->start % head->size ||
        head->row_count > head->size)
        return NULL;
    size_t memory = sizeof(struct table) + head->row_count * sizeof(struct rule_row) +
                    index_length(head->size) * sizeof(uint16_t);
    AUTO_FREE struct table *table = xcalloc(1, memory);
    table->memory = memory;
    table->row_count = head->row_count;
    struct rule_row *rows = rows_of(table, head->size);
    if (!reader_copy(encoded, rows, head->row_count * sizeof(*rows)))
        return NULL;
    size_t end = 0, indexed = 0;
    bool has_rules = view_has_rules(head->start);
    for (size_t i = 0; i < table->row_count; i++) {
        struct rule_row *row = &rows[i];
        if (row->last < end || row->last >= head->size || (has_rules && row->rule >= number_count))
            return NULL;
        row->rule = has_rules ? numbers[row->rule] : row->rule;
        for (end = row->last + 1; indexed * INDEX_STEP < end; indexed++)
            table->index[indexed] = i;
    }
    return end == head->size ? TAKE_PTR(table) : NULL;
}

static bool take_tables(struct rule_cache *cache, struct file_rules *file, struct reader encoded)
{
    uint64_t unit_count = reader_u64(&encoded);
    if (unit_count > MAX_RULE_UNITS)
        return false;
    AUTO_FREE uint16_t *numbers = xcalloc(unit_count + 1, sizeof(*numbers));
    struct reader units = reader_slice(&encoded, unit_count * sizeof(struct rule_unit));
    if (!take_rules(&file->rules, units, numbers))
        return false;
    while (reader_left(&encoded)) {
        struct rule_table_head head;
        reader_copy(&encoded, &head, sizeof(head));
        struct table *table = read_table(&head, &encoded, numbers, unit_count + 1);
        if (!table)
            return false;
        table->last_used = ++cache->clock;
        cache->row_count += table->row_count;
        cache->memory += table->memory;
        free_table(cache, u64map_put(&file->tables, head.start, table));
    }
    return !encoded.failed;
}

bool rule_cache_add(struct rule_cache *cache, uint64_t object_id, struct reader encoded)
{
    struct file_rules *file = make_room_for(cache, object_id);
    bool is_sound = take_tables(cache, file, encoded);
    // Most files never need more than their first answer.
    if (!file->overhead)
        vec_shrink(&file->rules.units);
    cache->memory -= file->overhead;
    file->overhead = sizeof(*file) + rule_set_memory(&file->rules) +
                     file->tables.slot_count * sizeof(*file->tables.slots);
    cache->memory += file->overhead;
    if (cache->memory >= cache->forget_at) {
        memset(cache->recent, 0, sizeof(cache->recent));
        cache->forget_at = cache->memory + cache->budget / FORGETTINGS;
    }
    return is_sound;
}

static struct recent search_tables(struct rule_cache *cache, uint64_t offset)
{
    size_t size = rule_table_size(offset), position = offset & (size - 1);
    struct table *table = u64map_get(&cache->last_file->tables, offset - position);
    if (!table)
        return (struct recent){0};
    table->last_used = ++cache->clock;
    const struct rule_row *row = &rows_of(table, size)[table->index[position / INDEX_STEP]];
    while (row->last < position)
        row++;
    bool is_last = row->last == position;
    return (struct recent){.cannot_return_here = !view_has_rules(offset)
                                                     ? row->lacks_call || !is_last
                                                     : row->lacks_call && is_last,
                           .rule = row->rule};
}

void rule_cache_warm(const struct rule_cache *cache)
{
    cpu_cache_load(cache->recent, sizeof(cache->recent));
    if (cache->last_file)
        cpu_cache_load(cache->last_file->rules.units.items,
                       MIN(cache->last_file->rules.units.count * sizeof(struct rule_unit),
                           sizeof(cache->recent)));
}

struct cached_rule rule_cache_find(struct rule_cache *cache, uint64_t object_id, uint64_t offset)
{
    static const struct rule none = {.kind = RULE_NONE};
    if (!cache->last_file || cache->last_id != object_id) {
        cache->last_id = object_id;
        cache->last_file = u64map_get(&cache->files, object_id);
        if (!cache->last_file)
            return (struct cached_rule){0};
    }
    // The slot and the tag together tell the object, the view and the offset, if those fit.
    uint64_t place = offset << VIEW_BITS | offset >> (64 - VIEW_BITS);
    bool fits = !(place >> RECENT_OFFSET_BITS | object_id >> RECENT_ID_BITS);
    uint64_t tag = (object_id << RECENT_OFFSET_BITS | place) >> RECENT_BITS;
    uint64_t spread = tag * 0x9e3779b97f4a7c15ULL >> (64 - RECENT_BITS);
    struct recent *slot = &cache->recent[(place ^ spread) % RECENT_COUNT], found = *slot;
    if (!fits || found.tag != tag || !found.rule) {
        found = search_tables(cache, offset);
        if (!found.rule)
            return (struct cached_rule){0};
        found.tag = tag;
        if (fits)
            *slot = found;
    }
    return (struct cached_rule){.rule = !view_has_rules(offset)
                                            ? &none
                                            : rule_set_get(&cache->last_file->rules, found.rule),
                                .cannot_return_here = found.cannot_return_here,
                                .reach = found.rule};
}

size_t rule_cache_count(const struct rule_cache *cache)
{
    return cache->row_count;
}

size_t rule_cache_memory(const struct rule_cache *cache)
{
    return cache->memory;
}
