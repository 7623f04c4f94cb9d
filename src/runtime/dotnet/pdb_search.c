#include "runtime/dotnet/pdb_search.h"

#include <fcntl.h>
#include <libdeflate.h>

#include "base/file.h"
#include "base/root.h"
#include "base/text.h"
#include "process/maps.h"

// It is held whole for a moment. Even those of large libraries have a few MiB.
#define MAX_PDB_SIZE (16 * MIB)
#define EMBEDDED_SIGNATURE 0x4244504d

DEFINE_CLEANUP(struct libdeflate_decompressor *, libdeflate_free_decompressor)

static struct pdb *unpack(const struct assembly *assembly, struct remote *remote)
{
    size_t packed_size = MIN(assembly->embedded_pdb.size, MAX_PDB_SIZE);
    AUTO_FREE uint8_t *packed = xreallocarray(NULL, packed_size, 1);
    struct reader reader = remote_read(remote, assembly->embedded_pdb.start, packed, packed_size);
    uint32_t signature = reader_u32(&reader), size = reader_u32(&reader);
    if (signature != EMBEDDED_SIGNATURE || !size || size > MAX_PDB_SIZE)
        return NULL;
    remote->work += size / KIB;
    AUTO_FREE uint8_t *bytes = xreallocarray(NULL, size, 1);
    CLEANUP(libdeflate_free_decompressorp)
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    if (!inflater ||
        libdeflate_deflate_decompress(inflater, packed + reader.position, reader_left(&reader),
                                      bytes, size, NULL) != LIBDEFLATE_SUCCESS)
        return NULL;
    return pdb_parse(reader_of(bytes, size), assembly->pdb_id);
}

struct path_search {
    uint64_t address;
    char path[PATH_MAX];
};

static bool take_path(void *context, const struct maps_entry *entry)
{
    struct path_search *search = context;
    if (entry->start <= search->address && search->address < entry->end)
        text_copy(search->path, sizeof(search->path), entry->path);
    return entry->end <= search->address;
}

static void find_path(struct path_search *search, pid_t thread)
{
    AUTO_CLOSE int maps = maps_open(thread);
    struct maps_answer answer;
    if (maps_query(maps, search->address, 0, &answer) == 0)
        take_path(search, &answer.entry);
    else
        maps_read(maps, MAPS_AUTO, false, take_path, search);
}

// The compiler may have run on Windows.
static const char *file_name_of(const char *path)
{
    const char *name = text_basename(path), *slash = strrchr(name, '\\');
    return slash ? slash + 1 : name;
}

// A user chooses where both paths lead, by links or mounts, so equal owners prove no right to read.
static bool may_read(pid_t thread, int root, const char *path, const struct stat *status)
{
    AUTO_FREE char *folder = xasprintf("/proc/%d", thread);
    struct stat process;
    return (stat(folder, &process) == 0 && (!process.st_uid || process.st_uid == status->st_uid)) ||
           root_file_is_public(root, path, status);
}

// The PDB must have the assembly's owner, so that no user can supply the lines of another's.
static struct pdb *read_beside(const struct assembly *assembly, struct remote *remote)
{
    char built[PATH_MAX];
    struct path_search search = {.address = assembly->base};
    remote_string(remote, assembly->pdb_path, built, sizeof(built));
    find_path(&search, remote->thread);
    if (*search.path != '/')
        return NULL;
    AUTO_FREE char *path = xasprintf("%.*s%s", (int)(text_basename(search.path) - search.path),
                                     search.path, file_name_of(built));
    AUTO_CLOSE int root = root_open(remote->thread);
    AUTO_CLOSE int found = root < 0 ? -1 : root_locate(root, path, 0);
    struct stat status;
    if (found < 0 || fstat(found, &status) < 0 || !S_ISREG(status.st_mode))
        return NULL;
    AUTO_CLOSE int own_file = root_locate(root, search.path, 0);
    if (status.st_uid != fd_owner(own_file) || !status.st_size ||
        !may_read(remote->thread, root, path, &status))
        return NULL;
    AUTO_FREE char *link = xasprintf("/proc/thread-self/fd/%d", found);
    AUTO_CLOSE int fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    AUTO_BUFFER bytes = {0};
    if (fd < 0 || (size_t)status.st_size > MAX_PDB_SIZE ||
        fd_read_all(fd, MAX_PDB_SIZE, &bytes) < 0)
        return NULL;
    remote->work += bytes.size / KIB;
    return pdb_parse(reader_of(bytes.data, bytes.size), assembly->pdb_id);
}

struct pdb *pdb_search(const struct assembly *assembly, struct remote *remote)
{
    return assembly->embedded_pdb.size ? unpack(assembly, remote) : read_beside(assembly, remote);
}
