#include "symbol/debug_search.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/root.h"
#include "base/text.h"
#include "object/open_file.h"

#define SYSTEM_DIRECTORY "/usr/lib/debug"

enum realm {
    REALM_CHOSEN, // below one of the operator's directories
    REALM_HOST,
    REALM_PROCESS,
};

struct candidate {
    enum realm realm;
    char *path;
};

typedef VEC(struct candidate) candidate_list;

// What a query and a place give to build paths from. Each may be NULL.
struct clues {
    char *by_id;     // ".build-id/ab/cdef"
    char *cached;    // "abcdef/debuginfo", as in a debuginfod cache
    char *directory; // of the binary
    const char *path, *name, *link;
};

static void add(candidate_list *list, enum realm realm, char *path)
{
    vec_push(list, (struct candidate){realm, path});
}

static void add_below(candidate_list *list, enum realm realm, const char *top,
                      const struct clues *clues, enum debug_kind kind)
{
    if (clues->by_id && kind != DEBUG_BINARY)
        add(list, realm, xasprintf("%s/%s.debug", top, clues->by_id));
    if (clues->by_id && realm == REALM_CHOSEN) {
        add(list, realm, xasprintf("%s/%s", top, clues->by_id));
        add(list, realm, xasprintf("%s/%s", top, clues->cached));
    }
    const char *file = kind == DEBUG_BINARY ? clues->name : clues->link;
    if (file && clues->directory)
        add(list, realm, xasprintf("%s%s/%s", top, clues->directory, file));
    if (file && realm == REALM_CHOSEN)
        add(list, realm, xasprintf("%s/%s", top, file));
    if (kind != DEBUG_SEPARATE || realm != REALM_CHOSEN || !clues->by_id || !clues->name)
        return;
    // Without a link, the usual names: NAME.debug, or an unstripped copy.
    AUTO_FREE char *usual = xasprintf("%s.debug", clues->name);
    if (!text_equal(usual, file))
        add(list, realm, xasprintf("%s/%s", top, usual));
    if (!text_equal(clues->name, file))
        add(list, realm, xasprintf("%s/%s", top, clues->name));
}

static void add_in_root(candidate_list *list, enum realm realm, const struct clues *clues,
                        const struct debug_query *query)
{
    if (query->kind == DEBUG_BINARY) {
        if (clues->name)
            add(list, realm, xstrdup(clues->path));
        return;
    }
    add_below(list, realm, SYSTEM_DIRECTORY, clues, query->kind);
    if (query->kind == DEBUG_SUPPLEMENT && *query->link == '/') {
        add(list, realm, xstrdup(query->link));
    } else if (query->kind == DEBUG_SUPPLEMENT && clues->link) {
        // The path is relative to the file that holds it, so try each place where that may lie.
        if (strstr(query->link, "/.dwz/"))
            add(list, realm, xasprintf(SYSTEM_DIRECTORY "%s", strstr(query->link, "/.dwz/")));
        if (clues->directory)
            add(list, realm, xasprintf("%s/%s", clues->directory, query->link));
    } else if (clues->link && clues->directory) {
        if (!text_equal(clues->link, clues->name))
            add(list, realm, xasprintf("%s/%s", clues->directory, clues->link));
    }
    if (clues->link && clues->directory)
        add(list, realm, xasprintf("%s/.debug/%s", clues->directory, clues->link));
}

// Passes over a path that has been listed before, and frees it.
static void add_once(candidate_list *list, enum realm realm, char *path)
{
    VEC_FOREACH (candidate, list) {
        if (candidate->realm == realm && text_equal(candidate->path, path)) {
            free(path);
            return;
        }
    }
    add(list, realm, path);
}

// By the path that the build gave the file, and then by its name alone. The binary's owner wrote
// that path, so it must not lead out of a folder that is trusted.
static void add_split_below(candidate_list *list, enum realm realm, const char *top,
                            const char *path)
{
    if (realm != REALM_CHOSEN || !strstr(path, "../"))
        add_once(list, realm, xasprintf("%s/%s", top, path + (*path == '/')));
    add_once(list, realm, xasprintf("%s/%s", top, text_basename(path)));
}

// `built` is where the compiler wrote the file, or NULL.
static void add_split_in_root(candidate_list *list, enum realm realm, const struct clues *clues,
                              const char *built, const char *path)
{
    if (built)
        add(list, realm, xstrdup(built));
    if (clues->directory) {
        AUTO_FREE char *installed = xasprintf(SYSTEM_DIRECTORY "%s", clues->directory);
        add_split_below(list, realm, clues->directory, path);
        add_split_below(list, realm, installed, path);
    }
}

// These files have no build ID, and are known by their names.
static void list_split_candidates(candidate_list *list, const struct debug_place *place,
                                  const struct debug_query *query, const struct clues *clues)
{
    bool is_package = query->kind == DEBUG_PACKAGE;
    if (is_package ? !clues->name : !clues->link)
        return;
    AUTO_FREE char *path = is_package ? xasprintf("%s.dwp", clues->name) : xstrdup(query->link);
    AUTO_FREE char *built = NULL;
    if (*path == '/')
        built = xstrdup(path);
    else if (*query->build_directory == '/')
        built = xasprintf("%s/%s", query->build_directory, path);

    if (place->debug_path) {
        AUTO_FREE char *beside =
            xasprintf("%.*s.", (int)(text_basename(place->debug_path) - place->debug_path),
                      place->debug_path);
        if (is_package)
            add(list, REALM_CHOSEN, xasprintf("%s.dwp", place->debug_path));
        add_split_below(list, REALM_CHOSEN, beside, path);
    }
    for (size_t i = 0; place->directories && i < place->directories->count; i++) {
        const char *top = place->directories->items[i];
        AUTO_FREE char *mirror = xasprintf("%s%s", top, clues->directory ?: "");
        add_split_below(list, REALM_CHOSEN, top, path);
        add_split_below(list, REALM_CHOSEN, mirror, path);
    }
    add_split_in_root(list, REALM_HOST, clues, built, path);
    if (place->pid || place->root > 0)
        add_split_in_root(list, REALM_PROCESS, clues, built, path);
}

static void list_whole_candidates(candidate_list *list, const struct debug_place *place,
                                  const struct debug_query *query, const struct clues *clues)
{
    if (place->debug_path && query->kind == DEBUG_SEPARATE)
        add(list, REALM_CHOSEN, xstrdup(place->debug_path));
    for (size_t i = 0; place->directories && i < place->directories->count; i++) {
        const char *top = place->directories->items[i];
        add_below(list, REALM_CHOSEN, top, clues, query->kind);
        if (query->kind == DEBUG_SUPPLEMENT && strstr(query->link, "/.dwz/") &&
            !strstr(strstr(query->link, "/.dwz/"), "/../"))
            add(list, REALM_CHOSEN, xasprintf("%s%s", top, strstr(query->link, "/.dwz/")));
    }
    // The host goes first: a container must not be the one to name a library that it shares.
    add_in_root(list, REALM_HOST, clues, query);
    if (place->pid || place->root > 0)
        add_in_root(list, REALM_PROCESS, clues, query);
}

static void list_candidates(candidate_list *list, const struct debug_place *place,
                            const struct debug_query *query)
{
    struct clues clues = {.path = place->path,
                          .link = *query->link ? text_basename(query->link) : NULL};
    if (query->build_id.size > 1) {
        char id[2 * MAX_BUILD_ID_SIZE + 1];
        text_hex(id, query->build_id.bytes, query->build_id.size);
        clues.by_id = xasprintf(".build-id/%.2s/%s", id, id + 2);
        clues.cached =
            xasprintf("%s/%s", id, query->kind == DEBUG_BINARY ? "executable" : "debuginfo");
    }
    clues.name = text_is_empty(place->path) ? NULL : text_basename(place->path);
    if (clues.name && *place->path == '/' && !strstr(place->path, "/../"))
        clues.directory = xstrndup(place->path, clues.name - 1 - place->path);

    if (query->kind == DEBUG_PACKAGE || query->kind == DEBUG_SPLIT)
        list_split_candidates(list, place, query, &clues);
    else
        list_whole_candidates(list, place, query, &clues);
    free(clues.by_id);
    free(clues.cached);
    free(clues.directory);
}

// Any user can mount a shared library at a path of their own, and put a debug file beside it.
static bool may_describe(uid_t author, const struct debug_place *place)
{
    return author == place->owner || author == 0 || author == geteuid();
}

static int open_candidate(const struct debug_place *place, enum debug_kind kind,
                          const struct candidate *candidate, int process_root)
{
    int root = candidate->realm == REALM_PROCESS ? process_root : AT_FDCWD;
    AUTO_CLOSE int handle = root_locate(root, candidate->path, 0);
    struct stat status;
    if (handle < 0 || fstat(handle, &status) < 0 || !S_ISREG(status.st_mode) ||
        status.st_size < EI_NIDENT)
        return -1;
    bool is_chosen = candidate->realm == REALM_CHOSEN;
    if (!is_chosen && kind != DEBUG_BINARY && !may_describe(status.st_uid, place))
        return -1;
    if (!is_chosen && place->owner != 0 && status.st_uid != place->owner &&
        !root_file_is_public(root, candidate->path, &status))
        return -1;
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", handle);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    char magic[SELFMAG];
    if (fd < 0 || pread(fd, magic, SELFMAG, 0) != SELFMAG || memcmp(magic, ELFMAG, SELFMAG) != 0)
        return -1;
    return TAKE_FD(fd);
}

int debug_search_next(const struct debug_place *place, struct debug_query *query, char **path)
{
    AUTO_FREE candidate_list list = {0};
    list_candidates(&list, place, query);
    AUTO_CLOSE int opened = place->pid && place->root <= 0 ? open_foreign_root(place->pid) : -1;
    int root = place->root > 0 ? place->root : opened;
    int fd = -1;
    *path = NULL;
    while (fd < 0 && query->cursor < list.count) {
        struct candidate *candidate = &list.items[query->cursor++];
        if (candidate->realm != REALM_PROCESS || root >= 0)
            fd = open_candidate(place, query->kind, candidate, root);
        if (fd >= 0)
            *path = TAKE_PTR(candidate->path);
    }
    VEC_FOREACH (candidate, &list)
        free(candidate->path);
    return fd;
}
