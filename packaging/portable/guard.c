// Makes the archive's loader take every library from its own folder: see rtld-audit(7). The host's
// libraries, and its modules for NSS, iconv, OpenSSL and the like, were built for another C
// library.
#include <link.h>
#include <linux/limits.h>

#include "bare.h"

#define EXPORTED __attribute__((visibility("default")))

// The loader holds its lock while it calls these functions and uses their answers.
static char path[PATH_MAX];
static size_t name_offset;
static bool has_started;

EXPORTED unsigned la_version(unsigned version)
{
    return version;
}

// The first object that has a path is the loader.
EXPORTED unsigned la_objopen(struct link_map *map, Lmid_t lmid, uintptr_t *cookie)
{
    (void)lmid, (void)cookie;
    if (!name_offset && bare_put(path, sizeof(path), 0, map->l_name))
        name_offset = bare_name_offset(path);
    return 0;
}

EXPORTED void la_preinit(uintptr_t *cookie)
{
    (void)cookie;
    has_started = true;
}

EXPORTED char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag)
{
    (void)cookie, (void)flag;
    if (!bare_put(path, sizeof(path), name_offset, name + bare_name_offset(name)))
        return NULL;
    // LD_PRELOAD or /etc/ld.so.preload asks for it. The loader would complain of a refusal at every
    // start, so it gets a library that does nothing.
    if (!has_started && !bare_exists(path))
        bare_put(path, sizeof(path), name_offset, GUARD_FILE);
    return path;
}
