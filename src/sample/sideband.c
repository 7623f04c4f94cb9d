#include "sample/sideband.h"

#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "sample/sideband_record.h"

// An MMAP2 record with the longest path. With less room than this, one may have been dropped.
#define MAX_RECORD_SIZE (PATH_MAX + 128)

struct queued {
    struct change change; // without its path
    uint64_t sequence;    // keeps the order of equal times
    size_t path_start, path_size;
};

struct sideband {
    struct cpu_events events;
    size_t ring_size;
    int epoll;
    uint64_t fetched_at, refreshed_at, sequence;
    VEC(struct queued) queue;
    size_t delivered;    // from the start of the queue
    struct buffer paths; // in one piece, as a build maps thousands of files a second
};

static void enqueue(struct sideband *sideband, struct change change)
{
    size_t path_size = change.path ? strlen(change.path) + 1 : 0;
    vec_push(&sideband->queue, {change, sideband->sequence++, sideband->paths.size, path_size});
    if (path_size)
        buffer_append(&sideband->paths, change.path, path_size);
}

// The visitor may have more records fetched, which moves the queue and the paths.
static void show(const struct sideband *sideband, size_t index, change_visitor *visit,
                 void *context)
{
    const struct queued *queued = &sideband->queue.items[index];
    struct change change = queued->change;
    char path[MAX_RECORD_SIZE];
    change.path = queued->path_size
                      ? memcpy(path, sideband->paths.data + queued->path_start, queued->path_size)
                      : NULL;
    visit(context, &change);
}

static void drop_delivered(struct sideband *sideband)
{
    vec_splice(&sideband->queue, 0, sideband->delivered, NULL, 0);
    sideband->delivered = 0;
    size_t first_kept = sideband->paths.size;
    VEC_FOREACH (queued, &sideband->queue)
        first_kept = MIN(first_kept, queued->path_start);
    if (!first_kept)
        return;
    VEC_FOREACH (queued, &sideband->queue)
        queued->path_start -= first_kept;
    size_t kept = sideband->paths.size - first_kept;
    memmove(sideband->paths.data, sideband->paths.data + first_kept, kept);
    buffer_truncate(&sideband->paths, kept);
}

static void copy_from_ring(const struct perf_event_mmap_page *ring, uint64_t position, void *out,
                           size_t size)
{
    const char *data = (const char *)ring + ring->data_offset;
    size_t start = position % ring->data_size, first = MIN(size, ring->data_size - start);
    memcpy(out, data + start, first);
    memcpy((char *)out + first, data, size - first);
}

// Whether a record may have been dropped when the kernel had written up to `head`.
static bool is_full(const struct perf_event_mmap_page *ring, uint64_t tail, uint64_t head)
{
    return head - tail > ring->data_size - MAX_RECORD_SIZE;
}

static void fetch_ring(struct sideband *sideband, struct perf_event_mmap_page *ring)
{
    uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE), tail = ring->data_tail;
    if (head == tail)
        return;
    uint64_t whole_until = sideband->fetched_at, position = tail;
    struct perf_event_header header;
    for (; position < head; position += MAX(header.size, sizeof(header))) {
        char bytes[MAX_RECORD_SIZE];
        copy_from_ring(ring, position, &header, sizeof(header));
        if (header.size > sizeof(bytes) || header.size < sizeof(header) + SIDEBAND_TRAILER_SIZE)
            continue;
        size_t size = header.size - sizeof(header);
        copy_from_ring(ring, position + sizeof(header), bytes, size);
        struct change change = {0};
        if (sideband_record_parse(&header, reader_of(bytes, size), &change))
            enqueue(sideband, change);
        // Past that, a short record may follow a longer one that was dropped.
        if (!is_full(ring, tail, position))
            whole_until = change.time;
    }
    // The kernel's own LOST record comes only after the samples that the loss affects. The ring may
    // also have filled just now, while it was being read.
    __atomic_store_n(&ring->data_tail, position, __ATOMIC_SEQ_CST);
    if (is_full(ring, tail, __atomic_load_n(&ring->data_head, __ATOMIC_SEQ_CST)))
        enqueue(sideband, (struct change){.kind = CHANGE_LOST,
                                          .time = whole_until,
                                          .lost_until = clock_monotonic()});
}

static int compare_queued(const void *a, const void *b)
{
    const struct queued *left = a, *right = b;
    return left->change.time != right->change.time ? COMPARE(left->change.time, right->change.time)
                                                   : COMPARE(left->sequence, right->sequence);
}

static void sort_undelivered(struct sideband *sideband)
{
    if (sideband->queue.count > sideband->delivered)
        qsort(sideband->queue.items + sideband->delivered,
              sideband->queue.count - sideband->delivered, sizeof(struct queued), compare_queued);
}

void sideband_fetch(struct sideband *sideband)
{
    uint64_t now = clock_monotonic(), sequence = sideband->sequence;
    if (sideband->delivered > sideband->queue.count / 2)
        drop_delivered(sideband);
    VEC_FOREACH (event, &sideband->events.open)
        fetch_ring(sideband, event->state);
    if (sequence != sideband->sequence)
        sort_undelivered(sideband);
    sideband->fetched_at = now;
}

void sideband_deliver(struct sideband *sideband, uint64_t until, change_visitor *visit,
                      void *context)
{
    // What a sample depends on was written before it was taken, so one fetch after that suffices.
    if (until >= sideband->fetched_at)
        sideband_fetch(sideband);
    while (sideband->delivered < sideband->queue.count &&
           sideband->queue.items[sideband->delivered].change.time <= until)
        show(sideband, sideband->delivered++, visit, context);
}

void sideband_peek(struct sideband *sideband, pid_t pid, change_visitor *visit, void *context)
{
    sideband_fetch(sideband);
    for (size_t i = sideband->delivered; i < sideband->queue.count; i++) {
        if (sideband->queue.items[i].change.pid == pid)
            show(sideband, i, visit, context);
    }
}

static int map_ring(void *owner, struct cpu_event *event, struct error *error)
{
    struct sideband *sideband = owner;
    size_t size = sideband->ring_size + getpagesize();
    event->state = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, event->fd, 0);
    if (event->state == MAP_FAILED) {
        int result = error_sys(error, errno, "cannot map a perf ring");
        error_cure(error, "raise the memlock limit, or grant CAP_IPC_LOCK");
        return result;
    }
    epoll_ctl(sideband->epoll, EPOLL_CTL_ADD, event->fd,
              &(struct epoll_event){.events = EPOLLIN | EPOLLET});
    return 0;
}

static void unmap_ring(void *owner, struct cpu_event *event)
{
    struct sideband *sideband = owner;
    fetch_ring(sideband, event->state);
    munmap(event->state, sideband->ring_size + getpagesize());
}

int sideband_refresh(struct sideband *sideband, struct error *error)
{
    int opened = cpu_events_refresh(&sideband->events, error);
    // A CPU that came online has been running without an event.
    if (opened > 0 && sideband->refreshed_at)
        enqueue(sideband, (struct change){.kind = CHANGE_LOST, .time = clock_monotonic()});
    sideband->refreshed_at = clock_monotonic();
    sort_undelivered(sideband);
    return MIN(opened, 0);
}

struct sideband *sideband_new(const struct sideband_options *options, struct error *error)
{
    struct sideband *sideband = NEW(struct sideband);
    sideband->ring_size = MAX(options->ring_size, (size_t)getpagesize());
    sideband->epoll = options->epoll;
    sideband->events = (struct cpu_events){
        // `build_id` stays off: on some kernels it leaks into other tools' records.
        .attributes = {.type = PERF_TYPE_SOFTWARE,
                       .config = PERF_COUNT_SW_DUMMY,
                       .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
                       .sample_id_all = 1,
                       .mmap = 1,
                       .mmap2 = 1,
                       .comm = 1,
                       .comm_exec = 1,
                       .task = 1,
                       .ksymbol = 1,
                       .use_clockid = 1,
                       .clockid = CLOCK_MONOTONIC,
                       .watermark = 1,
                       .wakeup_watermark = options->ring_size / 4},
        .opened = map_ring,
        .closing = unmap_ring,
        .owner = sideband,
    };
    for (size_t i = 0; i < ARRAY_SIZE(options->sampled->bits); i++) {
        sideband->events.wanted.bits[i] = UINT64_MAX;
        sideband->events.undisturbed.bits[i] = ~options->sampled->bits[i];
    }
    if (sideband_refresh(sideband, error) < 0) {
        sideband_free(sideband);
        return NULL;
    }
    return sideband;
}

void sideband_free(struct sideband *sideband)
{
    cpu_events_close(&sideband->events);
    buffer_free(&sideband->paths);
    vec_free(&sideband->queue);
    free(sideband);
}

size_t sideband_ring_bytes(const struct sideband *sideband)
{
    return sideband->events.open.count * (sideband->ring_size + getpagesize());
}
