#include "recorder/assembler.h"

#include "base/clock.h"
#include "base/text.h"
#include "recorder/sample_labels.h"
#include "worker/client/catalog.h"

// Of one region. Each batch looks at them again, and a file may never come.
#define MAX_WAITING_LOCATIONS 4096

typedef VEC(uint32_t) id_list;

struct known_region {
    uint32_t mapping;
    id_list unnamed; // locations that are new, or that wait for a batch which has the file
    uint64_t program_samples;
};

struct assembler {
    const struct source *source;
    struct sample_labels *labels;
    struct namer *namer;
    struct kernel_namer *kernel_namer;

    struct profile *profile;
    uint64_t started_at; // monotonic
    struct intern region_keys;
    VEC(struct known_region) regions;
    struct intern frames;        // struct batch_frame, whose region is an index of `regions`
    VEC(uint32_t) locations;     // for each of them
    struct intern runtime_lines; // arrays of struct profile_line; ids are REGION_RUNTIME's offsets
};

static void begin_profile(struct assembler *assembler, uint64_t started_at)
{
    const struct source *source = assembler->source;
    struct profile *profile = assembler->profile = profile_new();
    kind_describe(&KINDS[source->index], profile);
    profile->period = source->period;
    uint64_t age = clock_monotonic() - started_at;
    profile->time_nanos = clock_realtime() - age;
    assembler->started_at = started_at;
}

static void forget_profile(struct assembler *assembler)
{
    intern_free(&assembler->region_keys);
    intern_free(&assembler->frames);
    intern_free(&assembler->runtime_lines);
    VEC_FOREACH (region, &assembler->regions)
        vec_free(&region->unnamed);
    vec_free(&assembler->regions);
    vec_free(&assembler->locations);
}

struct assembler *assembler_new(const struct source *source, const string_list *labels,
                                struct namer *namer, struct kernel_namer *kernel_namer)
{
    struct assembler *assembler = NEW(struct assembler);
    *assembler = (struct assembler){.source = source,
                                    .labels = sample_labels_new(labels, source),
                                    .namer = namer,
                                    .kernel_namer = kernel_namer};
    begin_profile(assembler, source->started_at ? source->started_at : clock_monotonic());
    return assembler;
}

void assembler_free(struct assembler *assembler)
{
    if (!assembler)
        return;
    forget_profile(assembler);
    profile_free(assembler->profile);
    sample_labels_free(assembler->labels);
    free(assembler);
}

// Returns the index in `assembler->regions`.
static uint32_t add_region(struct assembler *assembler, const struct batch *batch, uint32_t id)
{
    const struct region_key *key = intern_bytes(&batch->region_keys, id);
    const struct batch_region *region = &batch->regions.items[id];
    uint32_t index = intern_add(&assembler->region_keys, key, sizeof(*key));
    if (index == assembler->regions.count) {
        char build_id[2 * MAX_BUILD_ID_SIZE + 1];
        text_hex(build_id, region->build_id.bytes, region->build_id.size);
        struct profile_mapping mapping = {
            .start = region->start,
            .limit = region->start + key->size,
            .file_offset = key->offset,
            .filename = profile_add_string(assembler->profile, region->path),
            .build_id = profile_add_string(assembler->profile, build_id),
        };
        vec_push(&assembler->regions,
                 {.mapping = profile_add_mapping(assembler->profile, mapping)});
        if (!assembler->namer && region->file && !region->build_id.size)
            catalog_note_file(assembler->profile, region->path, &region->file->stamp);
    }
    assembler->regions.items[index].program_samples += region->program_samples;
    return index;
}

static uint32_t add_user_location(struct assembler *assembler, const struct batch_frame *frame)
{
    uint32_t id = assembler->regions.items[frame->region].mapping;
    const struct profile_mapping *mapping = profile_mapping(assembler->profile, id);
    return profile_add_location(assembler->profile, id,
                                mapping->start + (frame->offset - mapping->file_offset));
}

// Returns the id in `assembler->runtime_lines`.
static uint32_t add_runtime_lines(struct assembler *assembler, const struct frame_table *table,
                                  uint32_t location)
{
    struct profile *profile = assembler->profile;
    struct profile_line lines[MAX_INLINE_DEPTH];
    const struct stored_frame *frames = intern_bytes(&table->locations, location);
    size_t count = intern_size(&table->locations, location) / sizeof(*frames);
    for (size_t i = 0; i < count; i++) {
        const struct stored_function *stored = intern_bytes(&table->functions, frames[i].function);
        struct profile_function function = {
            .name = profile_add_string(profile, intern_bytes(&table->strings, stored->name)),
            .filename = profile_add_string(profile, intern_bytes(&table->strings, stored->file)),
            .start_line = stored->start_line,
        };
        lines[i] =
            (struct profile_line){profile_add_function(profile, function), frames[i].line, 0};
    }
    return intern_add(&assembler->runtime_lines, lines, count * sizeof(*lines));
}

static uint32_t add_runtime_location(struct assembler *assembler, uint32_t lines)
{
    uint32_t location = profile_add_location(assembler->profile, 0, 0);
    profile_set_lines(assembler->profile, location, intern_bytes(&assembler->runtime_lines, lines),
                      intern_size(&assembler->runtime_lines, lines) / sizeof(struct profile_line));
    return location;
}

static void name_region(struct assembler *assembler, const struct batch *batch, uint32_t id,
                        const id_list *locations)
{
    const struct region_key *key = intern_bytes(&batch->region_keys, id);
    const struct batch_region *region = &batch->regions.items[id];
    if (!assembler->namer || !key->object_id || !locations->count)
        return;
    struct naming_file file = {.id = key->object_id, .fd = -1, .pid = region->pid};
    if (region->file) {
        file.fd = region->file->fd;
        file.root = region->file->root;
        file.owner = region->file->owner;
        file.stamp = region->file->stamp;
    }
    uint32_t mapping = profile_location(assembler->profile, locations->items[0])->mapping;
    namer_name(assembler->namer, assembler->profile, mapping, &file, locations->items,
               locations->count);
}

static void keep_those_without_lines(const struct assembler *assembler, id_list *locations)
{
    size_t kept = 0;
    VEC_FOREACH (id, locations) {
        if (kept < MAX_WAITING_LOCATIONS && !profile_location(assembler->profile, *id)->line_count)
            locations->items[kept++] = *id;
    }
    locations->count = kept;
}

static void locate_in_kernel(struct assembler *assembler, const id_list *frames)
{
    AUTO_FREE uint64_t *addresses = xcalloc(frames->count, sizeof(*addresses));
    AUTO_FREE uint32_t *locations = xcalloc(frames->count, sizeof(*locations));
    for (size_t i = 0; i < frames->count; i++) {
        const struct batch_frame *frame = intern_bytes(&assembler->frames, frames->items[i]);
        addresses[i] = frame->offset;
    }
    if (frames->count)
        kernel_namer_locate(assembler->kernel_namer, assembler->profile, addresses, locations,
                            frames->count);
    for (size_t i = 0; i < frames->count; i++)
        assembler->locations.items[frames->items[i]] = locations[i];
}

// Returns, for each frame of the batch, its index in `assembler->frames`. Only those that the
// profile did not have yet are named.
static uint32_t *add_frames(struct assembler *assembler, const struct batch *batch)
{
    AUTO_FREE uint32_t *regions = xcalloc(batch->regions.count, sizeof(*regions));
    AUTO_FREE id_list in_kernel = {0};
    for (size_t i = 0; i < batch->regions.count; i++)
        regions[i] = add_region(assembler, batch, i);

    uint32_t *indexes = xcalloc(intern_count(&batch->frames), sizeof(*indexes));
    for (size_t i = 0; i < intern_count(&batch->frames); i++) {
        struct batch_frame frame = *(const struct batch_frame *)intern_bytes(&batch->frames, i);
        uint64_t region = frame.region;
        frame.region = region < batch->regions.count ? regions[region] : region;
        if (region == REGION_RUNTIME)
            frame.offset = add_runtime_lines(assembler, &batch->runtime_frames, frame.offset);
        indexes[i] = intern_add(&assembler->frames, &frame, sizeof(frame));
        if (indexes[i] < assembler->locations.count)
            continue;
        uint32_t location = 0;
        if (region == REGION_KERNEL) {
            vec_push(&in_kernel, indexes[i]);
        } else if (region == REGION_RUNTIME) {
            location = add_runtime_location(assembler, frame.offset);
        } else if (region == REGION_TRUNCATED) {
            location = profile_add_named_location(assembler->profile, PROFILE_TRUNCATED_FRAME);
        } else {
            location = add_user_location(assembler, &frame);
            vec_push(&assembler->regions.items[frame.region].unnamed, location);
        }
        vec_push(&assembler->locations, location);
    }
    for (size_t i = 0; i < batch->regions.count; i++) {
        id_list *unnamed = &assembler->regions.items[regions[i]].unnamed;
        name_region(assembler, batch, i, unnamed);
        if (batch->regions.items[i].file)
            vec_free(unnamed);
        else
            keep_those_without_lines(assembler, unnamed);
    }
    locate_in_kernel(assembler, &in_kernel);
    return indexes;
}

void assembler_add(struct assembler *assembler, const struct batch *batch, uint64_t until)
{
    struct profile *profile = assembler->profile;
    profile->duration_nanos = until - assembler->started_at;
    AUTO_FREE uint32_t *indexes = add_frames(assembler, batch);
    AUTO_FREE id_list stack = {0};
    sample_labels_begin(assembler->labels, batch);
    for (size_t i = 0; i < intern_count(&batch->samples); i++) {
        const struct batch_sample *sample = intern_bytes(&batch->samples, i);
        const uint32_t *frames = intern_bytes(&batch->stacks, sample->stack);
        size_t depth = intern_size(&batch->stacks, sample->stack) / sizeof(*frames);
        vec_reserve(&stack, depth);
        for (size_t j = 0; j < depth; j++)
            stack.items[j] = assembler->locations.items[indexes[frames[j]]];
        struct profile_sample added = {
            .stack = profile_add_stack(profile, stack.items, depth),
            .labels = sample_labels_of(assembler->labels, profile, batch, sample),
        };
        profile_add_sample(profile, added, batch->values.items[i].values);
    }
}

size_t assembler_memory(const struct assembler *assembler)
{
    return profile_memory(assembler->profile) + intern_memory(&assembler->frames) +
           intern_memory(&assembler->runtime_lines);
}

struct profile *assembler_take(struct assembler *assembler)
{
    struct profile *profile = assembler->profile;
    const struct known_region *busiest = NULL;
    VEC_FOREACH (region, &assembler->regions) {
        if (!busiest || region->program_samples > busiest->program_samples)
            busiest = region;
    }
    if (busiest)
        profile_set_main_mapping(profile, busiest->mapping);
    forget_profile(assembler);
    begin_profile(assembler, assembler->started_at + profile->duration_nanos);
    return profile;
}
