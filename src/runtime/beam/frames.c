#include "runtime/beam/frames.h"

#include <ctype.h>
#include <stdio.h>

#include "base/text.h"
#include "runtime/beam/innermost.h"

// More than a recipe has room for.
#define MAX_BEAM_FRAMES 2800
#define LINE_MASK ((1U << BEAM_LINE_BITS) - 1)
#define MAX_UTF8_SIZE 4
#define WORD 8
// The number of an address that is in no function.
#define NAMELESS UINT32_MAX

struct frame {
    uint64_t slot;
    uint32_t number; // of its address
};

struct frames {
    struct frame list[MAX_BEAM_FRAMES];
    uint32_t locations[MAX_BEAM_FRAMES]; // by number
    size_t count, location_count;
    struct beam_innermost innermost;
    uint64_t bottom; // the slot that ends the stack, if it was reached
};

bool beam_read_head(struct recipe_output *output, struct beam_head *head)
{
    *head = (struct beam_head){0};
    if (!reader_left(&output->reader))
        return false;
    head->place = reader_u64(&output->reader);
    if (head->place == BEAM_LOST)
        return true;
    head->process = reader_u64(&output->reader);
    head->top = reader_u64(&output->reader);
    head->top_word = reader_u64(&output->reader);
    if (head->place == BEAM_IN_ERLANG) {
        struct reader section = recipe_read_section(output);
        head->thread_top_address = reader_u64(&section);
        head->thread_top = recipe_read_bytes(&section);
    }
    return !output->reader.failed;
}

static char *put_atom(char *out, const char *atom)
{
    bool is_plain = islower((uint8_t)*atom);
    for (const char *at = atom; is_plain && *at; at++)
        is_plain = isalnum((uint8_t)*at) || *at == '_' || *at == '@';
    const char *quote = is_plain ? "" : "'";
    return stpcpy(stpcpy(stpcpy(out, quote), atom), quote);
}

// As each language's own stack traces have it: `cart:total/1`, but `Cart.total/1` in Elixir.
static uint32_t describe(struct recipe_output *output, struct reader *place,
                         struct frame_table *table)
{
    char module[MAX_BEAM_ATOM + 1], name[sizeof(module)];
    char full[2 * sizeof(module) + sizeof("'':''/255")], file[MAX_BEAM_PATH * MAX_UTF8_SIZE + 1];
    uint8_t arity = reader_u64(place);
    uint32_t first = reader_u64(place), location = reader_u64(place);
    struct reader atoms = recipe_read_section(output), characters = recipe_read_section(output);
    recipe_read_text(&atoms, module, sizeof(module));
    recipe_read_text(&atoms, name, sizeof(name));
    if (atoms.failed || characters.failed || place->failed)
        return INTERN_NONE;

    const char *alias = text_after(module, "Elixir.");
    char *end = alias ? stpcpy(stpcpy(stpcpy(full, alias), "."), name)
                      : put_atom(stpcpy(put_atom(full, module), ":"), name);
    snprintf(end, full + sizeof(full) - end, "/%u", arity);
    end = file;
    for (size_t i = 0; i < MAX_BEAM_PATH && reader_left(&characters); i++)
        end = utf8_put_character(end, reader_u64(&characters) >> BEAM_INTEGER_TAG_BITS);
    *end = '\0';
    bool begins_in_file = !location || (first ^ location) <= LINE_MASK;
    struct runtime_function function = {.name = full,
                                        .file = *file ? file : NULL,
                                        .start_line = begins_in_file ? first & LINE_MASK : 0};
    return frame_table_add(table, &(struct runtime_frame){&function, location & LINE_MASK}, 1);
}

// Returns false at the end.
static bool read_frame(struct recipe_output *output, struct frame_table *table,
                       struct frames *frames)
{
    struct reader *reader = &output->reader;
    uint64_t slot = reader_u64(reader);
    if (!reader_left(reader)) {
        frames->bottom = output->is_whole ? slot : 0;
        return false;
    }
    struct reader place = recipe_read_section(output);
    if (frames->count == MAX_BEAM_FRAMES)
        reader->failed = true;
    if (reader->failed || place.failed)
        return false;
    if (!reader_left(&place)) {
        if (frames->count)
            frames->list[frames->count++] = (struct frame){slot, NAMELESS};
        return true;
    }
    uint64_t number = reader_u64(&place);
    if (number == frames->location_count) {
        frames->locations[number] = describe(output, &place, table);
        frames->location_count += frames->locations[number] != INTERN_NONE;
    }
    if (!frames->count) {
        frames->innermost.function = reader_u64(reader);
        frames->innermost.function_end = reader_u64(reader);
        frames->innermost.address = reader_u64(reader);
        frames->innermost.code = recipe_read_bytes(reader);
    }
    reader->failed |= number >= frames->location_count;
    if (!reader->failed)
        frames->list[frames->count++] = (struct frame){slot, number};
    return !reader->failed;
}

// Returns the index of the innermost frame's caller, or 0 if that is in doubt.
static size_t skip_stale(struct frames *frames, const struct beam_head *head)
{
    uint64_t own_slot = frames->list[0].slot;
    // A function has filled its frame before it calls another. Shared routines may come earlier,
    // but only with %rsp are their return addresses on this stack.
    bool is_calling = head->convention != BEAM_IN_RSP && own_slot == head->top;
    if (frames->count == 1 || head->place == BEAM_IN_DIRTY_CALL || is_calling)
        return 1;
    // The caller is in the link register, so there is no frame.
    if (frames->list[1].slot < head->top)
        return 1;
    frames->innermost.convention = head->convention;
    frames->innermost.sp = own_slot ? own_slot + WORD : head->top;
    // With +JPperf, a shared routine may have pushed the function's frame pointer.
    frames->innermost.fp = own_slot == head->top + WORD ? head->top_word : head->fp;
    uint64_t slot = beam_find_return_slot(&frames->innermost);
    size_t i = 1;
    while (i < frames->count && frames->list[i].slot < slot)
        i++;
    // A frame pointer may lie in between.
    uint64_t gap = (i < frames->count ? frames->list[i].slot : frames->bottom) - slot;
    return slot && gap <= (head->convention == BEAM_IN_RSP ? WORD : 0) ? i : 0;
}

bool beam_read_frames(struct recipe_output *output, const struct beam_head *head,
                      struct stack_edits *edits, size_t position)
{
    struct frames frames;
    frames.count = frames.location_count = frames.bottom = 0;
    while (read_frame(output, edits->table, &frames))
        continue;
    if (!frames.count)
        return output->is_whole;
    // The frame above it belongs to a function that was not found.
    if (head->convention != BEAM_IN_RSP && frames.list[0].slot > head->top)
        return false;
    stack_edits_insert(edits, position, frames.locations[frames.list[0].number]);
    size_t caller = skip_stale(&frames, head);
    output->is_whole &= caller != 0;
    // Recursion is how Erlang loops, so a run of calls from one place is one frame.
    uint32_t last = frames.list[0].slot ? frames.list[0].number : NAMELESS;
    for (size_t i = caller; caller && i < frames.count; i++) {
        uint32_t number = frames.list[i].number;
        if (number == last || number == NAMELESS)
            continue;
        stack_edits_insert(edits, position, frames.locations[number]);
        last = number;
    }
    return true;
}
