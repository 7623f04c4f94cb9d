// What the launcher and the loader's guard have in place of a C library, as they run before one.
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>

#define GUARD_FILE "guard.so"

// A failure is a negative errno.
static inline long bare_call(long number, long a, long b, long c, long d, long e, long f)
{
#ifdef __aarch64__
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                     x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e,
                     x5 __asm__("x5") = f;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
#else
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#endif
}

#define BARE_CALL_PADDED(number, a, b, c, d, e, f, ...)                                            \
    bare_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define BARE_CALL(name, ...) BARE_CALL_PADDED(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)

// Unlike access(), this counts the capabilities of a user other than root.
static inline bool bare_exists(const char *path)
{
    long fd = BARE_CALL(openat, AT_FDCWD, path, O_PATH);
    return fd >= 0 && BARE_CALL(close, fd) == 0;
}

static inline size_t bare_length(const char *text)
{
    size_t length = 0;
    while (text[length])
        length++;
    return length;
}

// Where the last part of a path begins.
static inline size_t bare_name_offset(const char *path)
{
    size_t offset = bare_length(path);
    while (offset > 0 && path[offset - 1] != '/')
        offset--;
    return offset;
}

// Writes `text` at `offset` and ends the string there. False if it does not fit.
static inline bool bare_put(char *buffer, size_t size, size_t offset, const char *text)
{
    size_t length = bare_length(text);
    if (offset + length >= size)
        return false;
    for (size_t i = 0; i <= length; i++)
        buffer[offset + i] = text[i];
    return true;
}
