#include "worker/namer.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/log.h"
#include "worker/debug_finder.h"
#include "worker/debug_relay.h"
#include "worker/name_cache.h"
#include "worker/worker.h"

// Room for about 20,000 functions, or as many addresses with their inlined calls.
#define CACHE_BUDGET (4 * MIB)
// Gigabytes of DWARF take seconds to inflate and index; a symbol table takes milliseconds.
#define LINES_TIMEOUT (20 * SECOND)
#define NAMES_TIMEOUT (5 * SECOND)
#define SEARCH_TIMEOUT (2 * SECOND)
// A daemon meets new files without end, and a log has to stay readable.
#define MAX_NOTICES 50
// How soon a wait notices a deadline that another thread sets.
#define DEADLINE_CHECK_PERIOD (100 * MILLISECOND)

struct namer {
    enum symbols_level level;
    struct worker *worker;
    struct debug_finder *finder;
    struct name_cache cache;
    struct intern notices;
    struct buffer request, reply;
    _Atomic uint64_t deadline;
    _Atomic uint64_t cached_ranges, files_set_aside;
};

// One call of namer_name().
struct job {
    struct namer *namer;
    const struct naming_file *file;
    struct named_file *cached;
    const char *path;
    const struct profile_mapping *mapping;
    char *candidate; // the debug file that the worker was given last
};

struct wanted {
    uint64_t offset;
    uint32_t location;
};

struct namer *namer_new(const struct namer_options *options)
{
    struct namer *namer = NEW(struct namer);
    namer->level = options->level;
    namer->worker = worker_new("names");
    namer->finder = debug_finder_new(options->debug_dirs);
    namer->cache.budget = CACHE_BUDGET;
    namer->deadline = UINT64_MAX;
    return namer;
}

void namer_free(struct namer *namer)
{
    worker_free(namer->worker);
    debug_finder_free(namer->finder);
    intern_free(&namer->notices);
    name_cache_free(&namer->cache);
    buffer_free(&namer->request);
    buffer_free(&namer->reply);
    free(namer);
}

void namer_set_deadline(struct namer *namer, uint64_t deadline)
{
    namer->deadline = deadline;
}

struct namer_stats namer_stats(const struct namer *namer)
{
    return (struct namer_stats){namer->cached_ranges, namer->files_set_aside,
                                worker_pid(namer->worker)};
}

static void say_once(struct namer *namer, char *text)
{
    size_t count = intern_count(&namer->notices);
    if (count < MAX_NOTICES && intern_add(&namer->notices, text, strlen(text)) == count)
        log_message("%s%s", text, count + 1 == MAX_NOTICES ? "; no more such notices follow" : "");
    free(text);
}

static void take_notice(void *context, enum debug_notice notice)
{
    static const char *const causes[NOTICE_KINDS] = {
        [NOTICE_COMPRESSION] = "is compressed in an unknown way (convert it with "
                               "objcopy --compress-debug-sections=zlib)",
        [NOTICE_TOO_LARGE] = "inflates to more than 1 GiB (store it uncompressed)",
        [NOTICE_SPLIT_DWARF] = "is split into .dwo or .dwp files, which libdw cannot read (build "
                               "without -gsplit-dwarf)",
        [NOTICE_NO_SUPPLEMENT] = "needs a dwz file that is missing (name its folder with "
                                 "--debug-dir)",
        [NOTICE_DAMAGED_DWARF] = "is damaged",
    };
    struct job *job = context;
    if (notice != NOTICE_MISMATCH)
        say_once(job->namer,
                 xasprintf("%s may lack lines and inlined calls: its debug information %s",
                           job->path, causes[notice]));
    else if (job->candidate)
        say_once(job->namer, xasprintf("%s does not match %s, and is not used (it is from another "
                                       "build)",
                                       job->candidate, job->path));
}

static int open_debug_file(void *context, struct debug_query *query)
{
    struct job *job = context;
    struct statx status;
    free(TAKE_PTR(job->candidate));
    if (job->cached->search_hung ||
        statx(job->file->fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_UID, &status) < 0)
        return -1;
    struct debug_place place = {.path = job->path,
                                .debug_path = job->file->debug_path,
                                .pid = job->file->pid,
                                .owner = status.stx_uid};
    int fd = debug_finder_next(job->namer->finder, &place, query, &job->candidate, SEARCH_TIMEOUT,
                               &job->namer->deadline);
    if (fd == -ETIMEDOUT && clock_monotonic() < job->namer->deadline) {
        job->cached->search_hung = true;
        say_once(job->namer, xasprintf("gave up looking for the debug file of %s, as a file system "
                                       "does not answer",
                                       job->path));
    }
    return MAX(fd, -1);
}

static uint64_t earliest(const struct namer *namer, uint64_t deadline)
{
    uint64_t ours = namer->deadline;
    return MIN(ours, deadline);
}

static int receive(struct namer *namer, int channel, uint64_t deadline)
{
    struct pollfd entry = {.fd = channel, .events = POLLIN};
    do {
        if (clock_monotonic() >= earliest(namer, deadline))
            return -ETIMEDOUT;
    } while (poll(&entry, 1, DEADLINE_CHECK_PERIOD / MILLISECOND) <= 0);
    return channel_receive(channel, &namer->reply, NAMES_MAX_REPLY_SIZE, NULL,
                           earliest(namer, deadline));
}

// Sends the request and leaves the reply in the namer. -ECHILD if there is no worker to be had.
static int converse(struct job *job)
{
    struct namer *namer = job->namer;
    uint64_t timeout = job->cached->effort == EFFORT_LINES ? LINES_TIMEOUT : NAMES_TIMEOUT;
    int channel = worker_send(namer->worker, namer->request.data, namer->request.size,
                              job->file->fd, timeout);
    if (channel < 0)
        return -ECHILD;
    uint64_t deadline = clock_monotonic() + timeout;
    struct debug_source source = {open_debug_file, take_notice, job};
    int result;
    while ((result = receive(namer, channel, deadline)) == 0 && debug_relay_owns(&namer->reply)) {
        if ((result = debug_relay_serve(channel, &namer->reply, &source, deadline)) < 0)
            break;
    }
    return result;
}

static void fall_back(struct job *job, int cause)
{
    static const char *const outcomes[] = {
        [EFFORT_NAMES] = "going on without its source lines",
        [EFFORT_BARE] = "going on with only its own symbol table",
        [EFFORT_NONE] = "its frames stay unnamed",
    };
    job->cached->effort++;
    job->namer->files_set_aside += job->cached->effort == EFFORT_NONE;
    say_once(job->namer,
             xasprintf("%s %s the names worker; %s", job->path,
                       cause == -ETIMEDOUT ? "held up" : "crashed", outcomes[job->cached->effort]));
}

// Has the worker answer for the first of these offsets, and more. False if it is no use to go on.
static bool ask(struct job *job, const struct wanted *wanted, size_t count)
{
    struct namer *namer = job->namer;
    if (job->file->fd < 0 || job->cached->effort == EFFORT_NONE ||
        clock_monotonic() >= namer->deadline)
        return false;
    struct names_request request = {job->file->id,
                                    job->file->stamp,
                                    job->mapping->file_offset,
                                    job->mapping->limit - job->mapping->start,
                                    job->cached->effort,
                                    MIN(count, NAMES_MAX_OFFSETS)};
    buffer_truncate(&namer->request, 0);
    buffer_append(&namer->request, &request, sizeof(request));
    for (size_t i = 0; i < request.count; i++)
        buffer_append(&namer->request, &wanted[i].offset, sizeof(wanted[i].offset));

    int result = converse(job);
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
    if (result == -ECHILD || clock_monotonic() >= namer->deadline)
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

static bool apply(const struct job *job, struct profile *profile, const struct wanted *wanted)
{
    const struct named_range *range = named_file_find(job->cached, wanted->offset);
    if (range)
        named_file_apply(job->cached, range, profile, wanted->location);
    return range;
}

void namer_name(struct namer *namer, struct profile *profile, uint32_t mapping_id,
                const struct naming_file *file, const uint32_t *locations, size_t count)
{
    struct profile_mapping *mapping = profile_mapping(profile, mapping_id);
    struct job job = {namer,
                      file,
                      name_cache_use(&namer->cache, file->id),
                      profile_string(profile, mapping->filename),
                      mapping,
                      NULL};
    if (namer->level != SYMBOLS_FULL && job.cached->effort == EFFORT_LINES)
        job.cached->effort = EFFORT_NAMES;

    AUTO_VEC(struct wanted) missing = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t address = profile_location(profile, locations[i])->address;
        struct wanted wanted = {address - mapping->start + mapping->file_offset, locations[i]};
        if (!apply(&job, profile, &wanted) && wanted.offset < INT64_MAX)
            vec_push(&missing, wanted);
    }
    vec_sort(&missing, by_offset);
    for (size_t done = 0; done < missing.count;) {
        if (file->fd >= 0 && job.cached->memory > CACHE_BUDGET)
            name_cache_clear(&namer->cache, job.cached);
        if (!ask(&job, missing.items + done, missing.count - done))
            break;
        while (done < missing.count && apply(&job, profile, &missing.items[done]))
            done++;
    }

    free(job.candidate);
    mapping->has_functions |= job.cached->was_read;
    if (job.cached->has_lines)
        mapping->has_filenames = mapping->has_line_numbers = mapping->has_inline_frames = true;
    namer->cached_ranges = namer->cache.range_count;
}
