#include "output/upload/secrets.h"

#include <ctype.h>

#include "base/buffer.h"
#include "base/text.h"

#define SEPARATORS " \t\r\n&"
// A shorter word, such as the tenant "1", would turn up all over an innocent message.
#define MIN_SECRET_LENGTH 4
#define MAX_SHOWN_LENGTH 300

static void add_word(string_list *secrets, const char *word, size_t length)
{
    if (length >= MIN_SECRET_LENGTH)
        vec_push(secrets, xstrndup(word, length));
}

void secrets_add(string_list *secrets, const char *text)
{
    while (!text_is_empty(text)) {
        size_t length = strcspn(text, SEPARATORS);
        add_word(secrets, text, length);
        const char *equals = memchr(text, '=', length);
        if (equals)
            add_word(secrets, equals + 1, text + length - (equals + 1));
        text += length + strspn(text + length, SEPARATORS);
    }
}

static size_t secret_length_at(const string_list *secrets, const char *text)
{
    size_t longest = 0;
    VEC_FOREACH (secret, secrets) {
        if (text_after(text, *secret))
            longest = MAX(longest, strlen(*secret));
    }
    const char *credentials = text_after(text, "Basic ") ?: text_after(text, "Bearer ");
    if (credentials)
        longest = MAX(longest, credentials - text + strcspn(credentials, " \"\r\n"));
    return longest;
}

char *secrets_hide(const string_list *secrets, const char *text)
{
    AUTO_BUFFER shown = {0};
    buffer_puts(&shown, "");
    while (*text && shown.size < MAX_SHOWN_LENGTH) {
        size_t length = secret_length_at(secrets, text);
        if (length) {
            buffer_puts(&shown, "***");
        } else if (isspace((uint8_t)*text) || iscntrl((uint8_t)*text)) {
            length = 1;
            if (shown.size && shown.data[shown.size - 1] != ' ')
                buffer_puts(&shown, " ");
        } else {
            length = MAX(utf8_length(text, strnlen(text, 4)), 1);
            buffer_append(&shown, text, length);
        }
        text += length;
    }
    if (*text)
        buffer_puts(&shown, "...");
    else if (shown.size && shown.data[shown.size - 1] == ' ')
        buffer_truncate(&shown, shown.size - 1);
    return buffer_take(&shown);
}
