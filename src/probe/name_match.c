#include "probe/name_match.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/near_miss.h"
#include "base/text.h"

// Keeps brackets that are a part of the name: Rust's "<T as Trait>::f", and "operator<".
static char *without_template_arguments(const char *name)
{
    AUTO_BUFFER out = {0};
    int depth = 0;
    buffer_puts(&out, "");
    for (const char *at = name; *at; at++) {
        if (!depth && text_ends_with(out.data, "operator") && strchr("<>-", *at)) {
            size_t length = strspn(at, "<>-=");
            buffer_append(&out, at, length);
            at += length - 1;
        } else if (*at == '<' && (depth || (at > name && at[-1] != ':'))) {
            depth++;
        } else if (depth) {
            depth -= *at == '>' && at[-1] != '-';
        } else {
            buffer_append(&out, at, 1);
        }
    }
    return buffer_take(&out);
}

static const char *last_part_of(const char *name)
{
    const char *last = name;
    for (const char *at = name; (at = strstr(at, "::")); at += 2)
        last = at + 2;
    return last;
}

void name_match_init(struct name_match *match, const char *wanted)
{
    AUTO_FREE char *plain = without_template_arguments(wanted);
    *match = (struct name_match){.wanted = wanted, .last_part = xstrdup(last_part_of(plain))};
}

void name_match_free(struct name_match *match)
{
    free(match->last_part);
    for (size_t i = 0; i < MAX_SUGGESTIONS; i++)
        free(match->nearest[i].name);
}

static bool is_word_edge(const char *name, const char *at)
{
    return at == name || !isalpha((uint8_t)at[-1]) || !isalpha((uint8_t)*at) ||
           (islower((uint8_t)at[-1]) && isupper((uint8_t)*at));
}

// NOT_NEAR unless it is misspelt, or has more words. Go's names have their package before a dot.
static size_t bare_distance(const struct name_match *match, const char *name)
{
    size_t slips = near_miss_slips(match->last_part, name), wanted = strlen(match->last_part);
    if (slips != NOT_NEAR || wanted < 3)
        return slips;
    for (const char *at = name; (at = strstr(at, match->last_part)); at++) {
        if (is_word_edge(name, at) && is_word_edge(name, at + wanted))
            return strlen(name);
    }
    return NOT_NEAR;
}

bool name_match_is_close(const struct name_match *match, const char *bare_name)
{
    AUTO_FREE char *plain = strchr(bare_name, '<') ? without_template_arguments(bare_name) : NULL;
    size_t distance = bare_distance(match, plain ? plain : bare_name);
    size_t last = MAX_SUGGESTIONS - 1;
    return distance != NOT_NEAR &&
           (!distance || !match->nearest[last].name || distance < match->nearest[last].distance);
}

static void remember(struct name_match *match, const char *name, size_t distance)
{
    size_t place = MAX_SUGGESTIONS;
    for (size_t i = MAX_SUGGESTIONS; i-- > 0;) {
        if (text_equal(match->nearest[i].name, name))
            return;
        if (!match->nearest[i].name || distance < match->nearest[i].distance)
            place = i;
    }
    if (place == MAX_SUGGESTIONS || distance == NOT_NEAR)
        return;
    free(match->nearest[MAX_SUGGESTIONS - 1].name);
    memmove(&match->nearest[place + 1], &match->nearest[place],
            (MAX_SUGGESTIONS - 1 - place) * sizeof(match->nearest[0]));
    match->nearest[place].name = xstrdup(name);
    match->nearest[place].distance = distance;
}

bool name_match_test(struct name_match *match, const char *name)
{
    AUTO_FREE char *plain = without_template_arguments(name);
    if (text_equal(name, match->wanted) || text_equal(plain, match->wanted))
        return true;
    remember(match, plain, bare_distance(match, last_part_of(plain)));
    return false;
}

void name_match_suggest(const struct name_match *match, struct buffer *out)
{
    for (size_t i = 0; i < MAX_SUGGESTIONS && match->nearest[i].name; i++) {
        bool is_last = i + 1 == MAX_SUGGESTIONS || !match->nearest[i + 1].name;
        buffer_printf(out, "%s%.100s", !i ? "" : is_last ? " or " : ", ", match->nearest[i].name);
    }
}
