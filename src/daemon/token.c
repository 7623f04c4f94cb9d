#include "daemon/token.h"

#include "base/alloc.h"
#include "base/secret_file.h"
#include "base/text.h"

int token_read(const char *path, struct token *token, struct error *error)
{
    *token = (struct token){0};
    if (text_is_empty(path))
        return 0;
    AUTO_FREE char *text = secret_file_read("listen-token-file", path, TOKEN_MAX_LENGTH, error);
    if (!text)
        return -EINVAL;
    text_copy(token->text, sizeof(token->text), text);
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
