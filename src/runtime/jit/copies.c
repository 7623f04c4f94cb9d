#include "runtime/jit/copies.h"

#include <xxhash.h>

#include "base/u64map.h"
#include "runtime/jit/changes.h"

// A rule may rest on code this far outside its window. The image's headers go before that.
#define MARGIN (24 * KIB)
#define COPY_SIZE (WINDOW_SIZE + 2 * MARGIN)
#define PIECE_SIZE (4 * KIB)
// That is 16 MiB of code, and 50 KiB for the windows.
#define MAX_WINDOWS 512
// One process may use half of what all may copy. A copy that differs brings more work.
#define DEBT_PER_READ (1200 * MICROSECOND)
#define DEBT_PER_CHANGE (2 * DEBT_PER_READ)
#define MAX_DEBT SECOND
#define LINE_SIZE (WINDOW_SIZE / 32)
// Code that was rewritten often is trusted again after so many reads without that.
#define QUIET_READS 16
// Between reads in a recording. Those that come sooner count for less.
#define USUAL_GAP (200 * MILLISECOND)
// How long the last copy of a process that has gone may serve: the daemon reads every 2 s.
#define MAX_AFTERLIFE (3 * SECOND)
#define MAX_CALL_SIZE 8
#define STEP_SLOTS 4096
// A stale return address leads to a dead end within so many frames.
#define MAX_STALE_FRAMES 3

struct window {
    uint64_t start;
    struct image *image, *earlier; // the latest copy, and the one before that differed
    uint64_t read_at;              // when the latest read began
    uint64_t gap;                  // since the read before it
    uint64_t changed_by;           // when the first read of this copy had ended
    enum code_change change;       // that the latest read has found, and the copy lacks
    uint64_t failed_at;            // the code was gone
    // Where a rule was seen to change, when that was last, and the least time between two of those.
    uint32_t rewritten_lines;
    uint64_t rewritten_by, pace;
    uint32_t missed_lines; // where a sample since the read before the latest ran code in no copy
};

struct code_copies {
    struct images *images;
    struct u64map windows;
    struct debt reading;
    uint64_t doubted_sample;  // its time
    uint64_t doubted_address; // which has no rule in that sample
    bool was_used;            // in this walk
    // A hash of each return address that a current copy has led to and past, with the size of the
    // frame.
    uint16_t steps[STEP_SLOTS];
};

struct code_copies *code_copies_new(struct images *images)
{
    struct code_copies *copies = NEW(struct code_copies);
    copies->images = images;
    return copies;
}

static void free_window(struct code_copies *copies, struct window *window)
{
    images_release(copies->images, window->image);
    images_release(copies->images, window->earlier);
    free(window);
}

void code_copies_free(struct code_copies *copies)
{
    if (!copies)
        return;
    U64MAP_FOREACH (slot, &copies->windows)
        free_window(copies, slot->value);
    u64map_free(&copies->windows);
    free(copies);
}

static void drop_oldest_window(struct code_copies *copies)
{
    uint64_t key = 0, oldest = UINT64_MAX;
    U64MAP_FOREACH (slot, &copies->windows) {
        const struct window *window = slot->value;
        key = window->read_at < oldest ? slot->key : key;
        oldest = MIN(oldest, window->read_at);
    }
    free_window(copies, u64map_remove(&copies->windows, key));
}

static struct window *window_at(struct code_copies *copies, uint64_t address)
{
    struct window *window = u64map_get(&copies->windows, address / WINDOW_SIZE);
    if (window)
        return window;
    if (copies->windows.count == MAX_WINDOWS)
        drop_oldest_window(copies);
    window = NEW(struct window);
    window->start = address - address % WINDOW_SIZE;
    u64map_put(&copies->windows, address / WINDOW_SIZE, window);
    return window;
}

// In an image, so that a window is one of the workers' regions.
static uint64_t offset_of(const struct window *window, uint64_t address)
{
    return WINDOW_SIZE + address - window->start;
}

static uint32_t line_of(const struct window *window, uint64_t address)
{
    return 1U << (address - window->start) / LINE_SIZE;
}

// What is not generated code, or cannot be read, is left as zeros. False if that is so at
// `address`.
static bool copy_code(const struct window *window, const struct runtime_sample *sample,
                      uint64_t address, struct buffer *bytes)
{
    struct target_range ranges[COPY_SIZE / PIECE_SIZE];
    uint64_t start = window->start - MIN(window->start, MARGIN);
    uint64_t end = window->start + WINDOW_SIZE + MARGIN;
    image_lay_out(bytes, &(struct image_layout){.arch = sample->input->arch,
                                                .code_address = start,
                                                .code_offset = offset_of(window, start),
                                                .code_size = end - start});
    size_t count = 0, wanted = 0;
    for (uint64_t piece = start; piece < end; piece += PIECE_SIZE) {
        const struct mapping *mapping = address_space_find(sample->input->space, piece);
        if (!mapping || !mapping_is_generated(mapping))
            continue;
        wanted = piece <= address ? count : wanted;
        ranges[count++] = (struct target_range){
            .address = piece, .size = PIECE_SIZE, .out = bytes->data + offset_of(window, piece)};
    }
    if (count)
        target_read_ranges(sample->target, ranges, count);
    return count && ranges[wanted].done;
}

static enum code_change compare(const struct window *window, const struct runtime_sample *sample,
                                const struct buffer *bytes)
{
    if (!window->image || !window->image->bytes.size)
        return CODE_MAY_DIFFER;
    return code_compare(&(struct code_versions){.old = (const uint8_t *)window->image->bytes.data,
                                                .new = (const uint8_t *)bytes->data,
                                                .size = bytes->size,
                                                .address = window->start - WINDOW_SIZE,
                                                .arch = sample->input->arch,
                                                .space = sample->input->space});
}

// Rules are dear to derive, so the copy stays unless the code has changed by more than `tolerated`.
static void read_window(struct code_copies *copies, struct window *window,
                        const struct runtime_sample *sample, uint64_t address,
                        enum code_change tolerated)
{
    uint64_t now = clock_monotonic();
    if (debt_exceeds(&copies->reading, MAX_DEBT, now) || !target_may_wait(sample->target) ||
        !images_afford(copies->images, COPY_SIZE, now))
        return;
    debt_add(&copies->reading, DEBT_PER_READ, now);
    AUTO_BUFFER bytes = {0};
    if (!copy_code(window, sample, address, &bytes)) {
        window->failed_at = now;
        return;
    }
    if (window->read_at < sample->sample->record->time) {
        window->gap = now - window->read_at;
        window->missed_lines = 0;
    }
    window->read_at = now;
    window->change = compare(window, sample, &bytes);
    if (window->change <= tolerated)
        return;
    window->change = CODE_IS_SAME;
    struct image *image = images_add(copies->images, &bytes);
    if (image == window->image) {
        images_release(copies->images, image);
        return;
    }
    debt_add(&copies->reading, DEBT_PER_CHANGE, now);
    // If the sample is older than two changes, the copy from before it is still the one to ask.
    bool keeps_earlier = window->earlier && sample->sample->record->time < window->changed_by;
    images_release(copies->images, keeps_earlier ? window->image : window->earlier);
    window->earlier = keeps_earlier ? window->earlier : window->image;
    window->image = image;
    window->changed_by = clock_monotonic();
}

static bool is_quiet(const struct window *window, uint64_t gap)
{
    return window->read_at >= window->rewritten_by + QUIET_READS * MAX(gap, USUAL_GAP);
}

// Reads can miss code that came and went between them, if it is rewritten that often.
static bool is_restless(const struct window *window, uint64_t address, uint64_t gap)
{
    return window->rewritten_lines & line_of(window, address) && window->pace &&
           window->pace < gap + gap / 2 && !is_quiet(window, gap);
}

static void note_rewriting(struct window *window, uint64_t address)
{
    uint64_t since = window->changed_by - window->rewritten_by;
    if (!window->rewritten_by || (since && is_quiet(window, window->gap))) {
        window->rewritten_lines = window->pace = 0;
    } else if (since) {
        // Between two reads in a row, it may have been rewritten any number of times.
        bool is_in_a_row = since < window->gap + window->gap / 2;
        window->pace = is_in_a_row ? 1 : MIN(since, window->pace ?: since);
    }
    window->rewritten_by = window->changed_by;
    window->rewritten_lines |= line_of(window, address);
}

// No read follows a process's last samples. Its last copy serves them if nothing hints at a change;
// code_copies_review() then lets only steps stand that have been seen before.
static bool outlasts_code(const struct code_copies *copies, const struct window *window,
                          const struct runtime_sample *sample, uint64_t address)
{
    uint64_t time = sample->sample->record->time, age = time - window->read_at;
    const struct mapping *mapping = address_space_find(sample->input->space, address);
    return window->failed_at >= time && time != copies->doubted_sample && age < MAX_AFTERLIFE &&
           mapping && mapping->mapped_at < window->read_at &&
           window->rewritten_by + age < window->read_at && !is_restless(window, address, age);
}

// Whether the bytes that a sample brought from its innermost frame allow that it ran in this copy.
static bool may_have_run(const struct window *window, const struct image *image,
                         const struct runtime_sample *sample)
{
    if (!image || !image->bytes.size)
        return image;
    uint64_t address = sample->input->registers.pc & -LEAF_CODE_SIZE;
    return code_resembles(&(struct code_versions){.old = (const uint8_t *)image->bytes.data +
                                                         offset_of(window, address),
                                                  .new = sample->sample->record->leaf_code,
                                                  .size = LEAF_CODE_SIZE,
                                                  .address = address,
                                                  .arch = sample->input->arch,
                                                  .space = sample->input->space});
}

// NULL if it has no copy that can serve the sample.
static struct window *current_window(struct code_copies *copies,
                                     const struct runtime_sample *sample, uint64_t address)
{
    uint64_t time = sample->sample->record->time;
    if (time == copies->doubted_sample && address == copies->doubted_address)
        return NULL;
    struct window *window = window_at(copies, address);
    if (window->read_at < time && window->failed_at < time)
        read_window(copies, window, sample, address, CODE_WAS_PATCHED);
    if (window->earlier && time >= window->changed_by)
        images_release(copies->images, TAKE_PTR(window->earlier));
    copies->was_used = true;
    if (!window->image ||
        (window->read_at < time && !outlasts_code(copies, window, sample, address)))
        return NULL;
    if (address == sample->input->registers.pc && !may_have_run(window, window->image, sample) &&
        !may_have_run(window, window->earlier, sample))
        window->missed_lines |= line_of(window, address);
    return window->missed_lines & line_of(window, address) ? NULL : window;
}

// Whether code has only been added here since the copy was made.
static bool was_blank(const struct image *image, uint64_t offset)
{
    return image->bytes.size &&
           code_is_blank((const uint8_t *)image->bytes.data, image->bytes.size, offset);
}

// Whether both copies are at hand, and equal in so much of a range as they have.
static bool is_unchanged(const struct window *window, uint64_t start, uint64_t end)
{
    const struct buffer *latest = &window->image->bytes, *earlier = &window->earlier->bytes;
    uint64_t to = offset_of(window, MIN(end, window->start + WINDOW_SIZE + MARGIN));
    uint64_t from = MIN(offset_of(window, MAX(start + MARGIN, window->start) - MARGIN), to);
    return latest->size && earlier->size &&
           memcmp(latest->data + from, earlier->data + from, to - from) == 0;
}

// 0 if there is no rule.
static uint64_t hash_of(struct cached_rule found)
{
    return found.rule && found.rule->kind != RULE_NONE
               ? XXH3_64bits(found.rule, rule_size(found.rule))
               : 0;
}

// Reads the code again if the copy cannot give the rule: its bytes have had to make room, or the
// answer may lie in what has been added since.
static void complete_copy(struct code_copies *copies, struct window *window,
                          const struct runtime_sample *sample, uint64_t address, uint64_t view,
                          uid_t user)
{
    if (window->failed_at > window->read_at ||
        (window->change == CODE_IS_SAME && window->image->bytes.size))
        return;
    uint64_t offset = offset_of(window, address);
    struct cached_rule found = {0};
    if (!was_blank(window->image, offset))
        found = images_find_rule(copies->images, window->image, offset | view, user);
    if (!found.rule || (view == RULE_VIEW_DERIVED && window->change && !hash_of(found)))
        read_window(copies, window, sample, address, CODE_IS_SAME);
}

struct cached_rule code_copies_find(struct code_copies *copies, const struct runtime_sample *sample,
                                    uint64_t address, uint64_t view, uid_t user)
{
    struct window *window = current_window(copies, sample, address);
    if (!window)
        return (struct cached_rule){0};
    complete_copy(copies, window, sample, address, view, user);
    uint64_t offset = offset_of(window, address);
    bool must_agree =
        view == RULE_VIEW_DERIVED && window->earlier && !was_blank(window->earlier, offset);
    uint64_t earlier =
        must_agree ? hash_of(images_find_rule(copies->images, window->earlier, offset | view, user))
                   : 0;
    struct cached_rule found = images_find_rule(copies->images, window->image, offset | view, user);
    if (must_agree && earlier != hash_of(found)) {
        if (earlier && found.rule)
            note_rewriting(window, address);
        return (struct cached_rule){0};
    }
    // A call that has been patched may have led elsewhere.
    if (found.reach &&
        (window->change == CODE_WAS_PATCHED ||
         (window->earlier && !is_unchanged(window, address - MAX_CALL_SIZE, address + 1))))
        found.reach = CALL_REACHES_ANYWHERE;
    return is_restless(window, address, window->gap) ? (struct cached_rule){0} : found;
}

uint64_t code_copies_steady_since(struct code_copies *copies, const struct runtime_sample *sample,
                                  uint64_t address, uint64_t start, uint64_t end)
{
    struct window *window = current_window(copies, sample, address);
    if (!window)
        return 0;
    if (window->earlier && !was_blank(window->earlier, offset_of(window, address)) &&
        !is_unchanged(window, start, end)) {
        note_rewriting(window, address);
        return 0;
    }
    return is_restless(window, address, window->gap) ? 0 : window->changed_by;
}

// Code that came and went unseen has another function's rule, and that may find a stale address.
static bool leads_to_dead_end(const struct user_stack *stack, size_t caller)
{
    return (stack->ending == STACK_NO_MAPPING || stack->ending == STACK_NO_RULE ||
            stack->ending == STACK_BAD_RULE || stack->ending == STACK_BEYOND_COPY ||
            stack->ending == STACK_UNREADABLE || stack->ends_at_zero) &&
           stack->depth - caller <= MAX_STALE_FRAMES;
}

bool code_copies_review(struct code_copies *copies, const struct runtime_sample *sample)
{
    uint64_t time = sample->sample->record->time;
    bool was_used = copies->was_used;
    copies->was_used = false;
    for (size_t i = 1; was_used && time != copies->doubted_sample && i < sample->stack->depth;
         i++) {
        const struct unwind_frame *caller = &sample->stack->frames[i], *frame = caller - 1;
        const struct window *window =
            mapping_is_generated(frame->mapping) && !frame->stepper
                ? u64map_get(&copies->windows, frame->address / WINDOW_SIZE)
                : NULL;
        if (!window)
            continue;
        uint64_t hash =
            XXH3_64bits_withSeed(&caller->address, sizeof(caller->address), caller->sp - frame->sp);
        uint16_t *slot = &copies->steps[hash % STEP_SLOTS], tag = hash >> 48 | 1;
        if (window->read_at >= time && !leads_to_dead_end(sample->stack, i)) {
            *slot = tag;
        } else if (*slot != tag) {
            copies->doubted_sample = time;
            copies->doubted_address = window->read_at >= time ? frame->address : 0;
            return true;
        }
    }
    return false;
}
