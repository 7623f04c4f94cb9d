#include "process/maps.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

// Debian 12's headers are older than this ioctl.
struct query {
    uint64_t size, flags, address;
    uint64_t start, end, permissions, page_size, offset, inode;
    uint32_t major, minor, name_size, build_id_size;
    uint64_t name, build_id;
};
#define QUERY_IOCTL _IOWR('f', 17, struct query)
#define QUERY_WRITABLE 0x02

int maps_open(pid_t id)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/maps", id);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static bool read_field(char **text, int base, char separator, uint64_t *value)
{
    char *end;
    *value = strtoull(*text, &end, base);
    bool is_valid = end != *text && (*end == separator || !*end);
    *text = end + (*end == separator);
    return is_valid;
}

// Only newline is escaped, so a name that holds a real "\012" cannot be told from it.
static void unescape_newlines(char *path)
{
    char *out = path;
    while (*path) {
        bool is_newline = *path == '\\' && text_after(path, "\\012");
        *out++ = is_newline ? '\n' : *path;
        path += is_newline ? 4 : 1;
    }
    *out = '\0';
}

bool maps_parse_line(char *line, struct maps_entry *entry)
{
    uint64_t major, minor;
    line[strcspn(line, "\n")] = '\0';
    if (!read_field(&line, 16, '-', &entry->start) || !read_field(&line, 16, ' ', &entry->end) ||
        strnlen(line, 5) < 5)
        return false;
    entry->is_writable = line[1] == 'w';
    entry->is_executable = line[2] == 'x';
    line += 5;
    if (!read_field(&line, 16, ' ', &entry->offset) || !read_field(&line, 16, ':', &major) ||
        !read_field(&line, 16, ' ', &minor) || !read_field(&line, 10, ' ', &entry->inode))
        return false;
    entry->device = makedev(major, minor);
    line += strspn(line, " ");
    unescape_newlines(line);
    entry->path = line;
    return entry->start < entry->end;
}

static int read_text(int fd, bool only_executable, maps_visitor *visit, void *context)
{
    char buffer[4 * KIB]; // the kernel gives a page for each read; stdio would take a quarter
    AUTO_CLOSE int own = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    CLEANUP(fclosep) FILE *file = own < 0 || lseek(own, 0, SEEK_SET) < 0 ? NULL : fdopen(own, "r");
    if (!file)
        return -errno;
    own = -1;
    setvbuf(file, buffer, _IOFBF, sizeof(buffer));
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) {
        struct maps_entry entry;
        // The ioctl does not show [vsyscall].
        if (!maps_parse_line(line, &entry) || (only_executable && !entry.is_executable) ||
            text_equal(entry.path, "[vsyscall]"))
            continue;
        if (strlen(entry.path) >= PATH_MAX)
            entry.path = "";
        if (!visit(context, &entry))
            break;
    }
    return ferror(file) ? -errno : 0;
}

int maps_query(int fd, uint64_t address, unsigned flags, struct maps_answer *answer)
{
    bool with_build_id = flags & MAPS_WITH_BUILD_ID;
    struct query query = {
        .size = sizeof(query),
        .flags = flags & ~MAPS_WITH_BUILD_ID,
        .address = address,
        .name_size = sizeof(answer->path),
        .name = (uintptr_t)answer->path,
        .build_id_size = with_build_id ? sizeof(answer->build_id) : 0,
        .build_id = with_build_id ? (uintptr_t)answer->build_id : 0,
    };
    int result = TEMP_FAILURE_RETRY(ioctl(fd, QUERY_IOCTL, &query));
    if (result < 0 && errno == ENAMETOOLONG) {
        query.name = query.name_size = 0;
        result = TEMP_FAILURE_RETRY(ioctl(fd, QUERY_IOCTL, &query));
    }
    if (result < 0)
        return -errno;
    answer->build_id_size = query.build_id_size;
    answer->entry = (struct maps_entry){
        .start = query.start,
        .end = query.end,
        .offset = query.offset,
        .inode = query.inode,
        .device = makedev(query.major, query.minor),
        .is_executable = query.permissions & MAPS_ONLY_EXECUTABLE,
        .is_writable = query.permissions & QUERY_WRITABLE,
        .path = query.name_size ? answer->path : "",
    };
    return 0;
}

static int read_by_query(int fd, bool only_executable, maps_visitor *visit, void *context)
{
    unsigned flags = MAPS_OR_NEXT | (only_executable ? MAPS_ONLY_EXECUTABLE : 0);
    struct maps_answer answer;
    for (uint64_t address = 0;; address = answer.entry.end) {
        int result = maps_query(fd, address, flags, &answer);
        if (result < 0)
            return result == -ENOENT ? 0 : result;
        if (!visit(context, &answer.entry))
            return 0;
    }
}

int maps_read(int fd, enum maps_source source, bool only_executable, maps_visitor *visit,
              void *context)
{
    int result = source == MAPS_TEXT ? -ENOTTY : read_by_query(fd, only_executable, visit, context);
    if (result == -ENOTTY && source != MAPS_QUERY)
        return read_text(fd, only_executable, visit, context);
    return result;
}

bool maps_query_is_supported(void)
{
    AUTO_CLOSE int fd = open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    struct maps_answer answer;
    return fd >= 0 && maps_query(fd, 0, MAPS_OR_NEXT, &answer) == 0;
}
