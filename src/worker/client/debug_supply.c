#include "worker/client/debug_supply.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/intern.h"
#include "base/log.h"
#include "worker/client/debug_finder.h"
#include "worker/client/debuginfod.h"

#define SEARCH_TIMEOUT (2 * SECOND)
// For all downloads together, so that a server that never answers is waited for only once.
#define DOWNLOAD_PATIENCE (2 * MINUTE)
#define DOWNLOAD_POLL_PERIOD (20 * MILLISECOND)
// A daemon meets new files without end, and a log has to stay readable.
#define MAX_NOTICES 50
// The cursor of a query that has had its download.
#define AFTER_DOWNLOAD UINT32_MAX

struct debug_supply {
    struct debug_finder *finder;
    struct debuginfod *debuginfod; // NULL unless it is configured
    uint64_t patience;
    bool is_quiet;
    struct intern notices;
    _Atomic uint64_t deadline;
};

struct debug_supply *debug_supply_new(const struct debug_supply_options *options)
{
    struct debug_supply *supply = NEW(struct debug_supply);
    supply->finder = debug_finder_new(options->directories);
    if (options->debuginfod_urls && options->debuginfod_urls->count)
        supply->debuginfod = debuginfod_new(options->debuginfod_urls);
    supply->patience = options->waits_for_downloads ? DOWNLOAD_PATIENCE : 0;
    supply->is_quiet = options->is_quiet;
    supply->deadline = UINT64_MAX;
    return supply;
}

void debug_supply_free(struct debug_supply *supply)
{
    debug_finder_free(supply->finder);
    debuginfod_freep(&supply->debuginfod);
    intern_free(&supply->notices);
    free(supply);
}

void debug_supply_set_deadline(struct debug_supply *supply, uint64_t deadline)
{
    supply->deadline = deadline;
}

const _Atomic uint64_t *debug_supply_deadline(const struct debug_supply *supply)
{
    return &supply->deadline;
}

void debug_supply_say(struct debug_supply *supply, char *text)
{
    size_t count = intern_count(&supply->notices);
    if (!supply->is_quiet && count < MAX_NOTICES &&
        intern_add(&supply->notices, text, strlen(text)) == count)
        log_message("%s%s", text, count + 1 == MAX_NOTICES ? "; no more such notices follow" : "");
    free(text);
}

static void take_notice(void *context, enum debug_notice notice)
{
    static const char *const causes[NOTICE_KINDS] = {
        [NOTICE_COMPRESSION] = "is compressed in an unknown way (use zlib or zstd)",
        [NOTICE_TOO_LARGE] = "inflates to more than 1 GiB (store it uncompressed)",
        [NOTICE_NO_SPLIT_UNIT] = "needs a .dwo or .dwp file that is missing or from another build "
                                 "(name its folder with --debug-dir)",
        [NOTICE_NO_SUPPLEMENT] =
            "needs a dwz file that is missing (name its folder with --debug-dir)",
        [NOTICE_DAMAGED_DWARF] = "is damaged",
    };
    const struct debug_errand *errand = context;
    char *text = NULL;
    if (notice != NOTICE_MISMATCH)
        text = xasprintf("%s may lack lines and inlined calls: its debug information %s",
                         errand->path, causes[notice]);
    else if (errand->candidate)
        text = xasprintf("%s does not match %s, and is not used (it is from another build)",
                         errand->candidate, errand->path);
    if (text)
        debug_supply_say(errand->supply, text);
}

static enum download_state await(struct debug_supply *supply, const struct build_id *id,
                                 const char **path)
{
    enum download_state state = DOWNLOAD_FAILED;
    while (supply->debuginfod && id->size && clock_monotonic() < supply->deadline &&
           (state = debuginfod_poll(supply->debuginfod, id, path)) == DOWNLOAD_PENDING &&
           supply->patience) {
        usleep(DOWNLOAD_POLL_PERIOD / MICROSECOND);
        supply->patience -= DOWNLOAD_POLL_PERIOD;
        if (!supply->patience)
            log_message("no longer waiting for debuginfod, which is slow");
    }
    return state;
}

const char *debug_supply_download(struct debug_supply *supply, const struct build_id *id)
{
    const char *path;
    return await(supply, id, &path) == DOWNLOAD_DONE ? path : NULL;
}

static int open_download(struct debug_errand *errand, struct debug_query *query)
{
    const char *path;
    query->cursor = AFTER_DOWNLOAD;
    if (await(errand->supply, &query->build_id, &path) != DOWNLOAD_DONE) {
        if (errand->supply->debuginfod && query->build_id.size)
            errand->awaited = query->build_id;
        return -1;
    }
    errand->candidate = xstrdup(path);
    return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static int open_next(void *context, struct debug_query *query)
{
    struct debug_errand *errand = context;
    struct debug_supply *supply = errand->supply;
    free(TAKE_PTR(errand->candidate));
    if (errand->has_hung || query->cursor == AFTER_DOWNLOAD)
        return -1;
    struct debug_place place = {.path = errand->path,
                                .debug_path = errand->debug_path,
                                .pid = errand->pid,
                                .root = errand->root,
                                .owner = errand->owner};
    int fd = debug_finder_next(supply->finder, &place, query, &errand->candidate, SEARCH_TIMEOUT,
                               &supply->deadline);
    if (fd != -ETIMEDOUT)
        return fd < 0 ? open_download(errand, query) : fd;
    errand->has_hung = true;
    if (clock_monotonic() < supply->deadline)
        debug_supply_say(supply, xasprintf("gave up looking for the debug file of %s, as a file "
                                           "system does not answer",
                                           errand->path));
    return -1;
}

struct debug_source debug_errand_source(struct debug_errand *errand)
{
    return (struct debug_source){open_next, take_notice, errand};
}
