#include "recorder/settings.h"

#include "base/text.h"

int recorder_check_label(const char *text, struct error *error)
{
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
    size_t length = strspn(text, letters);
    if (!length || text[length] != '=' || !text[length + 1])
        return error_set(error, EINVAL,
                         "'%.80s' is not a label (write KEY=VALUE, with a key of letters, digits, "
                         "'_', '.' and '-')",
                         text);
    if (text_after(text, "pid=") || text_after(text, "__"))
        return error_set(error, EINVAL, "the key of '%.80s' is reserved (choose another)", text);
    return 0;
}
