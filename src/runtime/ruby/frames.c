// Each frame emits its flags, and a section that ends early where something is missing:
//     for a frame of Ruby code: its first line, current line, label and file
//     for a frame in a method: the name that it was defined with, if no label has it, and its owner
#include "runtime/ruby/frames.h"

#include <stdio.h>
#include <xxhash.h>

#include "runtime/ruby/yjit.h"

#define WORD 8
#define MAX_PATH 1024
#define POINTER_TAG_MASK 3

// The index that counts the line entries up to each instruction. The counts of the first
// instructions are packed into words. Blocks follow, each with the count before it, the packed
// counts before each of its words but the first, and a bit for each instruction.
#define PACKED_INSTRUCTIONS 54
#define COUNTS_IN_WORD 9
#define COUNT_BITS 7
#define FIRST_BLOCK 48
#define BLOCK_INSTRUCTIONS 512
#define BLOCK_SIZE 80
#define BLOCK_COUNTS 8
#define BLOCK_COUNT_BITS 9
#define BLOCK_WORDS 16

static struct recipe_value divide(struct recipe *recipe, struct recipe_value value, uint64_t by,
                                  struct recipe_value *rest)
{
    struct recipe_value quotient = recipe_calculate(recipe, value, RECIPE_DIVIDE, by);
    *rest = recipe_subtract(recipe, value, recipe_multiply(recipe, quotient, by));
    return quotient;
}

static struct recipe_value unpack(struct recipe *recipe, struct recipe_value word,
                                  struct recipe_value index, unsigned bits)
{
    return recipe_and(recipe,
                      recipe_shift_right(recipe, word, recipe_multiply(recipe, index, bits)),
                      (1U << bits) - 1);
}

static struct recipe_value count_entries(struct recipe *recipe, struct recipe_value index,
                                         struct recipe_value position)
{
    struct recipe_label in_block = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_value rest, bit;
    recipe_if(recipe, position, RECIPE_AT_LEAST, PACKED_INSTRUCTIONS, in_block);
    struct recipe_value word = divide(recipe, position, COUNTS_IN_WORD, &rest);
    struct recipe_value count =
        unpack(recipe, recipe_load_word(recipe, index, recipe_multiply(recipe, word, WORD)), rest,
               COUNT_BITS);
    recipe_goto(recipe, done);

    recipe_place(recipe, in_block);
    struct recipe_value block = divide(
        recipe, recipe_subtract(recipe, position, PACKED_INSTRUCTIONS), BLOCK_INSTRUCTIONS, &rest);
    block = recipe_add(recipe, index, recipe_multiply(recipe, block, BLOCK_SIZE));
    word = divide(recipe, rest, 64, &bit);
    struct recipe_value bits =
        recipe_load_word(recipe, recipe_add(recipe, block, recipe_multiply(recipe, word, WORD)),
                         FIRST_BLOCK + BLOCK_WORDS);
    struct recipe_value mask = recipe_subtract(recipe, recipe_shift_left(recipe, 2, bit), 1);
    struct recipe_value in_word = recipe_calculate(recipe, bits, RECIPE_COUNT_BITS, mask);
    recipe_set(recipe, count,
               recipe_add(recipe, recipe_load(recipe, 4, block, FIRST_BLOCK), in_word));
    recipe_if(recipe, word, RECIPE_EQUAL, 0, done);
    struct recipe_value before_word =
        unpack(recipe, recipe_load_word(recipe, block, FIRST_BLOCK + BLOCK_COUNTS),
               recipe_subtract(recipe, word, 1), BLOCK_COUNT_BITS);
    recipe_set(recipe, count, recipe_add(recipe, count, before_word));
    recipe_place(recipe, done);
    return count;
}

// 0 if `pc` is none of this code's.
static struct recipe_value find_line(const struct ruby_recipe *ruby, struct recipe_value body,
                                     struct recipe_value pc)
{
    struct recipe *recipe = ruby->recipe;
    struct recipe_label load = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_value line = recipe_variable(recipe, 0), entry = recipe_variable(recipe, 0);
    struct recipe_value lines = recipe_add(recipe, body, ruby->layout->body_lines);
    struct recipe_value count = recipe_load(recipe, 4, lines, RUBY_LINES_COUNT);
    struct recipe_value offset =
        recipe_subtract(recipe, pc, recipe_load_word(recipe, body, RUBY_BODY_INSTRUCTIONS));
    recipe_if(recipe, offset, RECIPE_HAS_ANY_BIT, WORD - 1, done);
    struct recipe_value next = recipe_calculate(recipe, offset, RECIPE_DIVIDE, WORD);
    recipe_if(recipe, next, RECIPE_ABOVE, recipe_load(recipe, 4, body, RUBY_BODY_LENGTH), done);
    recipe_if(recipe, next, RECIPE_EQUAL, 0, load);
    recipe_if(recipe, count, RECIPE_AT_MOST, 1, load);
    struct recipe_value entries =
        count_entries(recipe, recipe_load_word(recipe, lines, RUBY_LINES_INDEX),
                      recipe_subtract(recipe, next, 1));
    recipe_set(recipe, entry, recipe_subtract(recipe, entries, 1));
    recipe_place(recipe, load);
    recipe_if(recipe, entry, RECIPE_AT_LEAST, count, done);
    recipe_set(recipe, line,
               recipe_load(recipe, 4, recipe_load_word(recipe, lines, 0),
                           recipe_multiply(recipe, entry, RUBY_LINE_SIZE)));
    recipe_place(recipe, done);
    return line;
}

// It is a string, or a pair of the path as given and the real one, which may be nil.
static struct recipe_value find_path(struct recipe *recipe, struct recipe_value body)
{
    struct recipe_label done = recipe_label(recipe);
    struct recipe_value path = recipe_load_word(recipe, body, RUBY_BODY_PATH);
    recipe_if(recipe, recipe_and(recipe, recipe_load_word(recipe, path, 0), RUBY_TYPE_MASK),
              RECIPE_EQUAL, RUBY_TYPE_STRING, done);
    struct recipe_value pair = ruby_array_elements(recipe, path);
    recipe_set(recipe, path, recipe_load_word(recipe, pair, WORD));
    recipe_if(recipe, path, RECIPE_ABOVE, WORD, done);
    recipe_set(recipe, path, recipe_load_word(recipe, pair, 0));
    recipe_place(recipe, done);
    return path;
}

static void copy_code(const struct ruby_recipe *ruby, struct recipe_value code,
                      struct recipe_value pc)
{
    struct recipe *recipe = ruby->recipe;
    ruby_require(recipe, code, RUBY_TYPE_CODE);
    struct recipe_value body = recipe_load_word(recipe, code, RUBY_CODE_BODY);
    struct recipe_value first_line = recipe_load(recipe, 4, body, RUBY_BODY_FIRST_LINE);
    bool is_tagged = ruby->layout->version == RUBY_3_1;
    recipe_emit(recipe, is_tagged ? recipe_calculate(recipe, recipe_signed(recipe, first_line, 4),
                                                     RECIPE_SHIFT_SIGNED, 1)
                                  : first_line);
    recipe_emit(recipe, find_line(ruby, body, pc));
    ruby_copy_string_or_length(ruby, recipe_load_word(recipe, body, RUBY_BODY_LABEL),
                               MAX_RUBY_NAME);
    ruby_copy_string_or_length(ruby, find_path(recipe, body), MAX_PATH);
}

struct control_frame {
    struct recipe_value kind, code, pc;
    struct recipe_value method, definition; // that it runs or stands in; both may be 0
    // Of the definition, which Ruby never uses twice. It is 0 unless the code lives as long.
    struct recipe_value serial;
};

// A block's method is in one of the environments around it.
static void find_method(struct recipe *recipe, struct recipe_value environment,
                        struct control_frame *frame)
{
    struct recipe_label outer = recipe_label(recipe), found = recipe_label(recipe);
    struct recipe_label none = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_label former = recipe_on_fault(recipe, none);
    struct recipe_value is_lasting = recipe_variable(recipe, 1);
    struct recipe_label each = recipe_here(recipe);
    frame->method = recipe_load_word(recipe, environment, RUBY_ENVIRONMENT_METHOD);
    struct recipe_label inspect = recipe_here(recipe);
    recipe_if(recipe, frame->method, RECIPE_EQUAL, 0, outer);
    struct recipe_value type =
        recipe_and(recipe, recipe_load_word(recipe, frame->method, 0), RUBY_INTERNAL_TYPE_MASK);
    recipe_if(recipe, type, RECIPE_EQUAL, RUBY_TYPE_METHOD, found);
    recipe_if(recipe, type, RECIPE_NOT_EQUAL, RUBY_TYPE_SPECIAL_VARIABLES, outer);
    recipe_set(recipe, frame->method,
               recipe_load_word(recipe, frame->method, RUBY_SPECIAL_VARIABLES_METHOD));
    recipe_goto(recipe, inspect);

    recipe_place(recipe, outer);
    struct recipe_value flags = recipe_load_word(recipe, environment, 0);
    recipe_if(recipe, flags, RECIPE_HAS_ANY_BIT, RUBY_IS_OUTERMOST, none);
    recipe_set(recipe, environment,
               recipe_and(recipe, recipe_load_word(recipe, environment, RUBY_ENVIRONMENT_OUTER),
                          ~(uint64_t)POINTER_TAG_MASK));
    recipe_if(recipe, recipe_and(recipe, flags, RUBY_KIND_MASK), RECIPE_NOT_EQUAL, RUBY_KIND_EVAL,
              each);
    recipe_set(recipe, is_lasting, 0);
    recipe_goto(recipe, each);

    recipe_place(recipe, none);
    frame->definition = recipe_variable(recipe, 0);
    frame->serial = recipe_variable(recipe, 0);
    recipe_set(recipe, frame->method, 0);
    recipe_goto(recipe, done);

    recipe_place(recipe, found);
    recipe_set(recipe, frame->definition,
               recipe_load_word(recipe, frame->method, RUBY_METHOD_DEFINITION));
    struct recipe_value serial =
        recipe_load_word(recipe, frame->definition, RUBY_DEFINITION_SERIAL);
    recipe_set(recipe, frame->serial, recipe_multiply(recipe, serial, is_lasting));
    recipe_place(recipe, done);
    recipe_on_fault(recipe, former);
}

static void copy_method(const struct ruby_recipe *ruby, const struct control_frame *frame)
{
    struct recipe *recipe = ruby->recipe;
    struct recipe_label has_label = recipe_label(recipe), named = recipe_label(recipe);
    struct recipe_value type =
        recipe_and(recipe, recipe_load(recipe, 1, frame->definition, 0), RUBY_DEFINITION_TYPE_MASK);
    recipe_if(recipe, type, RECIPE_EQUAL, RUBY_DEFINED_BY_CODE, has_label);
    struct recipe_value id = recipe_load_word(recipe, frame->definition, RUBY_DEFINITION_NAME);
    ruby_copy_string(ruby, ruby_name_of_id(ruby, id), MAX_RUBY_NAME);
    recipe_goto(recipe, named);
    recipe_place(recipe, has_label);
    recipe_emit(recipe, 0);
    recipe_place(recipe, named);
    ruby_copy_owner(ruby, recipe_load_word(recipe, frame->method, RUBY_METHOD_OWNER));
}

static void copy_section(const struct ruby_recipe *ruby, const struct control_frame *frame)
{
    struct recipe *recipe = ruby->recipe;
    struct recipe_label code = recipe_label(recipe), method = recipe_label(recipe);
    struct recipe_label done = recipe_label(recipe);
    struct recipe_value key = recipe_hash(recipe, frame->serial, frame->method);
    key = recipe_hash(recipe, recipe_hash(recipe, key, frame->code), frame->pc);
    recipe_begin_kept_section(recipe, key);
    struct recipe_label former = recipe_on_fault(recipe, done);
    recipe_if(recipe, frame->kind, RECIPE_EQUAL, RUBY_KIND_C_METHOD, method);
    // A frame that is still being filled in may have the code of the last one in its place.
    recipe_if(recipe, frame->kind, RECIPE_NOT_EQUAL, RUBY_KIND_METHOD, code);
    recipe_if(recipe, frame->definition, RECIPE_EQUAL, 0, code);
    recipe_if(recipe, recipe_load_word(recipe, frame->definition, RUBY_DEFINITION_CODE),
              RECIPE_EQUAL, frame->code, code);
    ruby_fail(recipe);
    recipe_place(recipe, code);
    copy_code(ruby, frame->code, frame->pc);
    recipe_place(recipe, method);
    copy_method(ruby, frame);
    recipe_if(recipe, frame->serial, RECIPE_NOT_EQUAL, 0, done);
    ruby_fail(recipe);
    recipe_place(recipe, done);
    recipe_on_fault(recipe, former);
    recipe_end_section(recipe);
}

// Compiled code stores its place only before it calls out, so its innermost frame has an old one.
// What stands in for it tells this code from any that is later moved to its address.
static void forget_compiled_pc(const struct ruby_recipe *ruby, struct recipe_value address,
                               const struct control_frame *frame, struct recipe_label done)
{
    struct recipe *recipe = ruby->recipe;
    struct recipe_label former = recipe_on_fault(recipe, done);
    struct recipe_value jit_return =
        recipe_load_word(recipe, address, ruby->layout->frame_size - WORD);
    recipe_if(recipe, jit_return, RECIPE_EQUAL, 0, done);
    recipe_set(recipe, frame->pc,
               recipe_add(recipe, recipe_load_word(recipe, frame->code, RUBY_CODE_BODY), 1));
    recipe_on_fault(recipe, former);
}

void ruby_copy_frames(const struct ruby_recipe *ruby, struct recipe_value context)
{
    struct recipe *recipe = ruby->recipe;
    struct recipe_label has_code = recipe_label(recipe), has_pc = recipe_label(recipe);
    struct recipe_label next = recipe_label(recipe);
    struct recipe_value words = recipe_load_word(recipe, context, RUBY_CONTEXT_STACK_WORDS);
    struct recipe_value end =
        recipe_add(recipe, recipe_load_word(recipe, context, RUBY_CONTEXT_STACK),
                   recipe_multiply(recipe, words, WORD));
    struct recipe_value innermost = recipe_load_word(recipe, context, RUBY_CONTEXT_FRAME);
    struct recipe_value address = recipe_variable(recipe, innermost);
    if (ruby->layout->version == RUBY_3_1)
        yjit_if_making_frame(recipe, context, next);

    struct recipe_label each = recipe_here(recipe);
    struct control_frame frame;
    frame.pc = recipe_load_word(recipe, address, RUBY_FRAME_PC);
    frame.code = recipe_load_word(recipe, address, RUBY_FRAME_CODE);
    struct recipe_value environment = recipe_load_word(recipe, address, RUBY_FRAME_ENVIRONMENT);
    struct recipe_value flags = recipe_load_word(recipe, environment, 0);
    frame.kind = recipe_and(recipe, flags, RUBY_KIND_MASK);
    recipe_if(recipe, frame.kind, RECIPE_EQUAL, RUBY_KIND_C_BLOCK, next);
    recipe_if(recipe, frame.kind, RECIPE_EQUAL, RUBY_KIND_DUMMY, next);
    // One of these stands for the start of an extension, and runs in no loop.
    recipe_if(recipe, frame.kind, RECIPE_NOT_EQUAL, RUBY_KIND_TOP, has_code);
    recipe_if(recipe, frame.pc, RECIPE_EQUAL, 0, next);
    recipe_place(recipe, has_code);
    recipe_if(recipe, address, RECIPE_NOT_EQUAL, innermost, has_pc);
    forget_compiled_pc(ruby, address, &frame, has_pc);
    recipe_place(recipe, has_pc);
    find_method(recipe, environment, &frame);
    recipe_emit(recipe, flags);
    copy_section(ruby, &frame);
    recipe_place(recipe, next);
    recipe_set(recipe, address, recipe_add(recipe, address, ruby->layout->frame_size));
    recipe_if(recipe, address, RECIPE_BELOW, end, each);
}

static uint32_t add_plain(struct frame_table *table, const char *name)
{
    struct runtime_function function = {.name = name};
    return frame_table_add(table, &(struct runtime_frame){.function = &function}, 1);
}

// eval() takes lines below 1.
static uint32_t read_line(struct reader *section)
{
    int32_t line = (int32_t)reader_u64(section);
    return MAX(line, 0);
}

// If it could not be read, it is the one of these literals that has its length.
static char *read_text(struct reader *section, char *out, size_t size, const char *const *literals)
{
    uint64_t length = reader_u64(section);
    for (recipe_read_text(section, out, size); !*out && literals && *literals; literals++) {
        if (strlen(*literals) == length)
            memcpy(out, *literals, length + 1);
    }
    return out;
}

// As Ruby 3.4 does, it makes "block in Cart#total" of the label "block in total".
static uint32_t describe(struct reader section, uint64_t flags, struct frame_table *table)
{
    static const char *const labels[] = {"<main>", "<top (required)>", "<compiled>", NULL};
    static const char *const files[] = {"(eval)", "<compiled>", NULL};
    char label[MAX_RUBY_NAME + 1] = "", method[sizeof(label)], owner[sizeof(label)];
    char name[4 * sizeof(label)], file[MAX_PATH + 1];
    struct runtime_function function = {.name = name};
    struct runtime_frame frame = {.function = &function};
    if ((flags & RUBY_KIND_MASK) != RUBY_KIND_C_METHOD) {
        function.start_line = read_line(&section);
        frame.line = read_line(&section);
        bool is_method = (flags & RUBY_KIND_MASK) == RUBY_KIND_METHOD;
        read_text(&section, label, sizeof(label), is_method ? NULL : labels);
        function.file = read_text(&section, file, sizeof(file), files);
    }
    if (section.failed)
        return INTERN_NONE;
    recipe_read_text(&section, method, sizeof(method));
    char separator[] = {(char)reader_u64(&section), '\0'};
    recipe_read_text(&section, owner, sizeof(owner));
    if (!*label && !*method)
        return INTERN_NONE;
    // What lies in a class without a name is called "#<Class:0x…>::Inner".
    if (!*owner || *owner == '#')
        *owner = *separator = '\0';
    const char *space = strrchr(label, ' '), *base = space ? space + 1 : label;
    if (*method) // by C or define_method(), so the label tells only where the block was written
        snprintf(name, sizeof(name), "%s%s%s%s",
                 !*label || flags & RUBY_IS_BLOCK_METHOD ? "" : "block in ", owner, separator,
                 method);
    else
        snprintf(name, sizeof(name), "%.*s%s%s%s", (int)(base - label), label, owner, separator,
                 base);
    return frame_table_add(table, &frame, 1);
}

static uint32_t locate(struct reader section, uint64_t flags, struct frame_table *table)
{
    flags &= RUBY_KIND_MASK | RUBY_IS_BLOCK_METHOD;
    uint64_t key = XXH3_64bits_withSeed(section.data, section.size, table->salt ^ flags);
    uint32_t location;
    if (!frame_table_recall(table, key, &location) &&
        (location = describe(section, flags, table)) != INTERN_NONE)
        frame_table_remember(table, key, location);
    return location;
}

size_t ruby_read_frames(struct recipe_output *output, bool is_collecting, struct frame_table *table,
                        struct interpreted_frame *frames, size_t room)
{
    size_t count = 0;
    if (is_collecting)
        frames[count++] =
            (struct interpreted_frame){.location = add_plain(table, "[garbage collection]")};
    while (count < room && reader_left(&output->reader)) {
        uint64_t flags = reader_u64(&output->reader);
        struct reader section = recipe_read_section(output);
        if (section.failed)
            break;
        uint32_t location = locate(section, flags, table);
        // The innermost one may not have begun yet, and one in C has its native frames.
        bool is_in_c = (flags & RUBY_KIND_MASK) == RUBY_KIND_C_METHOD;
        if (location == INTERN_NONE && count && !is_in_c)
            location = add_plain(table, "[unreadable Ruby frame]");
        frames[count++] = (struct interpreted_frame){
            .location = location, .ends_group = flags & RUBY_ENDS_LOOP && !is_in_c};
    }
    output->is_whole &= count < room && !output->reader.failed;
    // A method in C that no Ruby code has called is in no loop.
    while (output->is_whole && count && !frames[count - 1].ends_group)
        count--;
    return count;
}
