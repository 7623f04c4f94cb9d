#include "symbol/demangle.h"

#include <setjmp.h>
#include <stddef.h>

// Keeps out libiberty.h, whose allocators clash with ours.
#define LIBIBERTY_H
#include <libiberty/ansidecl.h>
#include <libiberty/demangle.h>

#include "base/alloc.h"
#include "base/text.h"

struct output {
    char text[MAX_NAME_LENGTH];
    size_t size;
    jmp_buf overflow;
};

typedef int demangler(const char *symbol, int options, demangle_callbackref emit, void *context);

// Back-references let a short symbol double its output many times over, and libiberty has no other
// way to be stopped.
static void emit(const char *text, size_t size, void *context)
{
    struct output *output = context;
    if (size > sizeof(output->text) - output->size)
        longjmp(output->overflow, 1);
    memcpy(output->text + output->size, text, size);
    output->size += size;
}

static char *run(demangler *function, const char *symbol)
{
    struct output output;
    output.size = 0;
    if (setjmp(output.overflow) != 0)
        return NULL;
    if (!function(symbol, DMGL_ANSI, emit, &output) || !output.size)
        return NULL;
    return xstrndup(output.text, output.size);
}

static size_t length_without_copy_suffix(const char *symbol)
{
    static const char *const suffixes[] = {"cold", "constprop",  "isra",   "llvm",       "lto_priv",
                                           "part", "localalias", "__uniq", "specialized"};
    const char *dot = strchr(symbol, '.');
    for (size_t i = 0; dot && dot != symbol && i < ARRAY_SIZE(suffixes); i++) {
        const char *rest = text_after(dot + 1, suffixes[i]);
        if (rest && (!*rest || *rest == '.'))
            return dot - symbol;
    }
    return strlen(symbol);
}

char *demangle(const char *symbol)
{
    char *name = NULL;
    // Rust's older scheme is valid C++ too, so Rust goes first.
    if (text_after(symbol, "_R") || text_after(symbol, "_ZN"))
        name = run(rust_demangle_callback, symbol);
    if (!name && text_after(symbol, "_Z"))
        name = run(cplus_demangle_v3_callback, symbol);
    size_t length = length_without_copy_suffix(symbol);
    return name || !symbol[length] ? name : xstrndup(symbol, length);
}
