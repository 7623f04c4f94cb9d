#include "runtime/ruby/objects.h"

#include <string.h>

#define WORD 8
// An operator's ID is its serial number. Any other has its scope in the low bits.
#define MAX_OPERATOR_ID 255
#define ID_SCOPE_BITS 4
#define ID_SCOPE_MASK 0xe
// The names are in arrays of this many pairs, of a string and a symbol.
#define NAMES_IN_ARRAY 512
// A class with more instance variables than this may go without its name.
#define MAX_CLASS_VARIABLES 256
#define NO_SHAPE UINT32_MAX

void ruby_fail(struct recipe *recipe)
{
    recipe_load_word(recipe, 0, 0);
}

struct recipe_value ruby_require(struct recipe *recipe, struct recipe_value object, uint64_t type)
{
    struct recipe_label fits = recipe_label(recipe);
    struct recipe_value flags = recipe_load_word(recipe, object, 0);
    uint64_t mask = type > RUBY_TYPE_MASK ? RUBY_INTERNAL_TYPE_MASK : RUBY_TYPE_MASK;
    recipe_if(recipe, recipe_and(recipe, flags, mask), RECIPE_EQUAL, type, fits);
    ruby_fail(recipe);
    recipe_place(recipe, fits);
    return flags;
}

struct recipe_value ruby_array_elements(struct recipe *recipe, struct recipe_value array)
{
    struct recipe_label done = recipe_label(recipe);
    struct recipe_value flags = ruby_require(recipe, array, RUBY_TYPE_ARRAY);
    struct recipe_value elements = recipe_add(recipe, array, RUBY_ARRAY_EMBEDDED);
    recipe_if(recipe, flags, RECIPE_HAS_ANY_BIT, RUBY_ARRAY_IS_EMBEDDED, done);
    recipe_set(recipe, elements, recipe_load_word(recipe, array, RUBY_ARRAY_ELEMENTS));
    recipe_place(recipe, done);
    return elements;
}

struct string {
    struct recipe_value flags, bytes, length;
};

static struct string read_string(const struct ruby_recipe *ruby, struct recipe_value object)
{
    struct recipe *recipe = ruby->recipe;
    struct recipe_label done = recipe_label(recipe);
    struct recipe_value flags = ruby_require(recipe, object, RUBY_TYPE_STRING);
    struct string string = {.flags = flags};
    string.bytes = recipe_load_word(recipe, object, RUBY_STRING_BYTES);
    string.length = recipe_load_word(recipe, object, RUBY_STRING_LENGTH);
    recipe_if(recipe, flags, RECIPE_HAS_ANY_BIT, RUBY_STRING_IS_APART, done);
    if (ruby->layout->version == RUBY_3_1) {
        struct recipe_value bits =
            recipe_shift_right(recipe, flags, RUBY_SHORT_STRING_LENGTH_SHIFT);
        recipe_set(recipe, string.length, recipe_and(recipe, bits, RUBY_SHORT_STRING_LENGTH_MASK));
        recipe_set(recipe, string.bytes, recipe_add(recipe, object, RUBY_SHORT_STRING_BYTES));
    } else {
        recipe_set(recipe, string.bytes, recipe_add(recipe, object, RUBY_STRING_BYTES));
    }
    recipe_place(recipe, done);
    return string;
}

void ruby_copy_string(const struct ruby_recipe *ruby, struct recipe_value object, size_t limit)
{
    struct string string = read_string(ruby, object);
    recipe_emit_bytes(ruby->recipe, string.bytes, string.length, limit);
}

void ruby_copy_string_or_length(const struct ruby_recipe *ruby, struct recipe_value object,
                                size_t limit)
{
    struct recipe *recipe = ruby->recipe;
    struct recipe_label absent = recipe_label(recipe), done = recipe_label(recipe);
    struct string string = read_string(ruby, object);
    struct recipe_value is_literal =
        recipe_calculate(recipe, string.flags, RECIPE_COUNT_BITS, RUBY_STRING_IS_LITERAL);
    recipe_emit(recipe, recipe_multiply(recipe, string.length, is_literal));
    struct recipe_label former = recipe_on_fault(recipe, absent);
    recipe_emit_bytes(recipe, string.bytes, string.length, limit);
    recipe_on_fault(recipe, former);
    recipe_goto(recipe, done);
    recipe_place(recipe, absent);
    recipe_emit(recipe, 0);
    recipe_place(recipe, done);
}

struct recipe_value ruby_name_of_id(const struct ruby_recipe *ruby, struct recipe_value id)
{
    struct recipe *recipe = ruby->recipe;
    struct recipe_label is_serial = recipe_label(recipe);
    struct recipe_value serial = recipe_variable(recipe, id);
    recipe_if(recipe, id, RECIPE_AT_MOST, MAX_OPERATOR_ID, is_serial);
    recipe_set(recipe, serial, recipe_shift_right(recipe, id, ID_SCOPE_BITS));
    recipe_place(recipe, is_serial);
    struct recipe_value arrays =
        ruby_array_elements(recipe, recipe_load_word(recipe, ruby->symbols, RUBY_SYMBOLS_NAMES));
    struct recipe_value index = recipe_calculate(recipe, serial, RECIPE_DIVIDE, NAMES_IN_ARRAY);
    struct recipe_value pairs = ruby_array_elements(
        recipe, recipe_load_word(recipe, arrays, recipe_multiply(recipe, index, WORD)));
    index = recipe_and(recipe, serial, NAMES_IN_ARRAY - 1);
    return recipe_load_word(recipe, pairs, recipe_multiply(recipe, index, 2 * WORD));
}

// Ruby's own variables are those without an @, and their first bytes tell them apart.
static void skip_unless_named(const struct ruby_recipe *ruby, struct recipe_value id,
                              const char *name, struct recipe_label other)
{
    struct recipe *recipe = ruby->recipe;
    uint64_t start;
    memcpy(&start, name, sizeof(start));
    recipe_if(recipe, id, RECIPE_AT_MOST, MAX_OPERATOR_ID, other);
    recipe_if(recipe, id, RECIPE_HAS_ANY_BIT, ID_SCOPE_MASK, other);
    struct string found = read_string(ruby, ruby_name_of_id(ruby, id));
    recipe_if(recipe, found.length, RECIPE_NOT_EQUAL, strlen(name), other);
    recipe_if(recipe, recipe_load_word(recipe, found.bytes, 0), RECIPE_NOT_EQUAL, start, other);
}

static struct recipe_value variable_in_table(const struct ruby_recipe *ruby,
                                             struct recipe_value class, const char *name,
                                             struct recipe_label absent)
{
    struct recipe *recipe = ruby->recipe;
    struct recipe_value table = recipe_load_word(
        recipe, recipe_load_word(recipe, class, RUBY_CLASS_EXTENSION), RUBY_EXTENSION_VARIABLES);
    recipe_if(recipe, table, RECIPE_EQUAL, 0, absent);
    struct recipe_value count = recipe_load_word(recipe, table, RUBY_TABLE_END);
    struct recipe_value entries = recipe_load_word(recipe, table, RUBY_TABLE_ENTRIES);
    struct recipe_value index = recipe_variable(recipe, 0);
    struct recipe_label next = recipe_here(recipe);
    recipe_if(recipe, index, RECIPE_AT_LEAST, count, absent);
    recipe_if(recipe, index, RECIPE_AT_LEAST, MAX_CLASS_VARIABLES, absent);
    struct recipe_value entry =
        recipe_add(recipe, entries, recipe_multiply(recipe, index, RUBY_ENTRY_SIZE));
    recipe_set(recipe, index, recipe_add(recipe, index, 1));
    // An entry is a hash, a key and a value. One that was deleted has a hash of all ones.
    recipe_if(recipe, recipe_load_word(recipe, entry, 0), RECIPE_EQUAL, UINT64_MAX, next);
    skip_unless_named(ruby, recipe_load_word(recipe, entry, WORD), name, next);
    return recipe_load_word(recipe, entry, 2 * WORD);
}

static struct recipe_value variable_by_shape(const struct ruby_recipe *ruby,
                                             struct recipe_value class, const char *name,
                                             struct recipe_label absent)
{
    struct recipe *recipe = ruby->recipe;
    size_t offset =
        RUBY_VM_SHAPES_WITHOUT_MUTEXES + RUBY_VM_MUTEXES_BEFORE_SHAPES * ruby->mutex_size;
    struct recipe_value shapes = recipe_load_word(recipe, ruby->vm, offset);
    // The next word points to the root, which is the first of them.
    recipe_if(recipe, shapes, RECIPE_NOT_EQUAL, recipe_load_word(recipe, ruby->vm, offset + WORD),
              absent);
    struct recipe_value id =
        recipe_shift_right(recipe, recipe_load_word(recipe, class, 0), RUBY_SHAPE_ID_SHIFT);
    struct recipe_label next = recipe_here(recipe);
    recipe_if(recipe, id, RECIPE_EQUAL, NO_SHAPE, absent);
    struct recipe_value shape =
        recipe_add(recipe, shapes, recipe_multiply(recipe, id, RUBY_SHAPE_SIZE));
    struct recipe_value count = recipe_load(recipe, 4, shape, RUBY_SHAPE_VARIABLE_COUNT);
    recipe_if(recipe, count, RECIPE_ABOVE, MAX_CLASS_VARIABLES, absent);
    recipe_set(recipe, id, recipe_load(recipe, 4, shape, RUBY_SHAPE_PARENT));
    skip_unless_named(ruby, recipe_load_word(recipe, shape, RUBY_SHAPE_NAME), name, next);
    return recipe_load_word(recipe, recipe_load_word(recipe, class, RUBY_CLASS_VARIABLES),
                            recipe_multiply(recipe, recipe_subtract(recipe, count, 1), WORD));
}

// What later versions have in a field, earlier ones have in a hidden instance variable.
static struct recipe_value read_class_field(const struct ruby_recipe *ruby,
                                            struct recipe_value class, size_t offset,
                                            const char *variable, struct recipe_label absent)
{
    if (ruby->layout->version == RUBY_3_1)
        return variable_in_table(ruby, class, variable, absent);
    if (ruby->layout->version == RUBY_3_2)
        return variable_by_shape(ruby, class, variable, absent);
    struct recipe_value value = recipe_load_word(ruby->recipe, class, offset);
    recipe_if(ruby->recipe, value, RECIPE_EQUAL, 0, absent);
    return value;
}

void ruby_copy_owner(const struct ruby_recipe *ruby, struct recipe_value owner)
{
    struct recipe *recipe = ruby->recipe;
    const struct ruby_layout *layout = ruby->layout;
    struct recipe_label copy = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_value class = recipe_variable(recipe, owner);
    struct recipe_value separator = recipe_variable(recipe, '#');
    struct recipe_value flags = recipe_load_word(recipe, class, 0);
    recipe_if(recipe, recipe_and(recipe, flags, RUBY_TYPE_MASK), RECIPE_EQUAL, RUBY_TYPE_MODULE,
              copy);
    ruby_require(recipe, class, RUBY_TYPE_CLASS);
    recipe_if(recipe, flags, RECIPE_HAS_NO_BIT, layout->is_singleton, copy);
    recipe_set(recipe, separator, '.');
    recipe_set(recipe, class,
               read_class_field(ruby, class, layout->class_attached, "__attached__", done));
    struct recipe_value type =
        recipe_and(recipe, recipe_load_word(recipe, class, 0), RUBY_TYPE_MASK);
    recipe_if(recipe, type, RECIPE_EQUAL, RUBY_TYPE_MODULE, copy);
    recipe_if(recipe, type, RECIPE_NOT_EQUAL, RUBY_TYPE_CLASS, done);
    recipe_place(recipe, copy);
    recipe_emit(recipe, separator);
    ruby_copy_string(ruby, read_class_field(ruby, class, layout->class_name, "__classpath__", done),
                     MAX_RUBY_NAME);
    recipe_place(recipe, done);
}
