#include "runtime/remote.h"

#include <errno.h>
#include <sys/uio.h>

// Few enough for the stack of any thread.
#define PIECES_AT_ONCE 128

static size_t read_vectors(struct remote *remote, const struct iovec *local,
                           const struct iovec *far, size_t count)
{
    ssize_t done = process_vm_readv(remote->thread, local, count, far, count, 0);
    if (done < 0 && errno == ESRCH && remote->thread != remote->pid) {
        remote->thread = remote->pid;
        return read_vectors(remote, local, far, count);
    }
    remote->is_gone |= done < 0 && (errno == ESRCH || errno == EPERM);
    return MAX(done, 0);
}

size_t remote_read_some(struct remote *remote, uint64_t address, void *out, size_t size)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process
    struct iovec local = {out, size}, far = {(void *)address, size};
    remote->work += 1 + size / (4 * KIB);
    return read_vectors(remote, &local, &far, 1);
}

void remote_gather(struct remote *remote, const struct remote_piece *pieces, size_t count)
{
    for (size_t next = 0; next < count;) {
        struct iovec local[PIECES_AT_ONCE], far[PIECES_AT_ONCE];
        size_t asked = MIN(count - next, PIECES_AT_ONCE), end = next + asked;
        for (size_t i = 0; i < asked; i++) {
            const struct remote_piece *piece = &pieces[next + i];
            local[i] = (struct iovec){piece->out, piece->size};
            // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process
            far[i] = (struct iovec){(void *)piece->address, piece->size};
            remote->work += 1 + piece->size / (4 * KIB);
        }
        size_t done = read_vectors(remote, local, far, asked);
        for (; next < end && done >= pieces[next].size; next++)
            done -= pieces[next].size;
        if (next < end) {
            memset(pieces[next].out, 0, pieces[next].size);
            next++;
        }
    }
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
