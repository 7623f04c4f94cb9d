#include "base/trace_id.h"

#include <ctype.h>

#include "base/text.h"

static unsigned digit_value(char digit)
{
    return digit <= '9' ? digit - '0' : (digit | ('a' - 'A')) - 'a' + 10;
}

bool trace_id_parse(const char *text, size_t length, uint8_t *id, size_t size)
{
    if (length != 2 * size)
        return false;
    for (size_t i = 0; i < size; i++, text += 2) {
        if (!isxdigit((unsigned char)text[0]) || !isxdigit((unsigned char)text[1]))
            return false;
        id[i] = digit_value(text[0]) << 4 | digit_value(text[1]);
    }
    return true;
}

bool is_trace_label(const char *key)
{
    return text_equal(key, TRACE_ID_LABEL) || text_equal(key, SPAN_ID_LABEL);
}
