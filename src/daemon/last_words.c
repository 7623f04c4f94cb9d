// What a process held when the OOM killer ended it: stored at once, and told in the log.
#include "daemon/daemon_private.h"

#include "base/buffer.h"
#include "base/log.h"
#include "profile/display.h"

#define LOGGED_STACKS 3
// From the leaf. The profile has them whole.
#define LOGGED_FRAMES 16
#define LOGGED_NAME_LENGTH 100
// Any user can have processes killed without end. After 20 at once, one in each of these is kept.
#define LAST_WORDS_DEBT (30 * SECOND)
#define MAX_LAST_WORDS_DEBT (20 * LAST_WORDS_DEBT)

static void word_stack(const struct profile *profile, uint32_t stack, struct buffer *out)
{
    size_t depth, frames = 0;
    const uint32_t *ids = profile_stack(profile, stack, &depth);
    buffer_truncate(out, 0);
    for (size_t i = 0; i < depth; i++) {
        const struct profile_location *location = profile_location(profile, ids[i]);
        for (size_t line = 0; line < MAX(location->line_count, 1); line++) {
            if (frames++ == LOGGED_FRAMES) {
                buffer_puts(out, " < ...");
                return;
            }
            AUTO_FREE char *made = NULL;
            buffer_printf(out, "%s%.*s", out->size ? " < " : "", LOGGED_NAME_LENGTH,
                          profile_frame_name(profile, location, line, &made));
        }
    }
}

static const char *label_of(const struct profile *profile, const char *key,
                            struct short_text *number)
{
    const struct profile_label *label =
        profile_find_label(profile, profile_sample(profile, 0)->labels, key);
    return label ? profile_label_text(profile, label, number) : "?";
}

static void log_last_words(const struct profile *profile)
{
    CLEANUP(intern_free) struct intern stacks = {0};
    AUTO_VEC(int64_t) sums = {0};
    AUTO_BUFFER text = {0};
    int64_t total = 0;
    for (size_t i = 0; i < profile_sample_count(profile); i++) {
        word_stack(profile, profile_sample(profile, i)->stack, &text);
        uint32_t id = intern_add(&stacks, text.data ?: "", text.size);
        vec_pad_with_zeros(&sums, id + 1);
        sums.items[id] += *profile_values(profile, i);
        total += *profile_values(profile, i);
    }
    struct short_text pid, unused;
    log_message("the OOM killer ended %s (process %s, service %s), which held %s; its largest "
                "stacks:",
                label_of(profile, "comm", &unused), label_of(profile, "pid", &pid),
                label_of(profile, PROFILE_SERVICE_LABEL, &unused), format_rough_size(total).text);
    for (size_t rank = 0; rank < MIN(sums.count, LOGGED_STACKS); rank++) {
        size_t largest = 0;
        for (size_t id = 1; id < sums.count; id++)
            largest = sums.items[id] > sums.items[largest] ? id : largest;
        log_message("%8s  %s", format_rough_size(sums.items[largest]).text,
                    (const char *)intern_bytes(&stacks, largest));
        sums.items[largest] = -1;
    }
}

void daemon_keep_last_words(struct daemon *daemon)
{
    struct profile *profiles[KIND_COUNT] = {0};
    while ((profiles[KIND_OOM] = feed_take_last_words(daemon->feed))) {
        uint64_t now = clock_monotonic();
        bool is_kept = !debt_exceeds(&daemon->last_words, MAX_LAST_WORDS_DEBT, now);
        if (is_kept) {
            debt_add(&daemon->last_words, LAST_WORDS_DEBT, now);
            log_last_words(profiles[KIND_OOM]);
            daemon_keep_profiles(daemon, profiles);
        }
        profile_free(profiles[KIND_OOM]);
        LOCK_SCOPE(&daemon->mutex);
        daemon->status.stored_oom_kills += is_kept;
        daemon->status.dropped_oom_kills += !is_kept;
    }
}
