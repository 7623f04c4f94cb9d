// Environment variables in the values of settings. Only ${NAME} is replaced. What looks like
// another way to write a variable is refused, and any other $ is just a character.
#pragma once

#include "base/error.h"
#include "base/vec.h"

// Under a key whose value may be secret, a $ is more readily taken for part of a password, and no
// error repeats anything of the value.
bool variables_appear_in(const char *key, const char *value);
// A string to free, or NULL. The names that it replaces are added to `used`.
char *variables_expand(const char *key, const char *value, string_list *used, struct error *error);
