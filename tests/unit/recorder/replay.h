// Feeds a capture to a collector, as the events of any number of processes.
#pragma once

#include <poll.h>

#include "base/text.h"
#include "capture.h"
#include "recorder/collector.h"

// Above any real PID, so that no other process is looked at.
#define FIRST_REPLAYED_PID (2 * PID_LIMIT)

struct replayed {
    enum {
        REPLAYED_SAMPLE,
        REPLAYED_CHANGE,
        REPLAYED_NOTE
    } kind;
    const struct captured_stack *stack;
    struct sample_record record;
    __u64 kernel_frame; // 0 for none
    struct change change;
    struct sample_note note;
};

struct replay {
    const struct capture *capture;
    struct kernel_namer *kernel_namer;
    struct collector *collector;
    struct sample_stream stream;
    VEC(struct replayed) events;
    size_t delivered, held_back; // the last few are only peeked at
    uint64_t due;
};

static inline uint64_t replay_deliver(void *context, const struct sample_consumer *consumer)
{
    struct replay *replay = context;
    while (replay->delivered + replay->held_back < replay->events.count) {
        const struct replayed *event = &replay->events.items[replay->delivered++];
        if (event->kind == REPLAYED_SAMPLE)
            consumer->sample(consumer->context,
                             &(struct sample){.record = &event->record,
                                              .source = event->record.source,
                                              .kernel_frames = &event->kernel_frame,
                                              .kernel_depth = event->kernel_frame != 0,
                                              .stack = event->stack->chunks});
        else if (event->kind == REPLAYED_CHANGE)
            consumer->change(consumer->context, &event->change);
        else
            consumer->note(consumer->context, &event->note);
    }
    if (!replay->held_back)
        replay->events.count = replay->delivered = 0;
    // No time is settled, or the processes, which do not exist, would be swept away.
    return 0;
}

static inline void replay_peek(void *context, pid_t pid, change_visitor *visit, void *visit_context)
{
    const struct replay *replay = context;
    for (size_t i = replay->delivered; i < replay->events.count; i++) {
        if (replay->events.items[i].change.pid == pid)
            visit(visit_context, &replay->events.items[i].change);
    }
}

static inline void replay_expect(UNUSED void *context, UNUSED pid_t pid)
{
}

static inline struct replay *replay_new(const struct capture *capture,
                                        const struct recorder_settings *settings)
{
    struct replay *replay = NEW(struct replay);
    *replay = (struct replay){.capture = capture,
                              .kernel_namer = kernel_namer_new(SYMBOLS_NONE),
                              .stream = {.drain = replay_deliver,
                                         .peek = replay_peek,
                                         .expect = replay_expect,
                                         .context = replay,
                                         .heap_plans = NO_HEAP_PLAN_MAPS}};
    replay->collector = collector_new(settings, replay->kernel_namer, NULL);
    return replay;
}

static inline void replay_free(struct replay *replay)
{
    collector_free(replay->collector);
    kernel_namer_free(replay->kernel_namer);
    vec_free(&replay->events);
    free(replay);
}

static inline void replay_change(struct replay *replay, struct change change)
{
    change.time = clock_monotonic();
    vec_push(&replay->events, {.kind = REPLAYED_CHANGE, .change = change});
}

// With `file`, which may be NULL, in place of the mapping's own.
static inline void replay_map(struct replay *replay, pid_t pid, const struct maps_entry *mapping,
                              const struct maps_entry *file)
{
    file = file ?: mapping;
    replay_change(replay, (struct change){.kind = CHANGE_MAP,
                                          .pid = pid,
                                          .start = mapping->start,
                                          .end = mapping->end,
                                          .offset = mapping->offset,
                                          .inode = file->inode,
                                          .device = file->device,
                                          .path = file->path});
}

// A process starts the captured program, or the copy of it in `program`.
static inline void replay_exec(struct replay *replay, pid_t pid, const struct maps_entry *program)
{
    const struct snapshot *snapshot = replay->capture->snapshot;
    replay_change(replay, (struct change){.kind = CHANGE_EXEC, .pid = pid});
    VEC_FOREACH (mapping, &snapshot->mappings)
        replay_map(replay, pid, mapping, text_equal(mapping->path, snapshot->exe) ? program : NULL);
}

// The record may be changed until the next event is added.
static inline struct sample_record *replay_sample(struct replay *replay, pid_t pid, size_t stack)
{
    struct replayed event = {.kind = REPLAYED_SAMPLE,
                             .stack = &replay->capture->stacks[stack % CAPTURED_STACKS]};
    event.record = event.stack->record;
    event.record.time = clock_monotonic();
    event.record.pid = event.record.tid = pid;
    vec_push(&replay->events, event);
    return &replay->events.items[replay->events.count - 1].record;
}

static inline void replay_drain(struct replay *replay)
{
    replay->due = collector_drain(replay->collector, &replay->stream, 0);
}

// Sleeps as the drain thread would, and drains.
static inline void replay_go_on(struct replay *replay)
{
    poll(&(struct pollfd){.fd = collector_fd(replay->collector), .events = POLLIN}, 1,
         clock_poll_timeout(replay->due));
    replay_drain(replay);
}

// Drains until nothing is parked.
static inline void replay_settle(struct replay *replay)
{
    replay_drain(replay);
    while (collector_has_parked_before(replay->collector, UINT64_MAX))
        replay_go_on(replay);
}

static inline struct batch *replay_take_batch(struct replay *replay, enum profile_kind kind)
{
    return collector_take_batch(replay->collector, &(struct source){.index = kind},
                                clock_monotonic());
}
