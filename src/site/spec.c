#include "site/spec.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/text.h"

#define MAX_SPEC_LENGTH 8192

// Paths and C++ names may both hold colons, so the longest prefix that is a file wins.
static const char *find_separator(const char *text)
{
    const char *first = strchr(text, ':'), *best = first;
    for (const char *colon = first; colon; colon = strchr(colon + 1, ':')) {
        AUTO_FREE char *path = xstrndup(text, colon - text);
        struct stat status;
        if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
            best = colon;
    }
    return best;
}

// "Table::entry" is a name, not a mode.
static bool strip_suffix(char *function, const char *suffix)
{
    if (!text_ends_with(function, suffix))
        return false;
    char *start = function + strlen(function) - strlen(suffix);
    if (start > function && start[-1] == ':')
        return false;
    *start = '\0';
    return true;
}

int probe_spec_parse(const char *text, struct probe_spec *spec, struct error *error)
{
    *spec = (struct probe_spec){0};
    const char *colon = strlen(text) <= MAX_SPEC_LENGTH ? find_separator(text) : NULL;
    AUTO_FREE char *function = xstrdup(colon ? colon + 1 : "");
    if (strip_suffix(function, ":entry"))
        spec->mode = PROBE_ENTRY;
    else if (strip_suffix(function, ":return"))
        spec->mode = PROBE_RETURN;
    if (!colon || colon == text || !*function)
        return error_set(error, EINVAL, "'%.80s' is not FILE:FUNC, such as ./server:parse_request",
                         text);
    if (text_after(text, "kernel") != colon)
        spec->file = xstrndup(text, colon - text);
    spec->function = TAKE_PTR(function);
    return 0;
}

void probe_spec_free(struct probe_spec *spec)
{
    free(spec->file);
    free(spec->function);
    *spec = (struct probe_spec){0};
}

int probe_spec_check(const char *text, struct error *error)
{
    CLEANUP(probe_spec_free) struct probe_spec spec;
    return probe_spec_parse(text, &spec, error);
}
