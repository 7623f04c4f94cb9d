#include "runtime/lua/frames.h"

#include <stdio.h>

#include "base/text.h"

// Of one process, about 50 bytes each. Then they are learned afresh.
#define MAX_KNOWN_NAMES 4096
// How much of a chunk's own text stands for its name, as in a traceback.
#define MAX_QUOTED_SOURCE 45

struct known_name {
    uint8_t rank;
    char text[];
};

void lua_names_free(struct lua_names *names)
{
    U64MAP_FOREACH (slot, &names->known)
        free(slot->value);
    u64map_free(&names->known);
}

uint64_t lua_read_frames(struct recipe_output *output, lua_frames *frames)
{
    frames->count = 0;
    while (reader_left(&output->reader)) {
        uint64_t word = reader_u64(&output->reader);
        if (word & LUA_END)
            return word;
        struct lua_frame frame = {.flags = word, .position = word >> LUA_POSITION_SHIFT};
        frame.anchor = reader_u64(&output->reader);
        frame.details = recipe_read_section(output);
        if (!reader_copy(&frame.details, &frame.function, sizeof(frame.function)))
            break;
        if (word & LUA_TELLS_CALLEE)
            frame.call = recipe_read_section(output);
        vec_push(frames, frame);
    }
    return 0;
}

bool lua_frame_move(struct lua_frame *frame, uint64_t pc)
{
    uint64_t position = pc - frame->function.code;
    if (!position || position > frame->function.code_size || position % LUA_INSTRUCTION_SIZE)
        return false;
    frame->position = position;
    return true;
}

size_t lua_group_end(const lua_frames *frames, size_t first)
{
    while (++first < frames->count && !(frames->items[first].flags & LUA_STARTS_GROUP))
        continue;
    return first;
}

// Keeps the name if it is the function's best, and else replaces it with that.
static enum lua_rank settle_name(struct lua_names *names, uint64_t key, enum lua_rank rank,
                                 char name[MAX_LUA_NAME])
{
    struct known_name *known = u64map_get(&names->known, key);
    if (known && known->rank >= rank) {
        text_copy(name, MAX_LUA_NAME, known->text);
        return known->rank;
    }
    if (rank == LUA_NAMELESS)
        return rank;
    if (names->known.count == MAX_KNOWN_NAMES)
        lua_names_free(names);
    size_t size = strlen(name) + 1;
    known = xcalloc(1, sizeof(*known) + size);
    known->rank = rank;
    memcpy(known->text, name, size);
    free(u64map_put(&names->known, key, known));
    return rank;
}

// As a traceback shows it, but a path stays whole.
static void show_source(const char *source, char out[MAX_LUA_SOURCE])
{
    int length = MIN(strcspn(source, "\r\n"), MAX_QUOTED_SOURCE);
    if (*source == '@' || *source == '=')
        text_copy(out, MAX_LUA_SOURCE, source + 1);
    else if (*source)
        snprintf(out, MAX_LUA_SOURCE, "[string \"%.*s%s\"]", length, source,
                 source[length] ? "..." : "");
    else
        text_copy(out, MAX_LUA_SOURCE, "?");
}

static uint32_t describe(struct lua_names *names, const struct lua_frame *frame,
                         const struct lua_frame *caller, struct frame_table *table)
{
    const struct lua_function_head *head = &frame->function;
    char source[MAX_LUA_SOURCE], file[MAX_LUA_SOURCE], name[MAX_LUA_NAME];
    char full[sizeof(name) + sizeof(file) + sizeof(" <:2147483647>")];
    struct reader details = frame->details;
    recipe_read_text(&details, source, sizeof(source));
    show_source(source, file);
    bool is_file = *source == '@';
    const char *place = is_file ? text_basename(file) : file;
    struct runtime_function function = {.name = full, .file = file};
    // LuaJIT's own functions begin at line -1.
    function.start_line = head->first_line <= INT32_MAX ? head->first_line : 0;
    struct runtime_frame located = {.function = &function,
                                    .line = names->dialect->line_of(frame, details) & INT32_MAX};
    // Without a line table, any function may claim to begin at line 0.
    if (!head->first_line && reader_u64(&details)) {
        snprintf(full, sizeof(full), "main chunk <%s>", place);
        return frame_table_add(table, &located, 1);
    }
    enum lua_rank rank = caller && caller->flags & LUA_TELLS_CALLEE
                             ? names->dialect->name_callee(caller, name)
                             : LUA_NAMELESS;
    if (is_file) {
        rank = settle_name(names, head->key, rank, name);
        // Only their addresses tell apart like functions on one line.
        uint32_t identity = head->first_line == head->last_line ? head->key : head->shape;
        function.alias = (struct alias){.identity = identity | 1, .rank = rank};
    }
    snprintf(full, sizeof(full), "%s <%s:%u>", rank ? name : "function", place,
             function.start_line);
    return frame_table_add(table, &located, 1);
}

void lua_place_group(struct lua_names *names, const lua_frames *frames, size_t first,
                     const struct user_stack *stack, size_t position, struct stack_edits *edits)
{
    for (size_t i = first, end = lua_group_end(frames, first); i < end; i++) {
        const struct lua_frame *frame = &frames->items[i];
        uint32_t location =
            describe(names, frame, i + 1 < frames->count ? frame + 1 : NULL, edits->table);
        (position < stack->depth ? stack_edits_replace : stack_edits_insert)(edits, position,
                                                                             location);
    }
}
