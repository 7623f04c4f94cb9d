// One table describes a command's settings, and yields its flags, its config keys and its help.
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "base/vec.h"

// Each kind names the type of the field that it fills.
enum option_kind {
    OPTION_SWITCH,   // bool; as a flag it needs no value
    OPTION_NUMBER,   // uint64_t
    OPTION_DURATION, // uint64_t, nanoseconds
    OPTION_SIZE,     // uint64_t, bytes
    OPTION_PERCENT,  // uint64_t, parts of ONE_PERCENT
    OPTION_CHOICE,   // an enum, whose values are the positions in `choices`
    OPTION_TEXT,     // char *, NULL when not given
    OPTION_LIST,     // string_list; each use adds one
};

// A table ends with a row that has no name.
struct option_spec {
    const char *name;
    char letter;
    enum option_kind kind;
    size_t offset;          // of the field in the settings struct
    const char *value_name; // in the help: TIME, FILE
    const char *fallback;   // the default, as a person would write it
    const char *help;
    const char *const *choices;                          // ends with NULL
    uint64_t min, max;                                   // of a quantity; max 0 is no limit
    int (*check)(const char *text, struct error *error); // of a text or a list item
};

// For `check`.
int option_check_not_empty(const char *text, struct error *error);

// What is left of a command line once the flags are taken out.
struct arguments {
    bool wants_help;
    VEC(char *) operands; // borrowed from argv
    char **after_dashes;  // what follows "--", ending with NULL; NULL if there was no "--"
};
void arguments_free(struct arguments *arguments);

// Gives zeroed settings their defaults.
void options_init(const struct option_spec *table, void *settings);
void options_free(const struct option_spec *table, void *settings);
const struct option_spec *options_find(const struct option_spec *table, const char *name);
// The name of which `name` is a near miss, or NULL.
const char *options_nearest(const struct option_spec *table, const char *name);
int option_set(const struct option_spec *option, void *settings, const char *text,
               struct error *error);
// Reads argv[1...]. Flags and operands may come in any order.
int options_parse(const struct option_spec *table, void *settings, int argc, char **argv,
                  struct arguments *arguments, struct error *error);
void options_print_help(const struct option_spec *table, FILE *out);
