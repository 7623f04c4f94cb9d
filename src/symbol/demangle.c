#include "symbol/demangle.h"

#include <setjmp.h>
#include <stddef.h>

// Keeps out libiberty.h, whose allocators clash with ours.
#define LIBIBERTY_H
#include <ansidecl.h>
#include <demangle.h>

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
    if (size) // an empty Rust name comes as NULL
        memcpy(output->text + output->size, text, size);
    output->size += size;
}

enum outcome {
    DEMANGLED,
    NOT_MANGLED,
    TOO_LONG
};

static enum outcome run(demangler *function, const char *symbol, struct output *output)
{
    output->size = 0;
    if (setjmp(output->overflow) != 0)
        return TOO_LONG;
    return function(symbol, DMGL_ANSI, emit, output) && output->size ? DEMANGLED : NOT_MANGLED;
}

// Before it prints a pack expansion ("Dp"), libiberty walks all that is in it, however large, and
// emits nothing meanwhile. With "const volatile" in its place, the size shows as output.
static bool has_endless_pack(const char *symbol, struct output *output)
{
    if (!strstr(symbol, "Dp"))
        return false;
    AUTO_FREE char *copy = xstrdup(symbol);
    for (char *pack = copy; (pack = strstr(pack, "Dp"));) {
        *pack++ = 'V';
        *pack++ = 'K';
    }
    return run(cplus_demangle_v3_callback, copy, output) == TOO_LONG;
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
    struct output output;
    enum outcome outcome = NOT_MANGLED;
    // Rust's older scheme is valid C++ too, so Rust goes first.
    if (text_after(symbol, "_R") || text_after(symbol, "_ZN"))
        outcome = run(rust_demangle_callback, symbol, &output);
    if (outcome == NOT_MANGLED && text_after(symbol, "_Z") && !has_endless_pack(symbol, &output))
        outcome = run(cplus_demangle_v3_callback, symbol, &output);
    if (outcome == DEMANGLED)
        return xstrndup(output.text, output.size);
    size_t length = length_without_copy_suffix(symbol);
    return symbol[length] ? xstrndup(symbol, length) : NULL;
}
