#include "daemon/config_file.h"

#include <byteswap.h>
#include <ctype.h>
#include <fcntl.h>

#include "base/file.h"
#include "base/reader.h"
#include "base/text.h"
#include "daemon/variables.h"

#define MAX_FILE_SIZE MIB
#define MAX_SHOWN_KEY 24
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define HIGH_SURROGATE 0xd800
#define LOW_SURROGATE 0xdc00

// The last three come with text pasted from a web page.
static const char *const blanks[] = {" ", "\t", "\f", "\v", "\u00a0", "\u200b", BYTE_ORDER_MARK};

static const struct quote {
    const char *open, *close;
    bool is_literal; // variables stay as they are written
} quotes[] = {{"\"", "\"", false}, {"'", "'", true}, {"“", "”", false}, {"‘", "’", true}};

// A whole value, or one of a list's.
struct item {
    char *text;
    const struct quote *quote; // NULL if it had none
};

void config_target_free(struct config_target *target)
{
    string_list_free(&target->used_variables);
}

static char *skip_blanks(char *text)
{
    for (size_t i = 0; i < ARRAY_SIZE(blanks); i++) {
        while (text_after(text, blanks[i])) {
            text += strlen(blanks[i]);
            i = 0;
        }
    }
    return text;
}

static char *trim(char *text)
{
    char *start = skip_blanks(text), *end = start;
    for (char *next = start; *next; next = skip_blanks(end))
        end = next + 1;
    *end = '\0';
    return start;
}

static bool starts_comment(const char *text)
{
    return *text == '#' || *text == ';';
}

// The first of these characters, or else where the line's comment begins, or its end.
static char *find_before_comment(char *text, const char *characters)
{
    while (!strchr(characters, *text)) {
        char *next = skip_blanks(text);
        if (next != text && starts_comment(next))
            break;
        text = next != text ? next : text + 1;
    }
    return text;
}

// Cuts a quoted text off the start of `*rest`: 1 if there is one, 0 if not. In a list it may end
// before a comma, and then `*rest` is what follows that; else it becomes NULL.
static int take_quoted(char **rest, bool in_list, struct item *item, struct error *error)
{
    char *start = skip_blanks(*rest);
    for (const struct quote *quote = quotes; quote < quotes + ARRAY_SIZE(quotes); quote++) {
        if (!text_after(start, quote->open))
            continue;
        *item = (struct item){.text = start + strlen(quote->open), .quote = quote};
        for (char *end = item->text; (end = strstr(end, quote->close)); end++) {
            char *after = skip_blanks(end + strlen(quote->close));
            if (!*after || starts_comment(after) || (in_list && *after == ',')) {
                *rest = *after == ',' ? after + 1 : NULL;
                *end = '\0';
                return 1;
            }
        }
        return error_set(error, EINVAL, "the value starts with a quote but does not end with one");
    }
    return 0;
}

// Cuts off the whole value, or the next item of a list. `*rest` becomes NULL after the last.
static int take_item(char **rest, bool in_list, struct item *item, struct error *error)
{
    int result = take_quoted(rest, in_list, item, error);
    if (result)
        return MIN(result, 0);
    char *start = *rest, *end = find_before_comment(start, in_list ? "," : "");
    *rest = *end == ',' ? end + 1 : NULL;
    *end = '\0';
    *item = (struct item){.text = trim(start)};
    return 0;
}

// "a, b" would otherwise be one item that matches nothing. A header's commas are its own.
static bool takes_commas(const struct option_spec *key)
{
    return key->kind == OPTION_LIST && !text_equal(key->name, "header");
}

// A path may be any bytes, but a label is shown as text.
static bool is_garbled(const struct option_spec *key, const char *value)
{
    return (text_equal(key->name, "label") || text_equal(key->name, "host")) &&
           !utf8_is_valid(value, strlen(value));
}

static int set_item(const struct option_spec *key, struct config_target *target, struct item item,
                    struct error *error)
{
    void *settings = target->settings;
    if (is_garbled(key, item.text))
        return error_set(error, EINVAL, "the value is not UTF-8 (save the file as UTF-8)");
    if (item.quote && item.quote->is_literal)
        return option_set(key, settings, item.text, error);
    if (text_after(item.text, "~/"))
        return error_set(error, EINVAL, "~ stands for no home folder here (write the whole path)");
    AUTO_FREE char *expanded =
        variables_expand(key->name, item.text, &target->used_variables, error);
    if (!expanded)
        return -EINVAL;
    if (is_garbled(key, expanded))
        return error_set(error, EINVAL, "a variable in the value is not UTF-8");
    if (item.quote || !takes_commas(key))
        return option_set(key, settings, expanded, error);
    // A variable may hold several items.
    int result = 0;
    for (char *rest = expanded, *part; result == 0 && (part = strsep(&rest, ","));)
        result = *(part = trim(part)) ? option_set(key, settings, part, error) : 0;
    return result;
}

static void reset(const struct option_spec *key, void *settings)
{
    const struct option_spec alone[] = {*key, {0}};
    options_free(alone, settings);
    options_init(alone, settings);
    if (key->kind == OPTION_SWITCH && !key->fallback)
        option_set(key, settings, "false", NULL);
}

static int set_value(const struct option_spec *key, struct config_target *target, char *value,
                     struct error *error)
{
    bool is_empty = true;
    for (struct item item; value;) {
        int result = take_item(&value, takes_commas(key), &item, error);
        if (result == 0 && *item.text) {
            is_empty = false;
            result = set_item(key, target, item, error);
        }
        if (result < 0)
            return result;
    }
    if (is_empty)
        reset(key, target->settings);
    return 0;
}

int config_file_replace(const struct option_spec *key, const char *text,
                        struct config_target *target, struct error *error)
{
    reset(key, target->settings);
    AUTO_FREE char *copy = xstrdup(text);
    int result = 0, lines = 0;
    for (char *rest = copy, *line; result == 0 && (line = strsep(&rest, "\r\n"));) {
        if (!*skip_blanks(line) || (key->kind == OPTION_LIST && starts_comment(skip_blanks(line))))
            continue;
        if (lines++ && key->kind != OPTION_LIST)
            return error_set(error, EINVAL, "the value has more than one line");
        result = set_value(key, target, line, error);
    }
    return result;
}

static int refuse_key(const struct option_spec *keys, char *name, struct error *error)
{
    // With the = forgotten, the first colon may be that of a URL with a password.
    name[strcspn(name, " \t")] = '\0';
    if (options_find(keys, name))
        return error_set(error, EINVAL, "expected %s = VALUE", name);
    const char *nearest = options_nearest(keys, name);
    AUTO_FREE char *hint = nearest ? xasprintf("did you mean %s?", nearest)
                                   : xstrdup("profd run --help lists the keys");
    // It may be a token or a password that has slipped onto a line of its own.
    if (strlen(name) > MAX_SHOWN_KEY || name[strspn(name, "abcdefghijklmnopqrstuvwxyz-.")])
        return error_set(error, EINVAL, "unknown key (%s)", hint);
    return error_set(error, EINVAL, "unknown key '%s' (%s)", name, hint);
}

static bool is_section(char *line)
{
    char *close = *line == '[' ? strchr(line, ']') : NULL;
    const char *after = close ? skip_blanks(close + 1) : NULL;
    return after && (!*after || starts_comment(after));
}

static int read_line(char *line, struct config_target *target, struct error *error)
{
    line = skip_blanks(line);
    if (!*line || starts_comment(line) || is_section(line))
        return 0;
    char *separator = find_before_comment(line, "=:");
    if (*line == '[' || (*separator != '=' && *separator != ':'))
        return error_set(error, EINVAL, "expected KEY = VALUE, a [section] or a # comment");
    *separator = '\0';
    char *name = trim(line);
    for (char *next = name; *next; next++)
        *next = *next == '_' ? '-' : (char)tolower((uint8_t)*next);
    const struct option_spec *key = options_find(target->keys, name);
    if (!key)
        return refuse_key(target->keys, name, error);
    int result = set_value(key, target, separator + 1, error);
    if (result < 0)
        error_wrap(error, "%s", key->name);
    return result;
}

static uint32_t read_utf16_unit(struct reader *units, bool is_big_endian)
{
    uint16_t unit = reader_u16(units);
    return is_big_endian ? bswap_16(unit) : unit;
}

// Notepad and PowerShell save "Unicode" this way. iconv() would need a module that a host may lack.
static void convert_utf16(struct buffer *text)
{
    bool is_big_endian = text_after(text->data, "\xfe\xff");
    if (!is_big_endian && !text_after(text->data, "\xff\xfe"))
        return;
    AUTO_BUFFER converted = {0};
    for (struct reader units = reader_of(text->data, text->size); reader_left(&units);) {
        uint32_t character = read_utf16_unit(&units, is_big_endian);
        if (character >> 10 == HIGH_SURROGATE >> 10) {
            uint32_t low = read_utf16_unit(&units, is_big_endian);
            if (low >> 10 != LOW_SURROGATE >> 10)
                return;
            character = 0x10000 + ((character - HIGH_SURROGATE) << 10) + (low - LOW_SURROGATE);
        }
        if (!character || character >> 10 == LOW_SURROGATE >> 10 || units.failed)
            return;
        char bytes[4];
        buffer_append(&converted, bytes, utf8_put_character(bytes, character) - bytes);
    }
    buffer_truncate(text, 0);
    buffer_append(text, converted.data, converted.size);
}

int config_file_read(const char *path, struct config_target *target, struct error *error)
{
    AUTO_BUFFER text = {0};
    int result = file_read_all(AT_FDCWD, path, MAX_FILE_SIZE, &text);
    if (result < 0)
        return error_sys(error, -result, "cannot read %s", path);
    if (!text.size)
        return 0;
    convert_utf16(&text);
    if (strlen(text.data) != text.size)
        return error_set(error, EINVAL, "%s is not text (save it as UTF-8)", path);

    char *line = text.data;
    for (int number = 1; *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (text_after(end, "\r\n") ? 2 : *end != '\0');
        *end = '\0';
        if (read_line(line, target, error) < 0) {
            error_wrap(error, "%s:%d", path, number);
            return -EINVAL;
        }
        line = next;
    }
    return 0;
}

static bool reads_back(const struct option_spec *key, const char *written, const char *value)
{
    AUTO_FREE char *copy = xasprintf(" %s", written);
    char *rest = copy;
    struct item item;
    return take_item(&rest, takes_commas(key), &item, NULL) == 0 && text_equal(item.text, value) &&
           ((item.quote && item.quote->is_literal) ||
            !(variables_appear_in(key->name, value) || text_after(value, "~/")));
}

char *config_file_quote(const struct option_spec *key, const char *value)
{
    char *written = xstrdup(value);
    for (size_t i = 0; i < ARRAY_SIZE(quotes) && !reads_back(key, written, value); i++) {
        free(written);
        written = xasprintf("%s%s%s", quotes[i].open, value, quotes[i].close);
    }
    return written;
}
