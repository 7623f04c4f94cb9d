#include "report/place_key.h"

#include <ctype.h>

#include "base/text.h"
#include "base/vec.h"

// Git's short hashes have seven hexadecimal digits. Nix's have 32 characters of another alphabet.
#define MIN_HEX_HASH 7
#define MIN_OTHER_HASH 32

// The length of "1.2.3" at the start of the text, or 0.
static size_t version_length(const char *text)
{
    size_t length = 0, numbers = 0;
    while ((!numbers || text[length] == '.') && isdigit((uint8_t)text[length + (numbers > 0)])) {
        length += numbers++ > 0;
        length += strspn(text + length, "0123456789");
    }
    return numbers > 1 ? length : 0;
}

// The length of the word at the start of the text if it is a hash or a date, else 0.
static size_t hash_length(const char *text)
{
    size_t length = 0, digits = 0, hex_digits = 0;
    for (; isalnum((uint8_t)text[length]); length++) {
        digits += isdigit((uint8_t)text[length]) != 0;
        hex_digits += isxdigit((uint8_t)text[length]) != 0;
    }
    return digits && length >= (hex_digits == length ? MIN_HEX_HASH : MIN_OTHER_HASH) ? length : 0;
}

// A lone digit stays: s3, ec2 and api/v2 are packages.
static void append_without_versions(const char *name, size_t length, struct buffer *key)
{
    if (isdigit((uint8_t)*name) && strspn(name, "0123456789-_.:TZ") >= length)
        return;
    for (size_t i = 0; i < length;) {
        uint8_t before = i ? name[i - 1] : 0;
        size_t skipped = isdigit(before) ? 0 : version_length(name + i);
        if (!skipped && !isalnum(before))
            skipped = hash_length(name + i);
        if (!skipped)
            buffer_append(key, name + i, 1);
        i += MAX(skipped, 1);
    }
}

// Each compilation unit reaches a header by its own way: a/../x.h, b/../x.h.
static void append_directories(const char *path, const char *end, struct buffer *key)
{
    AUTO_VEC(size_t) starts = {0};
    for (const char *at = path; at < end; at += strcspn(at, "/") + 1) {
        if (text_after(at, "../") && starts.count) {
            buffer_truncate(key, starts.items[--starts.count]);
        } else if (!text_after(at, "./") && (*at != '/' || at == path)) {
            if (!text_after(at, "../"))
                vec_push(&starts, key->size);
            append_without_versions(at, strcspn(at, "/"), key);
            buffer_puts(key, "/");
        }
    }
}

void place_key_append(const char *path, bool is_binary, struct buffer *key)
{
    const char *name = text_basename(path);
    // Every container and distribution keeps libc somewhere else.
    const char *library_end = is_binary && text_after(name, "lib") ? strstr(name, ".so") : NULL;
    if (library_end) {
        append_without_versions(name, library_end - name, key);
        buffer_puts(key, ".so");
        return;
    }
    append_directories(path, name, key);
    if (is_binary && !isdigit((uint8_t)*name))
        append_without_versions(name, strlen(name), key);
    else
        buffer_puts(key, name);
}
