#include "base/text.h"

#include <stdio.h>

#include "base/buffer.h"

const char *text_after(const char *text, const char *prefix)
{
    // Most texts differ at once, and two library calls would cost more than that.
    for (; *prefix; text++, prefix++) {
        if (*text != *prefix)
            return NULL;
    }
    return text;
}

bool text_is_among(const char *text, const char *const *texts, size_t count)
{
    while (count && !text_equal(text, texts[count - 1]))
        count--;
    return count;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

const char *text_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

void text_copy(char *out, size_t out_size, const char *text)
{
    size_t length = strnlen(text, out_size - 1);
    memmove(out, text, length);
    out[length] = '\0';
}

void text_hex(char *out, const void *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    for (const uint8_t *byte = bytes; size > 0; byte++, size--) {
        *out++ = digits[*byte >> 4];
        *out++ = digits[*byte & 0xf];
    }
    *out = '\0';
}

size_t utf8_length(const char *bytes, size_t size)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (!size)
        return 0;
    uint8_t first = bytes[0];
    if (first < 0x80)
        return 1;
    size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
    if (first < 0xc0 || first >= 0xf8 || length > size)
        return 0;
    uint32_t code = first & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= smallest[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

bool utf8_is_valid(const char *bytes, size_t size)
{
    size_t ascii = 0;
    for (uint64_t word; ascii + sizeof(word) <= size; ascii += sizeof(word)) {
        memcpy(&word, bytes + ascii, sizeof(word));
        if (word & 0x8080808080808080)
            break;
    }
    for (size_t i = ascii, length; i < size; i += length) {
        length = (uint8_t)bytes[i] < 0x80 ? 1 : utf8_length(bytes + i, size - i);
        if (!length)
            return false;
    }
    return true;
}

char *utf8_repair(const char *bytes, size_t size)
{
    struct buffer out = {0};
    for (size_t i = 0, length; i < size; i += MAX(length, 1)) {
        length = utf8_length(bytes + i, size - i);
        if (length)
            buffer_append(&out, bytes + i, length);
        else
            buffer_puts(&out, "\xef\xbf\xbd");
    }
    return buffer_take(&out);
}

char *text_printable(const char *text)
{
    struct buffer out = {0};
    size_t size = strlen(text);
    for (size_t i = 0, length; i < size; i += length) {
        length = utf8_length(text + i, size - i);
        uint8_t first = text[i];
        bool c1_control = length == 2 && first == 0xc2 && (uint8_t)text[i + 1] < 0xa0;
        if (!length || first < 0x20 || first == 0x7f || c1_control) {
            buffer_printf(&out, "\\x%02x", first);
            length = 1;
        } else {
            buffer_append(&out, text + i, length);
        }
    }
    return buffer_take(&out);
}

char *utf8_put_character(char *out, uint32_t character)
{
    if (!character || character > 0x10ffff || (character >= 0xd800 && character < 0xe000))
        character = '?';
    unsigned following = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    *out++ = (char)(following ? 0xff80 >> following | character >> 6 * following : character);
    while (following--)
        *out++ = (char)(0x80 | (character >> 6 * following & 63));
    return out;
}

void utf8_from_characters(struct reader text, unsigned width, char *out)
{
    while ((width == 1 || width == 2 || width == 4) && reader_left(&text) >= width)
        out = utf8_put_character(out, reader_uint(&text, width));
    *out = '\0';
}
