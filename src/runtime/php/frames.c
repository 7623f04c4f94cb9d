#include "runtime/php/frames.h"

#define MAX_NAME 512
#define MAX_PATH 1024
// A frame's first word has its flags in the low half, and its line in the high one.
#define LINE_SHIFT 32

// The interpreter keeps the innermost frame and its instruction in registers, and stores the
// instruction only before it calls out.
#if defined(__x86_64__)
#define FRAME_REGISTER 14
#define INSTRUCTION_REGISTER 15
#else
#define FRAME_REGISTER 27
#define INSTRUCTION_REGISTER 28
#endif

// NULL gives an empty one.
static void copy_string(struct recipe *recipe, struct recipe_value string, size_t limit)
{
    struct recipe_label copy = recipe_label(recipe);
    struct recipe_value length = recipe_variable(recipe, 0);
    recipe_if(recipe, string, RECIPE_EQUAL, 0, copy);
    recipe_set(recipe, length, recipe_load_word(recipe, string, PHP_STRING_LENGTH));
    recipe_place(recipe, copy);
    recipe_emit_bytes(recipe, recipe_add(recipe, string, PHP_STRING_BYTES), length, limit);
}

// Sets the upper half of `word`, unless the frame has not yet stored an instruction of its own.
static void add_line(struct recipe *recipe, const struct php_layout *layout,
                     struct recipe_value frame, struct recipe_value function,
                     struct recipe_value word)
{
    struct recipe_label stored = recipe_label(recipe), found = recipe_label(recipe);
    struct recipe_label done = recipe_label(recipe);
    struct recipe_value first = recipe_load_word(recipe, function, layout->function_instructions);
    struct recipe_value size = recipe_multiply(
        recipe, recipe_load(recipe, 4, function, layout->function_length), PHP_INSTRUCTION_SIZE);
    recipe_if(recipe, frame, RECIPE_NOT_EQUAL, recipe_register(FRAME_REGISTER), stored);
    struct recipe_value offset =
        recipe_subtract(recipe, recipe_register(INSTRUCTION_REGISTER), first);
    recipe_if(recipe, offset, RECIPE_BELOW, size, found);
    recipe_place(recipe, stored);
    recipe_set(
        recipe, offset,
        recipe_subtract(recipe, recipe_load_word(recipe, frame, PHP_FRAME_INSTRUCTION), first));
    recipe_if(recipe, offset, RECIPE_AT_LEAST, size, done);
    recipe_place(recipe, found);
    recipe_if(recipe, offset, RECIPE_HAS_ANY_BIT, PHP_INSTRUCTION_SIZE - 1, done);
    struct recipe_value line =
        recipe_load(recipe, 4, recipe_add(recipe, first, offset), PHP_INSTRUCTION_LINE);
    recipe_set(recipe, word, recipe_add(recipe, word, recipe_shift_left(recipe, line, LINE_SHIFT)));
    recipe_place(recipe, done);
}

static void copy_function(struct recipe *recipe, const struct php_layout *layout,
                          struct recipe_value function, struct recipe_value type)
{
    struct recipe_label no_class = recipe_label(recipe), done = recipe_label(recipe);
    recipe_begin_section(recipe, function);
    recipe_emit(recipe, type);
    copy_string(recipe, recipe_load_word(recipe, function, PHP_FUNCTION_NAME), MAX_NAME);
    struct recipe_value class = recipe_load_word(recipe, function, PHP_FUNCTION_CLASS);
    recipe_if(recipe, class, RECIPE_EQUAL, 0, no_class);
    recipe_set(recipe, class, recipe_load_word(recipe, class, PHP_CLASS_NAME));
    recipe_place(recipe, no_class);
    copy_string(recipe, class, MAX_NAME);
    recipe_if(recipe, type, RECIPE_EQUAL, PHP_TYPE_INTERNAL, done);
    recipe_emit(recipe,
                recipe_load(recipe, 4, function, layout->function_file + PHP_FILE_TO_LINES));
    copy_string(recipe, recipe_load_word(recipe, function, layout->function_file), MAX_PATH);
    recipe_place(recipe, done);
    recipe_end_section(recipe);
}

void php_copy_frames(struct recipe *recipe, const struct php_layout *layout,
                     struct recipe_value globals)
{
    struct recipe_label internal = recipe_label(recipe), copy = recipe_label(recipe);
    struct recipe_label next = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_value innermost = recipe_load_word(recipe, globals, layout->current_frame);
    struct recipe_value frame = recipe_variable(recipe, innermost);
    recipe_if(recipe, frame, RECIPE_EQUAL, 0, done);

    struct recipe_label each = recipe_here(recipe);
    struct recipe_value function = recipe_load_word(recipe, frame, PHP_FRAME_FUNCTION);
    recipe_if(recipe, function, RECIPE_EQUAL, 0, next);
    struct recipe_value word = recipe_load(recipe, 4, frame, PHP_FRAME_FLAGS);
    struct recipe_value type = recipe_load(recipe, 1, function, PHP_FUNCTION_TYPE);
    recipe_if(recipe, type, RECIPE_EQUAL, PHP_TYPE_INTERNAL, internal);
    // The code of an included file is freed just before its frame is left.
    recipe_if(recipe, type, RECIPE_HAS_NO_BIT, PHP_TYPE_USER | PHP_TYPE_EVAL, next);
    add_line(recipe, layout, frame, function, word);
    recipe_place(recipe, copy);
    recipe_emit(recipe, word);
    copy_function(recipe, layout, function, type);
    recipe_place(recipe, next);
    recipe_set(recipe, frame, recipe_load_word(recipe, frame, PHP_FRAME_PREVIOUS));
    recipe_if(recipe, frame, RECIPE_NOT_EQUAL, 0, each);
    recipe_goto(recipe, done);

    // One without a name stands in for a missing constructor, or else is where a fiber begins. The
    // frames beyond that are on another native stack.
    recipe_place(recipe, internal);
    recipe_if(recipe, recipe_load_word(recipe, function, PHP_FUNCTION_NAME), RECIPE_NOT_EQUAL, 0,
              copy);
    recipe_if(recipe, frame, RECIPE_EQUAL, innermost, next);
    recipe_place(recipe, done);
}

static uint32_t describe(struct reader *section, uint64_t word, struct frame_table *table,
                         bool *is_internal)
{
    char name[MAX_NAME + 1], full[2 * sizeof(name) + 1], file[MAX_PATH + 1];
    uint64_t type = reader_u64(section);
    recipe_read_text(section, name, sizeof(name));
    recipe_read_text(section, full, sizeof(name));
    struct runtime_function function = {.name = name};
    if (!*name)
        function.name = type == PHP_TYPE_EVAL ? "{eval}"
                        : word & PHP_CALL_TOP ? "{main}"
                                              : "{include}";
    else if (*full)
        function.name = (stpcpy(stpcpy(full + strlen(full), "::"), name), full);
    *is_internal = type == PHP_TYPE_INTERNAL;
    if (!*is_internal) {
        function.start_line = reader_u64(section) & INT32_MAX;
        function.file = recipe_read_text(section, file, sizeof(file));
    }
    struct runtime_frame frame = {&function, word >> LINE_SHIFT & INT32_MAX};
    return section->failed ? INTERN_NONE : frame_table_add(table, &frame, 1);
}

size_t php_read_frames(struct recipe_output *output, struct frame_table *table,
                       struct interpreted_frame *frames, size_t room)
{
    size_t count = 0;
    while (count < room && reader_left(&output->reader)) {
        uint64_t word = reader_u64(&output->reader);
        struct reader section = recipe_read_section(output);
        if (section.failed)
            break;
        bool is_internal;
        frames[count].location = describe(&section, word, table, &is_internal);
        frames[count++].ends_group = word & PHP_CALL_TOP && !is_internal;
    }
    // An internal function that no PHP code has called is in no loop.
    while (output->is_whole && count && count < room && !frames[count - 1].ends_group)
        count--;
    return count;
}
