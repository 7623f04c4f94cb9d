// A FUSE file system that shows one file as /program. Usage: one_file_fs FILE MOUNT_POINT
#define FUSE_USE_VERSION 31

#include <fuse3/fuse.h>
#include <string.h>
#include <unistd.h>

static int backing;

static int get_attributes(const char *path, struct stat *status, struct fuse_file_info *file)
{
    return strcmp(path, "/") == 0 ? stat("/", status) : fstat(backing, status);
}

static int read_bytes(const char *path, char *bytes, size_t size, off_t offset,
                      struct fuse_file_info *file)
{
    return pread(backing, bytes, size, offset);
}

static int open_file(const char *path, struct fuse_file_info *file)
{
    file->keep_cache = 1;
    return 0;
}

int main(int argc, char **argv)
{
    backing = open(argv[1], O_RDONLY);
    struct fuse_operations operations = {
        .getattr = get_attributes, .open = open_file, .read = read_bytes};
    return fuse_main(4, ((char *[]){argv[0], "-f", "-s", argv[argc - 1], NULL}), &operations, NULL);
}
