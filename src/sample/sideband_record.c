#include "sample/sideband_record.h"

#include <sys/sysmacros.h>

// Gives the time.
static uint64_t read_trailer(struct reader *trailer)
{
    reader_bytes(trailer, SIDEBAND_TRAILER_SIZE - sizeof(uint64_t));
    return reader_u64(trailer);
}

static bool parse_mapping(struct reader *body, uint16_t misc, struct change *change)
{
    reader_u32(body);
    change->start = reader_u64(body);
    change->end = change->start + reader_u64(body);
    change->offset = reader_u64(body);
    uint32_t major = reader_u32(body), minor = reader_u32(body);
    change->device = makedev(major, minor);
    change->inode = reader_u64(body);
    reader_bytes(body, 16); // generation, protection and flags
    change->path = reader_string(body);
    return (misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;
}

static bool parse_kernel_code(struct reader *body, struct change *change)
{
    change->kind = CHANGE_KERNEL_CODE;
    change->start = reader_u64(body);
    change->end = change->start + reader_u32(body);
    reader_u16(body);
    change->is_removed = reader_u16(body) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
    change->path = reader_string(body);
    // Most kernels make this record longer for each other tool that got it first, and leave stale
    // bytes at its end. So the trailer is found from the name.
    reader_bytes(body, -body->position % sizeof(uint64_t));
    change->time = read_trailer(body);
    return !body->failed;
}

bool sideband_record_parse(const struct perf_event_header *header, struct reader body,
                           struct change *change)
{
    if (header->type == PERF_RECORD_KSYMBOL)
        return parse_kernel_code(&body, change);
    struct reader trailer = body;
    body = reader_slice(&trailer, reader_left(&trailer) - SIDEBAND_TRAILER_SIZE);
    change->time = read_trailer(&trailer);
    change->pid = reader_u32(&body);
    bool wanted = change->pid > 0;
    switch (header->type) {
    case PERF_RECORD_MMAP2:
        change->kind = CHANGE_MAP;
        return parse_mapping(&body, header->misc, change) && wanted && !body.failed;
    case PERF_RECORD_COMM:
        change->kind = CHANGE_EXEC;
        return wanted && header->misc & PERF_RECORD_MISC_COMM_EXEC;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        change->kind = header->type == PERF_RECORD_FORK ? CHANGE_FORK : CHANGE_EXIT;
        change->parent = reader_u32(&body);
        return wanted && (pid_t)reader_u32(&body) == change->pid;
    default:
        return false;
    }
}
