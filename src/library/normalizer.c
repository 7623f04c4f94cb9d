#include "base/file.h"
#include "base/text.h"
#include "base/u64map.h"
#include "library/build_ids.h"
#include "library/layout.h"
#include "library/opts.h"

// Past this, the processes that the last half as many calls did not ask about are forgotten.
#define MAX_KEPT_PROCESSES 1024
#define MAX_BATCH_SIZE (SIZE_MAX / 2 / sizeof(struct profd_address))

struct profd_normalizer {
    struct profd_normalizer_opts opts;
    struct u64map layouts; // by PID
    struct build_id_cache build_ids;
    uint64_t batch_number;
};

const char *profd_version(void)
{
    return PROFD_VERSION;
}

int profd_procmap_query_supported(void)
{
    return maps_query_is_supported();
}

int profd_normalizer_new(const struct profd_normalizer_opts *opts,
                         struct profd_normalizer **normalizer)
{
    if (!normalizer)
        return -EINVAL;
    AUTO_FREE struct profd_normalizer *made = NEW(struct profd_normalizer);
    int result = OPTS_COPY(&made->opts, opts);
    *normalizer = result < 0 ? NULL : TAKE_PTR(made);
    return result;
}

static bool drop_if_older(void *value, void *oldest_kept)
{
    struct layout *layout = value;
    if (layout->last_batch >= *(const uint64_t *)oldest_kept)
        return false;
    layout_clear(layout);
    free(layout);
    return true;
}

void profd_normalizer_free(struct profd_normalizer *normalizer)
{
    if (!normalizer)
        return;
    u64map_filter(&normalizer->layouts, drop_if_older, &(uint64_t){UINT64_MAX});
    u64map_free(&normalizer->layouts);
    build_id_cache_free(&normalizer->build_ids);
    free(normalizer);
}

void profd_normalizer_forget(struct profd_normalizer *normalizer, pid_t pid)
{
    struct layout *layout =
        normalizer ? u64map_remove(&normalizer->layouts, pid ?: getpid()) : NULL;
    if (layout)
        layout_clear(layout);
    free(layout);
}

static struct layout *kept_layout(struct profd_normalizer *normalizer, pid_t pid)
{
    struct layout *layout = u64map_get(&normalizer->layouts, pid);
    if (!layout) {
        if (normalizer->layouts.count >= MAX_KEPT_PROCESSES)
            u64map_filter(&normalizer->layouts, drop_if_older,
                          &(uint64_t){normalizer->batch_number - MAX_KEPT_PROCESSES / 2});
        layout = xmemdup(&(struct layout){.pid = pid, .thread = pid}, sizeof(*layout));
        u64map_put(&normalizer->layouts, pid, layout);
    }
    return layout;
}

static bool query_build_id(const struct batch_file *file, int *maps, struct build_id *id)
{
    const struct maps_entry *mapping = &file->request.mapping;
    struct maps_answer answer;
    if (*maps < 0)
        *maps = maps_open(file->request.thread);
    if (maps_query(*maps, mapping->start, MAPS_WITH_BUILD_ID, &answer) < 0 ||
        answer.entry.inode != mapping->inode || answer.entry.device != mapping->device)
        return false;
    id->size = answer.build_id_size;
    memcpy(id->bytes, answer.build_id, answer.build_id_size);
    return id->size;
}

static void set_build_id(struct profd_normalizer *normalizer, struct layout_file *file, int *maps)
{
    const struct profd_normalizer_opts *opts = &normalizer->opts;
    struct build_id *id = &file->build_id;
    if (!file->has_build_id || !opts->cache_build_ids)
        file->has_build_id =
            (opts->use_procmap_query && query_build_id(file->in_batch, maps, id)) ||
            build_id_of_file(opts->cache_build_ids ? &normalizer->build_ids : NULL, file->in_batch,
                             id);
    text_hex(file->in_batch->build_id.text, id->bytes, id->size);
}

static const struct profd_file *file_in_batch(struct profd_normalizer *normalizer,
                                              struct layout *layout,
                                              const struct layout_mapping *mapping,
                                              struct batch *batch, int *maps)
{
    struct layout_file *file = &layout->files.items[mapping->file];
    if (file->batch_number != layout->last_batch) {
        struct mapped_file_request request = {
            .mapping = {.start = mapping->start,
                        .end = mapping->end,
                        .device = file->device,
                        .inode = file->inode,
                        .path = file->path},
            .thread = layout->thread,
            .mapped_at = file->seen_at,
        };
        file->batch_number = layout->last_batch;
        file->in_batch = batch_add_file(batch, &request);
        if (normalizer->opts.build_ids)
            set_build_id(normalizer, file, maps);
    }
    return &file->in_batch->public;
}

int profd_normalize(struct profd_normalizer *normalizer, pid_t pid, const uint64_t *addresses,
                    size_t count, struct profd_batch **out)
{
    if (out)
        *out = NULL;
    if (!normalizer || !out || pid < 0 || (count && !addresses) || count > MAX_BATCH_SIZE)
        return -EINVAL;
    const struct profd_normalizer_opts *opts = &normalizer->opts;
    pid = pid ?: getpid();
    CLEANUP(layout_clear) struct layout passing = {.pid = pid, .thread = pid};
    struct layout *layout = opts->cache_vmas ? kept_layout(normalizer, pid) : &passing;
    layout->last_batch = ++normalizer->batch_number;

    AUTO_CLOSE int maps = -1;
    enum layout_method text = opts->cache_vmas ? LAYOUT_WHOLE_TEXT : LAYOUT_TEXT;
    int result = layout_cover(layout, opts->use_procmap_query ? LAYOUT_QUERY : text, addresses,
                              count, &maps);
    if (result < 0)
        return result;

    struct batch *batch = batch_new(count);
    for (size_t i = 0; i < count; i++) {
        const struct layout_mapping *mapping = layout_find(layout, addresses[i]);
        if (mapping && mapping->file == NO_FILE)
            batch->addresses[i].kind = PROFD_ADDRESS_ANONYMOUS;
        else if (mapping)
            batch->addresses[i] = (struct profd_address){
                .kind = PROFD_ADDRESS_FILE,
                .file = file_in_batch(normalizer, layout, mapping, batch, &maps),
                .offset = addresses[i] - mapping->start + mapping->offset,
            };
    }
    *out = &batch->public;
    return 0;
}
