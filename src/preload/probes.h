// The two probes of OpenTelemetry's design for heap profiles, as SystemTap's notes describe them.
// Each is a nop until a profiler attaches, and the kernel then raises its semaphore.
#pragma once

#include <stdint.h>

#define DEFINE_SEMAPHORE(name)                                                                     \
    __attribute__((section(".probes"), used)) volatile uint16_t otel_memory_##name##_semaphore
#define IS_WATCHED(name) (otel_memory_##name##_semaphore != 0)

#define PROBE(name, operands, ...)                                                                 \
    __asm__ volatile("990: nop\n"                                                                  \
                     ".pushsection .note.stapsdt, \"\", \"note\"\n"                                \
                     ".balign 4\n"                                                                 \
                     ".4byte 992f - 991f, 994f - 993f, 3\n"                                        \
                     "991: .asciz \"stapsdt\"\n"                                                   \
                     "992: .balign 4\n"                                                            \
                     "993: .8byte 990b, .Lprobe_base, otel_memory_" #name "_semaphore\n"           \
                     ".asciz \"otel_memory\", \"" #name "\", \"" operands "\"\n"                   \
                     "994: .balign 4\n"                                                            \
                     ".popsection\n"                                                               \
                     ".ifndef .Lprobe_base\n"                                                      \
                     ".pushsection .stapsdt.base, \"a\", \"progbits\"\n"                           \
                     ".Lprobe_base: .space 1\n"                                                    \
                     ".popsection\n"                                                               \
                     ".endif\n"                                                                    \
                     :                                                                             \
                     : __VA_ARGS__                                                                 \
                     : "memory")

#define FIRE_ALLOC(pointer, size, weight)                                                          \
    PROBE(alloc, "8@%0 8@%1 8@%2", "r"(pointer), "r"(size), "r"(weight))
#define FIRE_FREE(pointer) PROBE(free, "8@%0", "r"(pointer))
