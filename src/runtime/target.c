#include "runtime/target.h"

#include <sys/uio.h>

struct reading {
    pid_t thread, pid;
    size_t count;
    struct iovec ranges[]; // followed by room for their bytes; each is cut to what was read
};

struct call {
    void (*discard)(void *data);
    bool has_ended, has_succeeded, is_abandoned;
};

static void end_call(void *context, void *data)
{
    struct call *call = context;
    call->has_ended = true;
    call->has_succeeded = data;
    if (!call->is_abandoned)
        return;
    if (data)
        call->discard(data);
    free(call);
}

uint64_t target_remapped_at(const struct target *target, uint64_t address)
{
    return target->host->remapped_at(target->host->context, address);
}

bool target_may_wait(const struct target *target)
{
    return target->host->may_suspend(target->host->context);
}

bool target_run(struct target *target, void (*run)(void *data), void (*discard)(void *data),
                void *data)
{
    const struct target_host *host = target->host;
    const struct process *process = target->process;
    if (process->replaced_at || (target->resume_at && clock_monotonic() < target->resume_at) ||
        !target_may_wait(target)) {
        discard(data);
        return false;
    }
    struct call *call = NEW(struct call);
    call->discard = discard;
    struct errand errand = {.run = run,
                            .discard = discard,
                            .data = data,
                            .done = end_call,
                            .context = call,
                            .resource = TARGET_RESOURCE_BASE + process->pid,
                            .account = process->cgroup_id,
                            .timeout = TARGET_TIMEOUT};
    host->suspend(host->context, errand_start(host->errands, &errand));
    if (!call->has_ended) {
        call->is_abandoned = true;
        return false;
    }
    bool has_succeeded = call->has_succeeded;
    free(call);
    target->resume_at = has_succeeded ? 0 : clock_monotonic() + TARGET_PAUSE_AFTER_TIMEOUT;
    return has_succeeded;
}

static void read_now(void *data)
{
    struct reading *reading = data;
    char *out = (char *)(reading->ranges + reading->count);
    for (size_t next = 0; next < reading->count;) {
        struct iovec local = {out, 0}, *remote = reading->ranges + next;
        size_t left = reading->count - next;
        for (size_t i = 0; i < left; i++)
            local.iov_len += remote[i].iov_len;
        ssize_t result = process_vm_readv(reading->thread, &local, 1, remote, left, 0);
        if (result < 0 && errno == ESRCH && reading->thread != reading->pid) {
            reading->thread = reading->pid;
            continue;
        }
        // The kernel stops at the first fault, so go on with the range after it.
        size_t done = MAX(result, 0);
        for (bool is_whole = true; is_whole && next < reading->count; next++) {
            size_t size = reading->ranges[next].iov_len;
            is_whole = done >= size;
            reading->ranges[next].iov_len = MIN(done, size);
            done -= MIN(done, size);
            out += size;
        }
    }
}

static struct reading *read_in_time(struct target *target, const struct target_range *ranges,
                                    size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += MIN(ranges[i].size, MAX_TARGET_READ + 1);
    if (count > MAX_TARGET_RANGES || total > MAX_TARGET_READ)
        return NULL;
    struct reading *reading =
        xreallocarray(NULL, 1, sizeof(*reading) + count * sizeof(struct iovec) + total);
    *reading = (struct reading){target->process->thread, target->process->pid, count};
    for (size_t i = 0; i < count; i++) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process
        reading->ranges[i] = (struct iovec){(void *)ranges[i].address, ranges[i].size};
    }
    return target_run(target, read_now, free, reading) ? reading : NULL;
}

bool target_read_ranges(struct target *target, struct target_range *ranges, size_t count)
{
    AUTO_FREE struct reading *reading = read_in_time(target, ranges, count);
    bool is_whole = true;
    size_t position = 0;
    for (size_t i = 0; i < count; i++) {
        struct target_range *range = &ranges[i];
        range->done = reading ? reading->ranges[i].iov_len : 0;
        if (range->done)
            memcpy(range->out, (char *)(reading->ranges + count) + position, range->done);
        if (range->done < range->size) {
            memset((char *)range->out + range->done, 0, range->size - range->done);
            is_whole = false;
        }
        position += range->size;
    }
    return is_whole;
}

bool target_read(struct target *target, uint64_t address, void *out, size_t size)
{
    return target_read_ranges(target, &(struct target_range){address, size, out, 0}, 1);
}
