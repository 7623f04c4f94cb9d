#include "base/options.h"

#include <ctype.h>

#include "base/buffer.h"
#include "base/near_miss.h"
#include "base/text.h"
#include "base/units.h"

#define HELP_COLUMN 30
#define HELP_WIDTH 100

static const char *const switch_words[] = {"false", "true", "no", "yes", "off",
                                           "on",    "0",    "1",  NULL};

int option_check_not_empty(const char *text, struct error *error)
{
    return *text ? 0 : error_set(error, EINVAL, "the value is empty");
}

void arguments_free(struct arguments *arguments)
{
    vec_free(&arguments->operands);
}

static void *field_of(const struct option_spec *option, void *settings)
{
    return (char *)settings + option->offset;
}

void options_init(const struct option_spec *table, void *settings)
{
    for (; table->name; table++) {
        if (table->fallback)
            option_set(table, settings, table->fallback, NULL);
    }
}

void options_free(const struct option_spec *table, void *settings)
{
    for (; table->name; table++) {
        if (table->kind == OPTION_TEXT)
            free(TAKE_PTR(*(char **)field_of(table, settings)));
        else if (table->kind == OPTION_LIST)
            string_list_free(field_of(table, settings));
    }
}

const struct option_spec *options_find(const struct option_spec *table, const char *name)
{
    while (table->name && !text_equal(table->name, name))
        table++;
    return table->name ? table : NULL;
}

const char *options_nearest(const struct option_spec *table, const char *name)
{
    struct near_miss miss = {.typed = name};
    for (; table->name; table++)
        near_miss_consider(&miss, table->name);
    return miss.name;
}

static int find_word(const char *const *words, const char *text)
{
    for (int i = 0; words[i]; i++) {
        if (strcasecmp(words[i], text) == 0)
            return i;
    }
    return -1;
}

static int set_choice(const struct option_spec *option, int *field, const char *text,
                      struct error *error)
{
    int position = find_word(option->choices, text);
    if (position >= 0) {
        *field = position;
        return 0;
    }
    AUTO_BUFFER all = {0};
    struct near_miss miss = {.typed = text};
    for (const char *const *choice = option->choices; *choice; choice++) {
        buffer_printf(&all, "%s%s", all.size ? ", " : "", *choice);
        near_miss_consider(&miss, *choice);
    }
    if (miss.name)
        buffer_printf(&all, " (did you mean %s?)", miss.name);
    return error_set(error, EINVAL, "'%.80s' is not one of %s", text, all.data);
}

struct notation {
    int (*parse)(const char *text, uint64_t *value, struct error *error);
    struct short_text (*format)(uint64_t value);
};

static struct notation notation_of(enum option_kind kind)
{
    if (kind == OPTION_PERCENT)
        return (struct notation){.parse = parse_percent, .format = format_percent};
    if (kind == OPTION_SIZE)
        return (struct notation){.parse = parse_size, .format = format_size};
    return (struct notation){.parse = parse_duration, .format = format_duration};
}

static int set_quantity(const struct option_spec *option, uint64_t *field, const char *text,
                        struct error *error)
{
    uint64_t value, max = option->max ? option->max : INT64_MAX;
    if (option->kind == OPTION_NUMBER)
        return parse_number(text, option->min, max, field, error);
    struct notation notation = notation_of(option->kind);
    int result = notation.parse(text, &value, error);
    if (result < 0)
        return result;
    if (value < option->min || value > max) {
        uint64_t bound = value > max ? max : option->min;
        return error_set(error, EINVAL, "'%.80s' is out of range (use at %s %s)", text,
                         value > max ? "most" : "least", notation.format(bound).text);
    }
    *field = value;
    return 0;
}

int option_set(const struct option_spec *option, void *settings, const char *text,
               struct error *error)
{
    void *field = field_of(option, settings);
    if (option->check && option->check(text, error) < 0)
        return -EINVAL;
    switch (option->kind) {
    case OPTION_SWITCH: {
        int position = find_word(switch_words, text);
        if (position < 0)
            return error_set(error, EINVAL, "'%.80s' is neither true nor false", text);
        *(bool *)field = position % 2;
        return 0;
    }
    case OPTION_CHOICE:
        return set_choice(option, field, text, error);
    case OPTION_TEXT:
        free(*(char **)field);
        *(char **)field = xstrdup(text);
        return 0;
    case OPTION_LIST:
        vec_push((string_list *)field, xstrdup(text));
        return 0;
    default:
        return set_quantity(option, field, text, error);
    }
}

struct parser {
    const struct option_spec *table;
    void *settings;
    char **next; // ends with NULL
};

static int take_value(struct parser *parser, const struct option_spec *option, const char *attached,
                      struct error *error)
{
    const char *value = attached;
    if (!value && option->kind == OPTION_SWITCH) {
        // Every config key is a flag too, so "--off-cpu true" must work.
        int word = *parser->next ? find_word(switch_words, *parser->next) : -1;
        value = word >= 0 && !isdigit((uint8_t) * *parser->next) ? *parser->next++ : "true";
    } else if (!value) {
        if (!*parser->next || text_equal(*parser->next, "--"))
            return error_set(error, EINVAL, "--%s needs a value", option->name);
        value = *parser->next++;
    }
    int result = option_set(option, parser->settings, value, error);
    if (result < 0)
        error_wrap(error, "--%s", option->name);
    return result;
}

static int take_long_flag(struct parser *parser, const char *flag, struct error *error)
{
    const char *equals = strchr(flag, '=');
    AUTO_FREE char *name = xstrndup(flag, strcspn(flag, "="));
    const struct option_spec *option = options_find(parser->table, name);
    if (option)
        return take_value(parser, option, equals ? equals + 1 : NULL, error);
    const char *nearest = options_nearest(parser->table, name);
    if (!nearest)
        return error_set(error, EINVAL, "unknown flag --%.80s (--help lists the flags)", name);
    return error_set(error, EINVAL, "unknown flag --%.80s (did you mean --%s?)", name, nearest);
}

static int take_letters(struct parser *parser, const char *letters, struct error *error)
{
    for (; *letters; letters++) {
        const struct option_spec *option = parser->table;
        while (option->name && option->letter != *letters)
            option++;
        if (!option->name)
            return error_set(error, EINVAL, "unknown flag -%c (--help lists the flags)", *letters);
        if (option->kind != OPTION_SWITCH)
            return take_value(parser, option, letters[1] ? letters + 1 : NULL, error);
        option_set(option, parser->settings, "true", NULL);
    }
    return 0;
}

int options_parse(const struct option_spec *table, void *settings, int argc, char **argv,
                  struct arguments *arguments, struct error *error)
{
    struct parser parser = {.table = table, .settings = settings, .next = argv + MIN(argc, 1)};
    int result = 0;
    while (*parser.next && result == 0 && !arguments->after_dashes) {
        char *word = *parser.next++;
        if (text_equal(word, "--"))
            arguments->after_dashes = parser.next;
        else if (text_equal(word, "--help") || text_equal(word, "-h"))
            arguments->wants_help = true;
        else if (text_after(word, "--"))
            result = take_long_flag(&parser, word + 2, error);
        else if (word[0] == '-' && word[1])
            result = take_letters(&parser, word + 1, error);
        else
            vec_push(&arguments->operands, word);
    }
    return result;
}

static void print_wrapped(const char *text, int column, FILE *out)
{
    for (bool first = true; *text; first = false) {
        int length = (int)strcspn(text, " ");
        if (first ? column > HELP_COLUMN - 2 : column + 1 + length > HELP_WIDTH) {
            fputc('\n', out);
            column = 0;
        }
        column += fprintf(out, "%*s%.*s", MAX(HELP_COLUMN - column, 1), "", length, text);
        text += length + (text[length] == ' ');
    }
    fputc('\n', out);
}

void options_print_help(const struct option_spec *table, FILE *out)
{
    for (; table->name; table++) {
        int column =
            table->letter ? fprintf(out, "  -%c, ", table->letter) : fprintf(out, "      ");
        column += fprintf(out, "--%s", table->name);
        if (table->value_name)
            column += fprintf(out, " %s", table->value_name);
        for (int i = 0; !table->value_name && table->choices && table->choices[i]; i++)
            column += fprintf(out, "%c%s", i ? '|' : ' ', table->choices[i]);
        AUTO_FREE char *help = table->fallback
                                   ? xasprintf("%s (default: %s)", table->help, table->fallback)
                                   : xstrdup(table->help);
        print_wrapped(help, column, out);
    }
}
