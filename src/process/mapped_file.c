#include "process/mapped_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/root.h"
#include "object/open_file.h"

// The times of files lag by up to a tick of the kernel's clock.
#define FILE_TIME_SLACK (20 * MILLISECOND)

enum route {
    THROUGH_MAPPING,
    THROUGH_ITS_ROOT,
    THROUGH_ANOTHER_ROOT,
};

struct probe {
    uint64_t address;
    const struct maps_entry *mapping;
    bool matches;
};

static bool compare_probe(void *context, const struct maps_entry *entry)
{
    struct probe *probe = context;
    if (entry->start == probe->address)
        probe->matches =
            entry->device == probe->mapping->device && entry->inode == probe->mapping->inode;
    return entry->start < probe->address;
}

// On overlayfs and btrfs, stat and the kernel's mappings give a file different numbers. Mapping it
// here compares like with like.
static bool maps_alike(int fd, const struct maps_entry *mapping)
{
    void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
    if (page == MAP_FAILED)
        return false;
    struct probe probe = {.address = (uintptr_t)page, .mapping = mapping};
    AUTO_CLOSE int maps = open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    maps_read(maps, MAPS_AUTO, false, compare_probe, &probe);
    munmap(page, 1);
    return probe.matches;
}

// A file that was overwritten keeps its inode, and a new one often gets a deleted one's number.
static bool has_changed(const struct stat *status, const struct mapped_file_request *request,
                        enum route route)
{
    uint64_t changed = clock_from_timespec(status->st_ctim), mapped_at = request->mapped_at;
    if (!mapped_at || changed <= mapped_at || changed > clock_realtime())
        return false;
    if (route != THROUGH_MAPPING)
        return true;
    // Deleting a file changes its ctime too, but then only the mapping leads to it.
    return clock_from_timespec(status->st_mtim) > mapped_at &&
           changed + FILE_TIME_SLACK > request->in_use_at;
}

// Takes an O_PATH descriptor over.
static int verify(int found, enum route route, const struct mapped_file_request *request,
                  struct stat *status)
{
    if (found < 0)
        return -errno;
    AUTO_CLOSE int located = found;
    if (fstat(located, status) < 0 || !S_ISREG(status->st_mode))
        return -ESTALE;
    bool is_changed = has_changed(status, request, route);
    if (is_changed && route != THROUGH_MAPPING)
        return -ESTALE;
    char self[48];
    snprintf(self, sizeof(self), "/proc/thread-self/fd/%d", located);
    // O_NONBLOCK: do not wait for someone's lease.
    AUTO_CLOSE int fd = open(self, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return -errno;
    // A JIT writes to its file all the time, and nothing is taken from that file.
    if (is_changed && fd_may_be_elf(fd))
        return -ESTALE;
    bool same_inode = status->st_ino == request->mapping.inode;
    bool same_device = status->st_dev == request->mapping.device;
    if ((same_inode && (same_device || route != THROUGH_ANOTHER_ROOT)) ||
        maps_alike(fd, &request->mapping))
        return TAKE_FD(fd);
    return -ESTALE;
}

static int locate_under_root(pid_t process, const char *path)
{
    AUTO_CLOSE int root = root_open(process);
    return root < 0 ? -1 : root_locate(root, path, 0);
}

static int locate_mapping(pid_t thread, const struct maps_entry *mapping)
{
    char link[80];
    snprintf(link, sizeof(link), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, thread, mapping->start,
             mapping->end);
    return open(link, O_PATH | O_CLOEXEC);
}

static bool find_sibling(void *context, const struct maps_entry *entry)
{
    struct maps_entry *mapping = context;
    if (entry->device != mapping->device || entry->inode != mapping->inode)
        return true;
    mapping->start = entry->start;
    mapping->end = entry->end;
    return false;
}

// For a deleted file whose mapping has been split, merged or moved.
static int open_through_rest(const struct mapped_file_request *request, struct stat *status)
{
    char link[32];
    snprintf(link, sizeof(link), "/proc/%d/exe", request->thread);
    int fd = verify(open(link, O_PATH | O_CLOEXEC), THROUGH_MAPPING, request, status);
    if (fd != -ESTALE)
        return fd;
    struct maps_entry sibling = request->mapping;
    AUTO_CLOSE int maps = maps_open(request->thread);
    maps_read(maps, MAPS_AUTO, false, find_sibling, &sibling);
    return verify(locate_mapping(request->thread, &sibling), THROUGH_MAPPING, request, status);
}

int mapped_file_open(const struct mapped_file_request *request, struct stat *status)
{
    const struct maps_entry *mapping = &request->mapping;
    int fd = verify(locate_mapping(request->thread, mapping), THROUGH_MAPPING, request, status);
    if (fd < 0)
        fd = verify(locate_under_root(request->thread, mapping->path), THROUGH_ITS_ROOT, request,
                    status);
    for (size_t i = 0; i < MAPPED_FILE_MAX_NEIGHBOURS && fd < 0; i++) {
        if (request->neighbours[i])
            fd = verify(locate_under_root(request->neighbours[i], mapping->path),
                        THROUGH_ANOTHER_ROOT, request, status);
    }
    if (fd < 0)
        fd = verify(locate_under_root(ROOT_OF_SELF, mapping->path), THROUGH_ANOTHER_ROOT, request,
                    status);
    if (fd >= 0)
        return fd;
    int last_resort = open_through_rest(request, status);
    return last_resort < 0 ? fd : last_resort;
}
