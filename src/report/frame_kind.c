#include "report/frame_kind.h"

#include "base/text.h"

static bool is_script(const char *file)
{
    static const char *const suffixes[] = {".py", ".java", ".kt", ".scala", ".js", ".mjs",
                                           ".ts", ".rb",   ".pl", ".php",   ".lua"};
    const char *suffix = strrchr(file, '.');
    for (size_t i = 0; suffix && i < ARRAY_SIZE(suffixes); i++) {
        if (text_equal(suffix, suffixes[i]))
            return true;
    }
    return false;
}

// The kernel, BPF and modules are named in brackets, and so are a few parts of a process.
static bool is_kernel(const char *module)
{
    static const char *const user[] = {"[vdso",  "[vsyscall]", "[anon",
                                       "[heap]", "[stack",     "[unknown]"};
    if (*module != '[')
        return text_ends_with(module, ".ko");
    for (size_t i = 0; i < ARRAY_SIZE(user); i++) {
        if (text_after(module, user[i]))
            return false;
    }
    return true;
}

enum frame_kind frame_kind_of(const char *name, const char *module, const char *file, bool inlined)
{
    if (!module)
        return *name == '[' ? FRAME_MARKER : FRAME_INTERPRETED;
    if (text_equal(module, FRAME_JIT_MODULE) || is_script(file))
        return FRAME_INTERPRETED;
    if (is_kernel(module))
        return FRAME_KERNEL;
    return inlined ? FRAME_INLINED : FRAME_NATIVE;
}

char *frame_binary_name(const char *module)
{
    if (text_after(module, "[kernel"))
        return xstrdup("kernel");
    if (*module == '[')
        return xstrndup(module + 1, strcspn(module + 1, "]"));
    const char *mark = " (deleted)";
    return xstrndup(module, strlen(module) - (text_ends_with(module, mark) ? strlen(mark) : 0));
}
