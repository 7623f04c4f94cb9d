// A Java method's names and line table, copied from the JVM's Method.
#pragma once

#include "runtime/frames.h"
#include "runtime/hotspot/layout.h"

struct method_line {
    uint16_t bytecode, line;
};

// One allocation, strings included.
struct java_method {
    struct runtime_function function;
    uint64_t bytecodes; // their address
    uint32_t bytecode_count;
    uint32_t memory;

    // The cache's.
    uint64_t epoch, used_at, unloadings;
    bool is_proven;

    uint32_t line_count;
    struct method_line lines[];
};

// A method to free, or NULL.
struct java_method *java_method_read(const struct jvm_layout *layout, struct remote *remote,
                                     uint64_t address);
bool java_method_equal(const struct java_method *a, const struct java_method *b);
// 0 if the class has no line numbers.
uint32_t java_method_line(const struct java_method *method, uint32_t bytecode);
