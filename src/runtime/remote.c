#include "runtime/remote.h"

#include <errno.h>
#include <sys/uio.h>

size_t remote_read_some(struct remote *remote, uint64_t address, void *out, size_t size)
{
    struct iovec local = {out, size}, far = {(void *)address, size};
    remote->work += 1 + size / (4 * KIB);
    ssize_t done = process_vm_readv(remote->thread, &local, 1, &far, 1, 0);
    if (done < 0 && errno == ESRCH && remote->thread != remote->pid) {
        remote->thread = remote->pid;
        return remote_read_some(remote, address, out, size);
    }
    return MAX(done, 0);
}

struct reader remote_read(struct remote *remote, uint64_t address, void *out, size_t size)
{
    struct reader reader = reader_of(out, size);
    reader.failed = size && remote_read_some(remote, address, out, size) != size;
    return reader;
}

uint64_t remote_number(struct remote *remote, uint64_t address, size_t size)
{
    uint64_t bytes;
    struct reader reader = remote_read(remote, address, &bytes, MIN(size, sizeof(bytes)));
    return reader_uint(&reader, size);
}

const char *remote_string(struct remote *remote, uint64_t address, char *out, size_t size)
{
    out[remote_read_some(remote, address, out, size - 1)] = '\0';
    return out;
}
