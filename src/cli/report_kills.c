#include "cli/report_kills.h"

#include <inttypes.h>

#include "base/buffer.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/report_stores.h"
#include "report/kills.h"
#include "report/wording.h"

struct listing {
    struct filter *filter;
    const char *directory;
    struct buffer *text;
};

static bool is_wanted(struct filter *filter, const struct profile *profile)
{
    if (!filter)
        return true;
    filter_start(filter, profile);
    for (size_t i = 0; i < profile_sample_count(profile); i++) {
        if (filter_keeps(filter, profile, i))
            return true;
    }
    return false;
}

static int list_kill(const struct profile *profile, const struct store_entry *entry, void *context,
                     UNUSED struct error *error)
{
    const struct listing *listing = context;
    if (!is_wanted(listing->filter, profile))
        return 0;
    if (!listing->text->size)
        buffer_printf(listing->text, "%-24s %7s %8s  %-15s  %-24s  %s\n", "TIME", "HELD", "PID",
                      "COMM", "SERVICE", "FILE");
    struct oom_kill victim = oom_kill_of(profile);
    AUTO_FREE char *path = store_entry_path(listing->directory, entry);
    AUTO_FREE char *file = text_printable(path);
    AUTO_FREE char *comm = text_printable(victim.comm);
    AUTO_FREE char *service = text_printable(victim.service);
    buffer_printf(listing->text, "%-24s %7s %8" PRId64 "  %-15s  %-24s  %s\n",
                  word_moment((int64_t)entry->start).text,
                  format_rough_size(MAX(victim.bytes, 0)).text, victim.pid, comm, service, file);
    return 0;
}

int report_list_kills(const struct report_input *input, struct filter *filter, int fd,
                      struct error *error)
{
    AUTO_BUFFER text = {0};
    bool is_watched = false;
    VEC_FOREACH (directory, &input->directories) {
        struct listing listing = {.filter = filter, .directory = *directory, .text = &text};
        int result = store_read(*directory, input->queries[SIDE_SHOWN], list_kill, &listing, error);
        if (result < 0)
            return result;
        is_watched |= result > 0 || report_store_has_memory(*directory);
    }
    if (!text.size)
        log_message("no %sOOM kill is stored for the range%s", filter ? "such " : "",
                    is_watched ? "" : " (" REPORT_MEMORY_CURE ")");
    int result = fd_write_all(fd, text.data, text.size);
    return result < 0 ? error_sys(error, -result, "cannot write the list") : 0;
}
