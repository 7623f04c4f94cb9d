#include "recorder/jit_makers.h"

#include <fnmatch.h>

#include "base/text.h"

// A process may have 100,000 mappings, and this runs on the thread that drains.
#define MAX_SEARCHED_MAPPINGS 512
#define FILES(...) ((const char *const[]){__VA_ARGS__, NULL})

static const struct jit_maker makers[] = {
    {.name = "Erlang",
     .files = FILES("beam.smp", "beam.*.smp"),
     .obstacle = "it runs on the stacks of Erlang processes, and profd had not yet read this VM, "
                 "or cannot",
     .cure = "if it cannot, erl +JPperf true shows its functions and their callers"},
    {.name = "Java", .files = FILES("libjvm.so"), .cure = "run it with -XX:+PreserveFramePointer"},
    {.name = "Node.js", .files = FILES("node", "libnode.so*")},
    {.name = ".NET", .files = FILES("libcoreclr.so")},
    {.name = "LuaJIT", .files = FILES("luajit*", "libluajit*")},
    {.name = "Mono",
     .files = FILES("mono", "mono-sgen", "libmonosgen*"),
     .cure = "run it with MONO_DEBUG=disable_omit_fp"},
    {.name = "PHP", .files = FILES("php", "php[0-9]*", "php-*", "libphp*")},
    {.name = "PyPy", .files = FILES("libpypy*")},
    {.name = "Ruby", .files = FILES("ruby", "libruby*")},
};

static const struct jit_maker *maker_in(const struct backing *backing)
{
    char name[NAME_MAX + 1];
    backing_file_name(backing, name, sizeof(name));
    for (size_t i = 0; i < ARRAY_SIZE(makers); i++) {
        for (const char *const *pattern = makers[i].files; *pattern; pattern++) {
            if (fnmatch(*pattern, name, 0) == 0)
                return &makers[i];
        }
    }
    return NULL;
}

const struct jit_maker *jit_maker_find(const struct address_space *space)
{
    size_t count, searched = 0;
    const struct mapping *mappings = address_space_mappings(space, &count);
    const struct jit_maker *found = NULL;
    for (size_t i = 0; i < count && searched < MAX_SEARCHED_MAPPINGS; i++) {
        if (mappings[i].backing->kind != BACKING_FILE)
            continue;
        searched++;
        const struct jit_maker *maker = maker_in(mappings[i].backing);
        if (maker && found && maker != found)
            return NULL;
        found = maker ?: found;
    }
    return found;
}
