#include "process/vdso.h"

#include <sys/auxv.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/alloc.h"

#define MAX_VDSO_SIZE (256 * KIB)

struct open_file *vdso_open(pid_t thread, const struct maps_entry *mapping)
{
    size_t size = mapping->end - mapping->start;
    if (size > MAX_VDSO_SIZE)
        return NULL;
    // 64-bit processes share profd's own image, even when they are gone. 32-bit ones have another.
    bool is_native = mapping->start > UINT32_MAX;
    AUTO_FREE void *image = xcalloc(1, size);
    struct iovec local = {image, size};
    struct iovec remote = {(void *)(is_native ? getauxval(AT_SYSINFO_EHDR) : mapping->start), size};
    if (process_vm_readv(is_native ? getpid() : thread, &local, 1, &remote, 1, 0) != (ssize_t)size)
        return NULL;
    return open_file_from_bytes(image, size);
}

struct file_stamp vdso_stamp(const struct open_file *image)
{
    return (struct file_stamp){.size = image->stamp.size, .fingerprint = image->stamp.fingerprint};
}
