// What one frame tells about a wait: whose code it is, and what it waits for.
#pragma once

#include "report/frame_kind.h"

enum wait_reason {
    REASON_UNKNOWN,
    REASON_LOCK,
    REASON_FUTEX,
    REASON_FULL_QUEUE,
    REASON_REPLY,
    REASON_GIL,
    REASON_SAFEPOINT,
    REASON_KERNEL_LOCK,
    REASON_DISK,
    REASON_PAGE_FAULT,
    REASON_STOPPED,
    REASON_SLEEP,
    REASON_SOCKET,
    REASON_PIPE,
    REASON_TERMINAL,
    REASON_POLL,
    REASON_CHILD,
    REASON_FUTURE,
    REASON_CONDITION,
    REASON_SEMAPHORE,
    REASON_QUEUE,
    REASON_EVENTS,
    REASON_JOIN,
    REASON_ACCEPT,
    REASON_SIGNAL,
    REASON_COUNT,
};

// How readily a wait is taken for a lack of work. waits.c has the rules.
enum wait_idleness {
    IDLE_NEVER,
    IDLE_IF_DORMANT, // it is most likely for an answer, however many threads share it
    IDLE_IF_CROWD,   // it is as likely to be for an answer
    IDLE_IF_STILL,   // a pool may wait like that, but so may one that is held up
    IDLE_IF_SHALLOW, // it is how threads wait for work
    IDLE_ALWAYS,
};

struct reason {
    const char *name; // NULL for REASON_UNKNOWN
    enum wait_idleness idleness;
    bool overrides; // it can befall any call, so it holds whatever the callers meant to wait for
};

extern const struct reason REASONS[REASON_COUNT];

enum frame_origin {
    ORIGIN_PROGRAM,
    ORIGIN_MECHANISM, // a known program's own way to wait or wake; it may have unnamed callees
    ORIGIN_LIBRARY,   // a language's standard library
    ORIGIN_SYSTEM,    // the C library
    ORIGIN_ENGINE,    // the native code of an interpreter or virtual machine
    ORIGIN_KERNEL,
    ORIGIN_SCHEDULER, // the kernel's code to sleep and to wake, which all waits have
};

struct wait_frame {
    uint8_t origin; // enum frame_origin
    uint8_t reason; // enum wait_reason
    uint8_t kind;   // enum frame_kind
    bool is_named;
    bool is_idle_loop;  // what it waits for is work
    bool is_python;     // in CPython's own code
    bool is_waker_mark; // PROFILE_WAKER_FRAME
    bool is_truncation; // PROFILE_TRUNCATED_FRAME
    bool hints_at_wait; // by its name, it only waits or wakes on behalf of its caller
    bool hints_at_need; // by its name, it wants a lock, a resource or room in a queue
};

// Remembers frames, since the profiles of a store share most of theirs. A zeroed one is empty.
struct wait_frame_cache {
    struct intern keys;
    VEC(struct wait_frame) frames;
};

void wait_frame_cache_free(struct wait_frame_cache *cache);
// The function that a program called, if that handed over to `name` and left no frame. Else `name`.
const char *wait_public_name(const char *name);
// `module` is the path of the frame's binary, and `file` that of its source. Both may be empty.
struct wait_frame wait_frame_of(struct wait_frame_cache *cache, const char *name,
                                const char *module, const char *file, enum frame_kind kind);
