#include "daemon/variables.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define NAME_CHARACTERS CAPITALS "abcdefghijklmnopqrstuvwxyz"
// A line could otherwise repeat a long variable until memory runs out.
#define MAX_EXPANDED_SIZE MIB
#define TO_KEEP_IT "or put single quotes around the value to keep it as it is"

static size_t name_length(const char *text)
{
    return isdigit((uint8_t)*text) ? 0 : strspn(text, NAME_CHARACTERS);
}

// Outer$Inner and pa$$word hold no variable, while web$N and node=$name do. In a secret, one
// without brackets must be a whole word of capitals, as in "Bearer $TOKEN" or "me:$PASSWORD@".
static bool is_variable(const char *value, const char *dollar, bool may_be_secret)
{
    bool has_bracket = dollar[1] == '{' || dollar[1] == '(';
    const char *name = dollar + 1 + has_bracket, *end = name + name_length(name);
    if (end == name)
        return false;
    bool is_in_capitals = name + strspn(name, CAPITALS) == end;
    bool starts_word = dollar == value || strchr(may_be_secret ? " =:/@" : " =:/@._-", dollar[-1]);
    if (!may_be_secret)
        return has_bracket || is_in_capitals || starts_word;
    if (dollar[1] == '{' && *end == '}')
        return true;
    if (has_bracket)
        return (is_in_capitals || starts_word) && *end && strchr("}): ", *end);
    return is_in_capitals && starts_word && strchr(" :/@.", *end);
}

// The first $ from `from` on that begins a variable in any spelling, or NULL.
static const char *find_variable(const char *value, const char *from, bool may_be_secret)
{
    const char *dollar = strchr(from, '$');
    while (dollar && !is_variable(value, dollar, may_be_secret))
        dollar = strchr(dollar + 1, '$');
    return dollar;
}

static bool takes_secrets(const char *key)
{
    return text_equal(key, "upload") || text_equal(key, "debuginfod") || text_equal(key, "header");
}

bool variables_appear_in(const char *key, const char *value)
{
    return find_variable(value, value, takes_secrets(key));
}

// Appends the value of the variable at `dollar`, and returns what follows it, or NULL.
static const char *expand_one(const char *dollar, bool may_be_secret, struct buffer *out,
                              string_list *used, struct error *error)
{
    const char *start = dollar + 1 + (dollar[1] == '{' || dollar[1] == '(');
    AUTO_FREE char *name = xstrndup(start, name_length(start));
    const char *end = start + strlen(name), *text = getenv(name);
    // A value that was read from a file, as a Kubernetes Secret often is, ends like a line.
    size_t length = text ? strcspn(text, "\r\n") : 0;
    const char *shown = may_be_secret ? "a variable in the value" : name;
    if (dollar[1] != '{' || *end != '}') {
        error_set(error, EINVAL, "write an environment variable as ${%.80s}, " TO_KEEP_IT,
                  may_be_secret ? "NAME" : name);
    } else if (!text || !text[strspn(text, "\r\n")]) {
        error_set(error, EINVAL, "%.80s is %s in profd's environment (set it, " TO_KEEP_IT ")",
                  shown, text ? "empty" : "not set");
    } else if (text[length + strspn(text + length, "\r\n")]) {
        error_set(error, EINVAL, "%.80s holds a line break", shown);
    } else if (out->size + length > MAX_EXPANDED_SIZE) {
        error_set(error, EINVAL, "the value grows past 1 MiB");
    } else {
        buffer_append(out, text, length);
        vec_push(used, TAKE_PTR(name));
        return end + 1;
    }
    return NULL;
}

char *variables_expand(const char *key, const char *value, string_list *used, struct error *error)
{
    bool may_be_secret = takes_secrets(key);
    AUTO_BUFFER out = {0};
    const char *rest = value;
    for (const char *dollar; (dollar = find_variable(value, rest, may_be_secret));) {
        buffer_append(&out, rest, dollar - rest);
        if (!(rest = expand_one(dollar, may_be_secret, &out, used, error)))
            return NULL;
    }
    buffer_puts(&out, rest);
    return buffer_take(&out);
}
