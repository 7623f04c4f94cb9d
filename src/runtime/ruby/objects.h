// Pieces of a recipe that read Ruby's objects. Each checks their types, as the collector may be
// moving them, and treats a wrong one like memory that cannot be read.
#pragma once

#include "runtime/recipe/builder.h"
#include "runtime/ruby/layout.h"

#define MAX_RUBY_NAME 256

struct ruby_recipe {
    struct recipe *recipe;
    const struct ruby_layout *layout;
    size_t mutex_size;
    struct recipe_value symbols; // the address of their table, or 0
    struct recipe_value vm;
};

// Goes where a failed read would, so a section that is open is not kept.
void ruby_fail(struct recipe *recipe);
// Fails unless the object has this type. Returns its flags.
struct recipe_value ruby_require(struct recipe *recipe, struct recipe_value object, uint64_t type);
struct recipe_value ruby_array_elements(struct recipe *recipe, struct recipe_value array);
void ruby_copy_string(const struct ruby_recipe *ruby, struct recipe_value object, size_t limit);
// A literal of C lies in a page of the file, which a forked child may not have yet. So this emits
// the length of such a string, or else 0, and then a piece that is empty if it cannot be read.
void ruby_copy_string_or_length(const struct ruby_recipe *ruby, struct recipe_value object,
                                size_t limit);
struct recipe_value ruby_name_of_id(const struct ruby_recipe *ruby, struct recipe_value id);
// Emits the character that goes between the class's name and a method's, and then that name. For a
// class without one, it emits less.
void ruby_copy_owner(const struct ruby_recipe *ruby, struct recipe_value owner);
