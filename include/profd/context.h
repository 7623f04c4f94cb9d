/* Tells profilers which service a process is, and which span each thread works for, in the formats
 * of OpenTelemetry's process context and thread context.
 *
 * This header is all there is: nothing needs to be linked. An executable must export one variable,
 * which `pkg-config --libs profd-context` sees to. A program whose tracing SDK publishes these
 * contexts itself has no use for it. */
#ifndef PROFD_CONTEXT_H
#define PROFD_CONTEXT_H

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#ifdef __cplusplus
extern "C" {
#endif

/* From now on the calling thread's samples belong to this span. The ids are copied, and NULL says
 * that it works for none. It makes no system call. */
static inline void profd_set_span(const uint8_t trace_id[16], const uint8_t span_id[8]);

/* Names the process's service. `version` may be NULL. Call it once, early, and again in a forked
 * child. Returns 0 or a negative errno: -EINVAL for an empty name or a text of more than 255 bytes,
 * and -EALREADY after a call that succeeded. */
static inline int profd_set_service(const char *name, const char *version);

/* ---- What follows is no part of the interface. ---- */

struct profd_thread_record_ {
    uint8_t trace_id[16], span_id[8], valid, flags;
    uint16_t attributes_size;
};

struct profd_process_header_ {
    char signature[8];
    uint32_t version, size;
    uint64_t published_at, message;
};

/* Weak, so that all files that include this share them. */
#define PROFD_SHARED_ __attribute__((weak, visibility("default")))
extern PROFD_SHARED_ __thread void *volatile otel_thread_ctx_v1;
extern PROFD_SHARED_ __thread struct profd_thread_record_ profd_thread_record_v1_;
extern PROFD_SHARED_ long profd_published_by_v1_;
PROFD_SHARED_ __thread void *volatile otel_thread_ctx_v1;
PROFD_SHARED_ __thread struct profd_thread_record_ profd_thread_record_v1_;
PROFD_SHARED_ long profd_published_by_v1_;
#undef PROFD_SHARED_

/* The C library declares it only with some feature macros. */
extern long profd_syscall_(long number, ...) __asm__("syscall");

static inline void profd_set_span(const uint8_t trace_id[16], const uint8_t span_id[8])
{
    /* A sample interrupts the thread, and must never find half of a record. */
    otel_thread_ctx_v1 = 0;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (trace_id && span_id) {
        struct profd_thread_record_ *record = &profd_thread_record_v1_;
        memcpy(record->trace_id, trace_id, sizeof(record->trace_id));
        memcpy(record->span_id, span_id, sizeof(record->span_id));
        record->valid = 1;
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        otel_thread_ctx_v1 = record;
    }
}

/* Begins a protobuf field of bytes. Each takes three bytes for this, whatever its size. */
static inline uint8_t *profd_put_field_(uint8_t *at, unsigned number, size_t size)
{
    at[0] = (uint8_t)(number << 3 | 2);
    at[1] = (uint8_t)(size | 0x80);
    at[2] = (uint8_t)(size >> 7);
    return at + 3;
}

static inline uint8_t *profd_put_text_(uint8_t *at, const char *text)
{
    at = profd_put_field_(at, 1, strlen(text));
    while (*text)
        *at++ = (uint8_t)*text++;
    return at;
}

static inline uint8_t *profd_put_attribute_(uint8_t *at, unsigned number, const char *key,
                                            const char *value)
{
    at = profd_put_text_(profd_put_field_(at, number, strlen(key) + strlen(value) + 9), key);
    return profd_put_text_(profd_put_field_(at, 2, strlen(value) + 3), value);
}

/* Readers find the page by its name, which it has from a memfd or else from prctl(). */
static inline long profd_map_context_(void **page)
{
    enum {
        size = 4096,
        close_on_exec = 1,
        no_exec = 8,
        anonymous = 0x20,
        dont_fork = 10
    };
    long fd = profd_syscall_(SYS_memfd_create, "OTEL_CTX", (long)(close_on_exec | no_exec));
    if (fd < 0)
        fd = profd_syscall_(SYS_memfd_create, "OTEL_CTX", (long)close_on_exec);
    if (fd >= 0 && profd_syscall_(SYS_ftruncate, fd, (long)size) < 0) {
        profd_syscall_(SYS_close, fd);
        fd = -1;
    }
    *page =
        mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | (fd < 0 ? anonymous : 0), (int)fd, 0);
    long result = *page == MAP_FAILED ? -errno : 0;
    if (fd >= 0)
        profd_syscall_(SYS_close, fd);
    if (result < 0)
        return result;
    /* PR_SET_VMA, and PR_SET_VMA_ANON_NAME */
    if (profd_syscall_(SYS_madvise, *page, (long)size, (long)dont_fork) < 0 ||
        (profd_syscall_(SYS_prctl, 0x53564d41L, 0L, *page, (long)size, "OTEL_CTX") < 0 && fd < 0)) {
        result = -errno;
        munmap(*page, size);
    }
    return result;
}

static inline int profd_set_service(const char *name, const char *version)
{
    enum {
        longest = 255,
        boot_clock = 7
    };
    long pid = profd_syscall_(SYS_getpid), result, now[2] = {0, 0};
    void *page;
    struct profd_process_header_ *header;
    uint8_t *message, *end;
    if (!name || !*name || strlen(name) > longest || (version && strlen(version) > longest))
        return -EINVAL;
    if (__atomic_exchange_n(&profd_published_by_v1_, pid, __ATOMIC_SEQ_CST) == pid)
        return -EALREADY;
    result = profd_map_context_(&page);
    if (result < 0) {
        __atomic_store_n(&profd_published_by_v1_, 0, __ATOMIC_SEQ_CST);
        return (int)result;
    }
    header = (struct profd_process_header_ *)page;
    message = (uint8_t *)(header + 1);
    end = profd_put_attribute_(message + 3, 1, "service.name", name);
    if (version)
        end = profd_put_attribute_(end, 1, "service.version", version);
    profd_put_field_(message, 1, (size_t)(end - message - 3));
    end = profd_put_attribute_(end, 2, "threadlocal.schema_version", "tlsdesc_v1_dev");
    memcpy(header->signature, "OTEL_CTX", sizeof(header->signature));
    header->version = 2;
    header->size = (uint32_t)(end - message);
    header->message = (uintptr_t)message;
    profd_syscall_(SYS_clock_gettime, (long)boot_clock, now);
    __atomic_store_n(&header->published_at, ((uint64_t)now[0] * 1000000000 + (uint64_t)now[1]) | 1,
                     __ATOMIC_SEQ_CST);
    return 0;
}

#ifdef __cplusplus
}
#endif

#endif
