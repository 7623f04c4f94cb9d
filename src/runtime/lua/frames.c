#include "runtime/lua/frames.h"

#include <stdio.h>
#include <xxhash.h>

#include "base/text.h"

// How much of a chunk's own text stands for its name, as in a traceback.
#define MAX_QUOTED_SOURCE 45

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

// `name` is what its caller calls it, if there is a rank.
static uint32_t describe(const struct lua_dialect *dialect, const struct lua_frame *frame,
                         const char *name, struct alias alias, struct frame_table *table)
{
    const struct lua_function_head *head = &frame->function;
    char source[MAX_LUA_SOURCE], file[MAX_LUA_SOURCE];
    char full[MAX_LUA_NAME + sizeof(file) + sizeof(" <:2147483647>")];
    struct reader details = frame->details;
    recipe_read_text(&details, source, sizeof(source));
    show_source(source, file);
    bool is_file = *source == '@';
    const char *place = is_file ? text_basename(file) : file;
    struct runtime_function function = {.name = full, .file = file};
    // LuaJIT's own functions begin at line -1.
    function.start_line = head->first_line <= INT32_MAX ? head->first_line : 0;
    struct runtime_frame located = {.function = &function,
                                    .line = dialect->line_of(frame, details) & INT32_MAX};
    // Without a line table, any function may claim to begin at line 0.
    if (!head->first_line && reader_u64(&details)) {
        snprintf(full, sizeof(full), "main chunk <%s>", place);
        return frame_table_add(table, &located, 1);
    }
    // A program may make any number of other chunks with the same name, at the same addresses.
    if (is_file)
        function.alias = alias;
    snprintf(full, sizeof(full), "%s <%s:%u>", alias.rank ? name : "function", place,
             function.start_line);
    return frame_table_add(table, &located, 1);
}

// The padding of a piece may be anything.
static uint64_t hash_function(const struct lua_frame *frame, uint64_t salt)
{
    uint64_t hash = XXH3_64bits_withSeed(&frame->function, sizeof(frame->function), salt);
    for (struct reader details = frame->details; reader_left(&details);) {
        struct reader piece = recipe_read_bytes(&details);
        hash = XXH3_64bits_withSeed(piece.data, reader_left(&piece), hash);
    }
    return hash;
}

static uint32_t locate(const struct lua_dialect *dialect, const struct lua_frame *frame,
                       const struct lua_frame *caller, struct frame_table *table)
{
    char name[MAX_LUA_NAME];
    enum lua_rank rank = caller && caller->flags & LUA_TELLS_CALLEE
                             ? dialect->name_callee(caller, name)
                             : LUA_NAMELESS;
    uint64_t numbers[] = {hash_function(frame, table->salt), frame->position, rank};
    uint64_t key = XXH3_64bits(numbers, sizeof(numbers));
    key = XXH3_64bits_withSeed(name, rank ? strlen(name) : 0, key);
    uint32_t location;
    if (!frame_table_recall(table, key, &location)) {
        // A profile may take frames from several tables.
        struct alias alias = {.identity = hash_function(frame, 0) | 1, .rank = rank};
        location = describe(dialect, frame, name, alias, table);
        frame_table_remember(table, key, location);
    }
    return location;
}

void lua_place_group(const struct lua_dialect *dialect, const lua_frames *frames, size_t first,
                     const struct user_stack *stack, size_t position, struct stack_edits *edits)
{
    for (size_t i = first, end = lua_group_end(frames, first); i < end; i++) {
        const struct lua_frame *frame = &frames->items[i];
        uint32_t location =
            locate(dialect, frame, i + 1 < frames->count ? frame + 1 : NULL, edits->table);
        (position < stack->depth ? stack_edits_replace : stack_edits_insert)(edits, position,
                                                                             location);
    }
}
