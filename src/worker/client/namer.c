#include "worker/client/namer.h"

#include "worker/client/debug_relay.h"
#include "worker/client/name_cache.h"
#include "worker/client/worker.h"

// Room for about 20,000 C++ functions, or as many addresses with their inlined calls, at a scale
// of 1.
#define CACHE_BUDGET (4 * MIB)
// Gigabytes of DWARF take seconds to inflate and index; a symbol table takes milliseconds.
#define LINES_TIMEOUT (20 * SECOND)
#define NAMES_TIMEOUT (5 * SECOND)
// A slow disk or a host short of memory looks like a hostile file, so each gets further chances.
#define FIRST_RETRY_DELAY (2 * MINUTE)
// All functions of so little code are named in less time than it takes to open its file again.
#define SMALL_CODE_SIZE (32 * KIB)

struct namer {
    enum symbols_level level;
    struct worker *worker;
    struct debug_supply *supply;
    struct name_cache cache;
    struct buffer request, reply;
    _Atomic uint64_t cached_ranges, files_set_aside, worker_cpu_time;
};

// One call of namer_name().
struct job {
    struct namer *namer;
    const struct naming_file *file;
    struct named_file *cached;
    const struct profile_mapping *mapping;
    struct debug_errand errand;
};

struct wanted {
    uint64_t offset;
    uint32_t location;
    struct name_memo *memo; // may be NULL
};

struct namer *namer_new(const struct namer_options *options)
{
    struct namer *namer = NEW(struct namer);
    namer->level = options->level;
    namer->worker = worker_new("names");
    namer->supply = debug_supply_new(
        &(struct debug_supply_options){options->debug_dirs, options->debuginfod_urls,
                                       .waits_for_downloads = options->waits_for_downloads});
    namer->cache.budget = CACHE_BUDGET * MAX(options->scale, 1);
    return namer;
}

void namer_free(struct namer *namer)
{
    if (!namer)
        return;
    worker_free(namer->worker);
    debug_supply_free(namer->supply);
    name_cache_free(&namer->cache);
    buffer_free(&namer->request);
    buffer_free(&namer->reply);
    free(namer);
}

void namer_set_deadline(struct namer *namer, uint64_t deadline)
{
    debug_supply_set_deadline(namer->supply, deadline);
}

struct namer_stats namer_stats(const struct namer *namer)
{
    return (struct namer_stats){.cached_addresses = namer->cached_ranges,
                                .files_set_aside = namer->files_set_aside,
                                .worker_cpu_time = namer->worker_cpu_time,
                                .worker = worker_pid(namer->worker)};
}

const char *namer_download(struct namer *namer, const struct build_id *id)
{
    return debug_supply_download(namer->supply, id);
}

static bool is_out_of_time(const struct namer *namer)
{
    return clock_monotonic() >= *debug_supply_deadline(namer->supply);
}

static void fall_back(struct job *job, int cause)
{
    static const char *const outcomes[] = {
        [EFFORT_NAMES] = "going on without its source lines",
        [EFFORT_BARE] = "going on with only its own symbol table",
        [EFFORT_NONE] = "its frames stay unnamed",
    };
    job->cached->effort++;
    backoff_fail(&job->cached->demotion, FIRST_RETRY_DELAY, clock_monotonic());
    job->namer->files_set_aside += job->cached->effort == EFFORT_NONE;
    debug_supply_say(job->namer->supply, xasprintf("%s %s the names worker; %s", job->errand.path,
                                                   cause == -ETIMEDOUT ? "held up" : "crashed",
                                                   outcomes[job->cached->effort]));
}

static bool is_worth_naming_whole(const struct job *job)
{
    return job->cached->effort == EFFORT_NAMES && !job->cached->ranges.count &&
           !job->file->is_kernel && job->mapping->limit - job->mapping->start <= SMALL_CODE_SIZE;
}

// Has the worker answer for the first of these offsets, and more. False if it is no use to go on.
static bool ask(struct job *job, const struct wanted *wanted, size_t count)
{
    struct namer *namer = job->namer;
    if (job->file->fd < 0 || job->cached->effort == EFFORT_NONE || is_out_of_time(namer))
        return false;
    struct names_request request = {
        .file = job->file->id,
        .stamp = job->file->stamp,
        .mapping_offset = job->mapping->file_offset,
        .mapping_size = job->mapping->limit - job->mapping->start,
        .effort = job->cached->effort,
        .wants_all = is_worth_naming_whole(job),
        .is_kernel = job->file->is_kernel,
        .reopens = job->cached->must_reopen,
        .count = MIN(count, NAMES_MAX_OFFSETS),
    };
    job->cached->must_reopen = false;
    buffer_truncate(&namer->request, 0);
    buffer_append(&namer->request, &request, sizeof(request));
    for (size_t i = 0; i < request.count; i++)
        buffer_append(&namer->request, &wanted[i].offset, sizeof(wanted[i].offset));

    uint64_t timeout = request.effort == EFFORT_LINES ? LINES_TIMEOUT : NAMES_TIMEOUT;
    int result = debug_relay_call(namer->worker, namer->request.data, namer->request.size,
                                  &job->errand, &namer->reply, NAMES_MAX_REPLY_SIZE, timeout);
    namer->worker_cpu_time += worker_take_cpu_time(namer->worker);
    if (result == 0) {
        struct reader reply = reader_of(namer->reply.data, namer->reply.size);
        enum names_status status = reader_u8(&reply);
        if (status == NAMES_NOT_ELF)
            job->cached->effort = EFFORT_NONE;
        if (status != NAMES_DONE)
            return false;
        job->cached->was_read = true;
        if (name_cache_add(&namer->cache, job->cached, reply) &&
            named_file_find(job->cached, wanted->offset))
            return true;
    }
    worker_stop(namer->worker);
    if (result == -ECHILD || is_out_of_time(namer))
        return false;
    fall_back(job, result);
    return true;
}

bool namer_identify(struct namer *namer, int fd, struct debug_contents *contents)
{
    if (worker_call(namer->worker, NULL, 0, fd, &namer->reply, KIB, NAMES_TIMEOUT) < 0)
        return false;
    struct reader reply = reader_of(namer->reply.data, namer->reply.size);
    return reader_u8(&reply) == NAMES_DONE && reader_copy(&reply, contents, sizeof(*contents)) &&
           contents->build_id.size <= MAX_BUILD_ID_SIZE;
}

static int by_offset(const void *a, const void *b)
{
    return COMPARE(((const struct wanted *)a)->offset, ((const struct wanted *)b)->offset);
}

static bool apply(struct name_copier *copier, const struct wanted *wanted)
{
    return name_copier_apply(copier, wanted->offset, wanted->memo ?: &(struct name_memo){0},
                             wanted->location);
}

void namer_name(struct namer *namer, struct profile *profile, uint32_t mapping_id,
                const struct naming_file *file, const uint32_t *locations, struct name_memo *memos,
                size_t count)
{
    struct profile_mapping *mapping = profile_mapping(profile, mapping_id);
    struct job job = {namer, file, name_cache_use(&namer->cache, file->id), mapping, {0}};
    job.errand = (struct debug_errand){
        .supply = namer->supply,
        .fd = file->fd,
        .path = profile_string(profile, mapping->filename),
        .debug_path = file->debug_path,
        .pid = file->pid,
        .root = file->root,
        .owner = file->owner,
        .has_hung = job.cached->search_hung,
    };
    if (file->fd >= 0 && job.cached->awaited && namer_download(namer, job.cached->awaited)) {
        free(TAKE_PTR(job.cached->awaited));
        name_cache_clear(&namer->cache, job.cached);
        job.cached->must_reopen = true;
    }
    uint64_t demoted_until = job.cached->demotion.until;
    if (file->fd >= 0 && demoted_until && clock_monotonic() >= demoted_until) {
        job.cached->demotion.until = 0;
        job.cached->effort = EFFORT_LINES;
        name_cache_clear(&namer->cache, job.cached);
    }
    if (namer->level != SYMBOLS_FULL && job.cached->effort == EFFORT_LINES)
        job.cached->effort = EFFORT_NAMES;

    CLEANUP(name_copier_free) struct name_copier copier = {.file = job.cached, .profile = profile};
    AUTO_VEC(struct wanted) missing = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t address = profile_location(profile, locations[i])->address;
        struct wanted wanted = {.offset = address - mapping->start +
                                          (file->is_kernel ? 0 : mapping->file_offset),
                                .location = locations[i],
                                .memo = memos ? &memos[i] : NULL};
        if (!apply(&copier, &wanted) && wanted.offset < INT64_MAX)
            vec_push(&missing, wanted);
    }
    vec_sort(&missing, by_offset);
    for (size_t done = 0; done < missing.count;) {
        if (file->fd >= 0 && job.cached->memory > CACHE_BUDGET)
            name_cache_clear(&namer->cache, job.cached);
        if (!ask(&job, missing.items + done, missing.count - done))
            break;
        while (done < missing.count && apply(&copier, &missing.items[done]))
            done++;
    }

    job.cached->search_hung = job.errand.has_hung;
    if (job.errand.awaited.size) {
        free(job.cached->awaited);
        job.cached->awaited = xmemdup(&job.errand.awaited, sizeof(job.errand.awaited));
    }
    mapping->has_functions |= job.cached->was_read;
    if (job.cached->has_lines)
        mapping->has_filenames = mapping->has_line_numbers = mapping->has_inline_frames = true;
    namer->cached_ranges = namer->cache.range_count;
}
