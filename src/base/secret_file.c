#include "base/secret_file.h"

#include <ctype.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

char *secret_file_read(const char *key, const char *path, size_t limit, struct error *error)
{
    AUTO_BUFFER file = {0};
    buffer_puts(&file, "");
    // Without O_NONBLOCK, a named pipe would hold the thread past any deadline.
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    int result = fd < 0 ? -errno : fd_read_all(fd, limit, &file);
    if (result < 0) {
        error_sys(error, -result, "cannot read the %s %s", key, path);
        return NULL;
    }
    const char *start = text_after(file.data, "\xef\xbb\xbf") ?: file.data;
    start += strspn(start, " \t\r\n");
    const char *end = file.data + file.size;
    while (end > start && isspace((uint8_t)end[-1]))
        end--;
    bool is_one_line = end > start;
    for (const char *next = start; next < end; next++)
        is_one_line &= !iscntrl((uint8_t)*next);
    if (!is_one_line) {
        error_set(error, EINVAL, "the %s %s must hold the token alone, on one line", key, path);
        return NULL;
    }
    return xstrndup(start, end - start);
}
