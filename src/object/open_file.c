#include "object/open_file.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/root.h"
#include "base/thread.h"

bool fd_may_be_elf(int fd)
{
    char magic[SELFMAG] = {0};
    return pread(fd, magic, sizeof(magic), 0) < 0 || memcmp(magic, ELFMAG, sizeof(magic)) == 0;
}

struct open_file *open_file_new(int fd)
{
    struct file_stamp stamp;
    struct statfs system;
    if (fd < 0 || file_stamp_take(fd, &stamp) < 0) {
        closep(&fd);
        return NULL;
    }
    struct open_file *file = NEW(struct open_file);
    *file = (struct open_file){
        .fd = fd, .root = -1, .owner = fd_owner(fd), .stamp = stamp, .references = 1};
    file->is_elf = fd_may_be_elf(fd);
    // An overlay may lie on FUSE.
    file->close_can_hang = fstatfs(fd, &system) < 0 || system.f_type == FUSE_SUPER_MAGIC ||
                           system.f_type == OVERLAYFS_SUPER_MAGIC;
    return file;
}

static int create_copy(void)
{
    return memfd_create("profd-copy", MFD_CLOEXEC | MFD_ALLOW_SEALING);
}

static struct open_file *adopt_copy(int fd)
{
    // Workers get this very descriptor, which is open for writing.
    fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK);
    struct open_file *copy = open_file_new(fd);
    if (copy)
        copy->is_copy = true;
    return copy;
}

struct open_file *open_file_copy(const struct open_file *file)
{
    AUTO_CLOSE int fd = create_copy();
    if (sendfile(fd, file->fd, &(off_t){0}, file->stamp.size) != (ssize_t)file->stamp.size ||
        !file_stamp_holds(file->fd, &file->stamp))
        return NULL;
    struct open_file *copy = adopt_copy(TAKE_FD(fd));
    if (copy) {
        copy->owner = file->owner;
        copy->root = file->root >= 0 ? fcntl(file->root, F_DUPFD_CLOEXEC, 0) : -1;
    }
    return copy;
}

struct open_file *open_file_from_bytes(const void *bytes, size_t size)
{
    AUTO_CLOSE int fd = create_copy();
    return fd_write_all(fd, bytes, size) < 0 ? NULL : adopt_copy(TAKE_FD(fd));
}

int open_foreign_root(pid_t pid)
{
    AUTO_CLOSE int root = root_open(pid);
    return root < 0 || root_is_that_of(root, ROOT_OF_SELF) ? -1 : TAKE_FD(root);
}

struct open_file *open_file_ref(struct open_file *file)
{
    file->references++;
    return file;
}

static void *close_file(void *argument)
{
    struct open_file *file = argument;
    close(file->fd);
    closep(&file->root);
    free(file);
    return NULL;
}

void open_file_unref(struct open_file *file)
{
    if (!file || --file->references > 0)
        return;
    pthread_t thread;
    if (file->close_can_hang && thread_start(&thread, "profd-close", close_file, file, NULL) == 0)
        pthread_detach(thread);
    else
        close_file(file);
}
