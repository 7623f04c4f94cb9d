#include "daemon/token.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/text.h"

#define WHITE_SPACE " \t\r\n"

int token_read(const char *path, struct token *token, struct error *error)
{
    *token = (struct token){0};
    if (text_is_empty(path))
        return 0;
    AUTO_BUFFER text = {0};
    int result = file_read_all(AT_FDCWD, path, TOKEN_MAX_LENGTH, &text);
    if (result < 0)
        return error_sys(error, -result, "cannot read the listen-token-file %s", path);
    const char *start = text.size ? text_after(text.data, "\xef\xbb\xbf") ?: text.data : "";
    start += strspn(start, WHITE_SPACE);
    size_t length = strlen(start);
    while (length && strchr(WHITE_SPACE, start[length - 1]))
        length--;
    if (!length || strcspn(start, "\r\n") < length || strlen(text.data) != text.size)
        return error_set(error, EINVAL,
                         "the listen-token-file %s must hold one line of text (openssl rand -hex "
                         "32 makes a good token)",
                         path);
    memcpy(token->text, start, length);
    return 0;
}

bool token_matches(const struct token *token, const char *offered)
{
    if (!*token->text || !offered || strlen(offered) > TOKEN_MAX_LENGTH)
        return false;
    struct token padded = {0};
    memcpy(padded.text, offered, strlen(offered));
    volatile uint8_t difference = 0;
    for (size_t i = 0; i < sizeof(padded.text); i++)
        difference |= padded.text[i] ^ token->text[i];
    return !difference;
}
