#include "report/largest_stacks.h"

#include "base/buffer.h"
#include "profile/display.h"

#define SHOWN_STACKS 3
// From the leaf. The profile has them whole.
#define SHOWN_FRAMES 16
#define SHOWN_NAME_LENGTH 100

static void word_stack(const struct profile *profile, uint32_t stack, struct buffer *out)
{
    size_t depth, frames = 0;
    const uint32_t *ids = profile_stack(profile, stack, &depth);
    buffer_truncate(out, 0);
    for (size_t i = 0; i < depth; i++) {
        const struct profile_location *location = profile_location(profile, ids[i]);
        for (size_t line = 0; line < MAX(location->line_count, 1); line++) {
            if (frames++ == SHOWN_FRAMES) {
                buffer_puts(out, " < ...");
                return;
            }
            AUTO_FREE char *made = NULL;
            buffer_printf(out, "%s%.*s", out->size ? " < " : "", SHOWN_NAME_LENGTH,
                          profile_frame_name(profile, location, line, &made));
        }
    }
}

void word_largest_stacks(const struct profile *profile, string_list *lines)
{
    int column = profile_choose_type(profile, NULL, NULL);
    CLEANUP(intern_free) struct intern stacks = {0};
    AUTO_VEC(int64_t) sums = {0};
    AUTO_BUFFER text = {0};
    for (size_t i = 0; column >= 0 && i < profile_sample_count(profile); i++) {
        if (profile_values(profile, i)[column] <= 0)
            continue;
        word_stack(profile, profile_sample(profile, i)->stack, &text);
        uint32_t id = intern_add(&stacks, text.data ?: "", text.size);
        vec_pad_with_zeros(&sums, id + 1);
        sums.items[id] += profile_values(profile, i)[column];
    }
    for (size_t rank = 0; rank < MIN(sums.count, SHOWN_STACKS); rank++) {
        size_t largest = 0;
        for (size_t id = 1; id < sums.count; id++)
            largest = sums.items[id] > sums.items[largest] ? id : largest;
        vec_push(lines, xasprintf("%8s  %s", format_rough_size(sums.items[largest]).text,
                                  (const char *)intern_bytes(&stacks, largest)));
        sums.items[largest] = -1;
    }
}
