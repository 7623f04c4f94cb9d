#include "daemon/config_file.h"

#include <ctype.h>
#include <fcntl.h>
#include <iconv.h>
#include <ini.h>

#include "base/file.h"
#include "base/text.h"

#define MAX_FILE_SIZE MIB
#define MAX_SHOWN_KEY 24
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

// All that inih skips, and those that come with text pasted from a web page.
static const char *const blanks[] = {" ", "\t", "\f", "\v", "\u00a0", "\u200b", BYTE_ORDER_MARK};
static const char *const quotes[][2] = {{"\"", "\""}, {"'", "'"}, {"“", "”"}, {"‘", "’"}};

struct parser {
    const struct option_spec *keys;
    void *settings;
    char *rest;
    char *line;
    int line_number;
    int result;
    struct error *error;
};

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

// inih cuts lines at 200 bytes, knows no quotes, and joins an indented line to the one before. So
// it sees only the start of each line, unindented, and the value is taken from the whole.
static char *next_line(char *out, int size, void *context)
{
    struct parser *parser = context;
    if (!*parser->rest || parser->result < 0)
        return NULL;
    char *line = parser->rest, *end = line + strcspn(line, "\r\n");
    parser->rest = end + (text_after(end, "\r\n") ? 2 : *end != '\0');
    *end = '\0';
    parser->line = skip_blanks(line);
    parser->line_number++;
    // inih would pass over a setting that follows a section on its line. It does refuse "[".
    char *close = *parser->line == '[' ? strchr(parser->line, ']') : NULL;
    const char *after = close ? skip_blanks(close + 1) : "";
    snprintf(out, size, "%.*s\n", size - 3, *after && !starts_comment(after) ? "[" : parser->line);
    return out;
}

// Cuts a quoted text off the start of `*rest`: 1 if there is one, 0 if not. In a list it may end
// before a comma, and then `*rest` is what follows that; else it becomes NULL.
static int take_quoted(char **rest, bool in_list, char **text, struct error *error)
{
    char *start = skip_blanks(*rest);
    for (size_t i = 0; i < ARRAY_SIZE(quotes); i++) {
        if (!text_after(start, quotes[i][0]))
            continue;
        *text = start + strlen(quotes[i][0]);
        for (char *end = *text; (end = strstr(end, quotes[i][1])); end++) {
            char *after = skip_blanks(end + strlen(quotes[i][1]));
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
static int take_item(char **rest, bool in_list, char **item, struct error *error)
{
    int result = take_quoted(rest, in_list, item, error);
    if (result)
        return MIN(result, 0);
    char *start = *rest, *end = start;
    while (*end && !(in_list && *end == ',') &&
           !(skip_blanks(end) != end && starts_comment(skip_blanks(end))))
        end++;
    *rest = *end == ',' ? end + 1 : NULL;
    *end = '\0';
    *item = trim(start);
    return 0;
}

static void reset(const struct option_spec *key, void *settings)
{
    const struct option_spec alone[] = {*key, {0}};
    options_free(alone, settings);
    options_init(alone, settings);
    if (key->kind == OPTION_SWITCH && !key->fallback)
        option_set(key, settings, "false", NULL);
}

static int set_value(const struct option_spec *key, void *settings, char *value,
                     struct error *error)
{
    // "a, b" would otherwise be one item that matches nothing. A header's commas are its own.
    bool in_list = key->kind == OPTION_LIST && !text_equal(key->name, "header"), is_empty = true;
    for (char *item; value;) {
        int result = take_item(&value, in_list, &item, error);
        if (result == 0 && *item) {
            is_empty = false;
            result = option_set(key, settings, item, error);
        }
        if (result < 0)
            return result;
    }
    if (is_empty)
        reset(key, settings);
    return 0;
}

static int set_key(struct parser *parser, const char *written)
{
    AUTO_FREE char *copy = xstrdup(written);
    char *name = trim(copy);
    for (char *next = name; *next; next++)
        *next = *next == '_' ? '-' : (char)tolower((uint8_t)*next);
    const struct option_spec *key = options_find(parser->keys, name);
    if (!key) {
        // With the = forgotten, the first colon may be that of a URL with a password.
        name[strcspn(name, " \t")] = '\0';
        if (options_find(parser->keys, name))
            return error_set(parser->error, EINVAL, "expected %s = VALUE", name);
        const char *nearest = options_nearest(parser->keys, name);
        AUTO_FREE char *hint = nearest ? xasprintf("did you mean %s?", nearest)
                                       : xstrdup("profd run --help lists the keys");
        // It may be a token or a password that has slipped onto a line of its own.
        if (strlen(name) > MAX_SHOWN_KEY || name[strspn(name, "abcdefghijklmnopqrstuvwxyz-.")])
            return error_set(parser->error, EINVAL, "unknown key (%s)", hint);
        return error_set(parser->error, EINVAL, "unknown key '%s' (%s)", name, hint);
    }
    char *value = parser->line + strcspn(parser->line, "=:") + 1;
    int result = set_value(key, parser->settings, value, parser->error);
    if (result < 0)
        error_wrap(parser->error, "%s", key->name);
    return result;
}

static int take_pair(void *context, UNUSED const char *section, const char *name,
                     UNUSED const char *value)
{
    struct parser *parser = context;
    parser->result = set_key(parser, name);
    return parser->result == 0;
}

// Notepad and PowerShell save "Unicode" this way.
static void convert_utf16(struct buffer *text)
{
    if (!text_after(text->data, "\xff\xfe") && !text_after(text->data, "\xfe\xff"))
        return;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (converter == (iconv_t)-1)
        return;
    AUTO_BUFFER converted = {0};
    size_t left = text->size, room = 2 * text->size;
    char *from = text->data, *to = buffer_extend(&converted, room);
    if (iconv(converter, &from, &left, &to, &room) != (size_t)-1) {
        buffer_truncate(text, 0);
        buffer_append(text, converted.data, converted.size - room);
    }
    iconv_close(converter);
}

int config_file_read(const char *path, const struct option_spec *keys, void *settings,
                     struct error *error)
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

    struct parser parser = {keys, settings, text.data, .error = error};
    int bad_line = ini_parse_stream(next_line, &parser, take_pair, &parser);
    if (!bad_line)
        return 0;
    if (parser.result == 0 || bad_line != parser.line_number)
        error_set(error, EINVAL, "expected KEY = VALUE, a [section] or a # comment");
    error_wrap(error, "%s:%d", path, bad_line);
    return -EINVAL;
}

char *config_file_quote(const char *value)
{
    AUTO_FREE char *copy = xasprintf(" %s", value);
    char *rest = copy, *read_back;
    if (take_item(&rest, true, &read_back, NULL) == 0 && text_equal(read_back, value))
        return xstrdup(value);
    const char *quote = strchr(value, '"') ? "'" : "\"";
    return xasprintf("%s%s%s", quote, value, quote);
}
