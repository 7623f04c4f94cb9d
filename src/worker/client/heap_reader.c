#include "worker/client/heap_reader.h"

#include "base/clock.h"
#include "base/reader.h"

// It reads a few pages of the file.
#define TIMEOUT (5 * SECOND)

bool heap_read_traits(struct worker *worker, int fd, struct heap_traits *traits)
{
    AUTO_BUFFER reply = {0};
    int result = worker_call(worker, "", 1, fd, &reply, sizeof(*traits), TIMEOUT);
    struct reader answer = reader_of(reply.data, result < 0 ? 0 : reply.size);
    bool is_whole = reader_copy(&answer, traits, sizeof(*traits));
    traits->site_count = MIN(traits->site_count, MAX_HEAP_SITES);
    return is_whole;
}
