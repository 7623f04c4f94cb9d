#include "recorder/locator.h"

#include "base/text.h"
#include "recorder/aliases.h"
#include "worker/client/catalog.h"

// Of one region. Each batch looks at them again, and a file may never come.
#define MAX_WAITING_LOCATIONS 4096

typedef VEC(uint32_t) id_list;

struct known_region {
    uint32_t mapping;
    // The profile's locations that wait for a batch which has the file, and then the new ones.
    id_list unnamed;
    id_list new_ids; // of the latter, in the location table
    uint64_t program_samples;
};

struct locator {
    struct profile *profile;
    struct namer *namer;
    struct kernel_namer *kernel_namer;
    struct intern region_keys;
    VEC(struct known_region) regions;
    struct aliases aliases;

    // From the ids of one location table to the profile's; 0 until first needed.
    uint32_t epoch;
    id_list locations, runtime_functions;

    // For the batch in hand.
    id_list region_indexes, in_kernel;
    VEC(struct name_memo) memos;
};

struct locator *locator_new(struct profile *profile, struct namer *namer,
                            struct kernel_namer *kernel_namer)
{
    struct locator *locator = NEW(struct locator);
    *locator = (struct locator){.profile = profile, .namer = namer, .kernel_namer = kernel_namer};
    return locator;
}

void locator_free(struct locator *locator)
{
    if (!locator)
        return;
    VEC_FOREACH (region, &locator->regions)
        vec_free(&region->unnamed);
    vec_free(&locator->regions);
    intern_free(&locator->region_keys);
    aliases_free(&locator->aliases);
    vec_free(&locator->locations);
    vec_free(&locator->runtime_functions);
    vec_free(&locator->region_indexes);
    vec_free(&locator->in_kernel);
    vec_free(&locator->memos);
    free(locator);
}

size_t locator_memory(const struct locator *locator)
{
    return intern_memory(&locator->region_keys) + aliases_memory(&locator->aliases) +
           locator->regions.capacity * sizeof(struct known_region) +
           locator->locations.capacity * sizeof(uint32_t);
}

// Returns the index in `locator->regions`.
static uint32_t add_region(struct locator *locator, const struct batch_region *region)
{
    struct profile *profile = locator->profile;
    uint32_t index = intern_add(&locator->region_keys, &region->key, sizeof(region->key));
    if (index == locator->regions.count) {
        struct profile_mapping mapping = {.start = region->start,
                                          .limit = region->start + region->key.size,
                                          .file_offset = region->key.offset,
                                          .filename = profile_add_string(profile, region->path)};
        vec_push(&locator->regions, {.mapping = profile_add_mapping(profile, mapping)});
        if (!locator->namer && region->file && !region->build_id.size)
            catalog_note_file(profile, region->path, &region->file->stamp);
    }
    struct known_region *known = &locator->regions.items[index];
    struct profile_mapping *mapping = profile_mapping(profile, known->mapping);
    if (!mapping->build_id && region->build_id.size) {
        char build_id[2 * MAX_BUILD_ID_SIZE + 1];
        text_hex(build_id, region->build_id.bytes, region->build_id.size);
        mapping->build_id = profile_add_string(profile, build_id);
    }
    known->program_samples += region->program_samples;
    return index;
}

static uint32_t add_runtime_function(struct locator *locator, const struct runtime_line *line)
{
    struct profile *profile = locator->profile;
    vec_pad_with_zeros(&locator->runtime_functions, line->function + 1);
    uint32_t *id = &locator->runtime_functions.items[line->function];
    if (!*id) {
        struct profile_function function = {.name = profile_add_string(profile, line->name),
                                            .filename = profile_add_string(profile, line->file),
                                            .start_line = line->start_line};
        *id = profile_add_function(profile, function);
    }
    return *id;
}

static uint32_t add_runtime_location(struct locator *locator, const struct location *location)
{
    struct profile_line lines[MAX_INLINE_DEPTH];
    for (size_t i = 0; i < location->line_count; i++)
        lines[i] =
            (struct profile_line){.function = add_runtime_function(locator, &location->lines[i]),
                                  .line = location->lines[i].line};
    uint32_t added = profile_add_location(locator->profile, 0, 0);
    profile_set_lines(locator->profile, added, lines, location->line_count);
    for (size_t i = 0; i < location->line_count; i++) {
        if (location->lines[i].alias.identity)
            aliases_add(&locator->aliases, locator->profile,
                        profile_location(locator->profile, added)->first_line + i,
                        location->lines[i].alias);
    }
    return added;
}

static struct known_region *known_region(struct locator *locator, size_t index_in_batch)
{
    return &locator->regions.items[locator->region_indexes.items[index_in_batch]];
}

// Returns INTERN_NONE for one that is added later, with the others of its region.
static uint32_t add_location(struct locator *locator, const struct batch *batch, uint32_t id)
{
    const struct location *location = location_table_get(batch->locations, id);
    switch (location->region) {
    case REGION_KERNEL:
        vec_push(&locator->in_kernel, id);
        return INTERN_NONE;
    case REGION_RUNTIME:
        return add_runtime_location(locator, location);
    case REGION_TRUNCATED:
        return profile_add_named_location(locator->profile, PROFILE_TRUNCATED_FRAME);
    default:
        vec_push(&known_region(locator, batch_region_index(batch, location->region))->new_ids, id);
        return INTERN_NONE;
    }
}

// Returns the memos of these ids, after `blanks` zeroed ones.
static struct name_memo *fetch_memos(struct locator *locator, const struct location_table *table,
                                     size_t blanks, const id_list *ids)
{
    vec_reset_to_zeros(&locator->memos, blanks);
    VEC_FOREACH (id, ids)
        vec_push(&locator->memos, table->names.items[*id]);
    return locator->memos.items;
}

static void keep_memos(struct location_table *table, const id_list *ids,
                       const struct name_memo *memos)
{
    for (size_t i = 0; i < ids->count; i++)
        table->names.items[ids->items[i]] = memos[i];
}

static void name_region(struct locator *locator, struct location_table *table,
                        const struct batch_region *region, const struct known_region *known)
{
    struct naming_file file = {.id = region->key.object_id, .fd = -1, .pid = region->pid};
    if (region->file) {
        file.fd = region->file->fd;
        file.root = region->file->root;
        file.owner = region->file->owner;
        file.stamp = region->file->stamp;
    }
    size_t waiting = known->unnamed.count - known->new_ids.count;
    struct name_memo *memos = fetch_memos(locator, table, waiting, &known->new_ids);
    namer_name(locator->namer, locator->profile, known->mapping, &file, known->unnamed.items, memos,
               known->unnamed.count);
    keep_memos(table, &known->new_ids, memos + waiting);
}

static void keep_those_without_lines(const struct profile *profile, id_list *locations)
{
    size_t kept = 0;
    VEC_FOREACH (id, locations) {
        if (kept < MAX_WAITING_LOCATIONS && !profile_location(profile, *id)->line_count)
            locations->items[kept++] = *id;
    }
    locations->count = kept;
}

static void add_user_locations(struct locator *locator, const struct location_table *table,
                               struct known_region *region)
{
    const struct profile_mapping *mapping = profile_mapping(locator->profile, region->mapping);
    uint64_t bias = mapping->start - mapping->file_offset;
    vec_reserve(&region->unnamed, region->new_ids.count);
    VEC_FOREACH (id, &region->new_ids) {
        uint64_t address = location_table_get(table, *id)->offset + bias;
        locator->locations.items[*id] =
            profile_add_location(locator->profile, region->mapping, address);
        vec_push(&region->unnamed, locator->locations.items[*id]);
    }
}

static void locate_in_regions(struct locator *locator, const struct batch *batch)
{
    for (size_t i = 0; i < batch->regions.count; i++) {
        const struct batch_region *region = &batch->regions.items[i];
        struct known_region *known = known_region(locator, i);
        add_user_locations(locator, batch->locations, known);
        bool can_be_named = locator->namer && region->key.object_id;
        if (can_be_named && known->unnamed.count)
            name_region(locator, batch->locations, region, known);
        vec_free(&known->new_ids);
        if (can_be_named && !region->file)
            keep_those_without_lines(locator->profile, &known->unnamed);
        else
            vec_free(&known->unnamed);
    }
}

static void locate_in_kernel(struct locator *locator, struct location_table *table)
{
    const id_list *ids = &locator->in_kernel;
    AUTO_FREE uint64_t *addresses = xcalloc(ids->count, sizeof(*addresses));
    AUTO_FREE uint32_t *locations = xcalloc(ids->count, sizeof(*locations));
    for (size_t i = 0; i < ids->count; i++)
        addresses[i] = location_table_get(table, ids->items[i])->offset;
    struct name_memo *memos = fetch_memos(locator, table, 0, ids);
    kernel_namer_locate(locator->kernel_namer, locator->profile, addresses, memos, locations,
                        ids->count);
    keep_memos(table, ids, memos);
    for (size_t i = 0; i < ids->count; i++)
        locator->locations.items[ids->items[i]] = locations[i];
}

const uint32_t *locator_add(struct locator *locator, const struct batch *batch)
{
    struct location_table *table = batch->locations;
    // A place that comes again in a new table gets a second location, which readers merge.
    if (locator->epoch != table->epoch)
        locator->locations.count = locator->runtime_functions.count = 0;
    locator->epoch = table->epoch;
    vec_pad_with_zeros(&locator->locations, batch->location_count);
    vec_pad_with_zeros(&table->names, batch->location_count);
    locator->region_indexes.count = locator->in_kernel.count = 0;
    VEC_FOREACH (region, &batch->regions)
        vec_push(&locator->region_indexes, add_region(locator, region));

    uint32_t *locations = locator->locations.items;
    for (size_t i = 0, depth; i < intern_count(&batch->stacks); i++) {
        const uint32_t *stack = batch_stack(batch, i, &depth);
        for (const uint32_t *id = stack; id < stack + depth; id++) {
            if (!locations[*id])
                locations[*id] = add_location(locator, batch, *id);
        }
    }
    locate_in_regions(locator, batch);
    if (locator->in_kernel.count)
        locate_in_kernel(locator, table);
    return locations;
}

uint32_t locator_busiest_mapping(const struct locator *locator)
{
    const struct known_region *busiest = NULL;
    VEC_FOREACH (region, &locator->regions) {
        if (!busiest || region->program_samples > busiest->program_samples)
            busiest = region;
    }
    return busiest ? busiest->mapping : 0;
}
