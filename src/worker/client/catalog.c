#include "worker/client/catalog.h"

#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/text.h"
#include "symbol/debug_search.h"

// A debug directory that is a whole disk should not keep the user waiting for hours.
#define MAX_FILES_TO_SCAN 100000
// Begins a comment that goes on with the hash and the path of a file.
#define FINGERPRINT_COMMENT "fingerprint: "
#define HASH_DIGITS 16
// A merge keeps only so many comments, and the others must fit too.
#define MAX_FINGERPRINTS 32

struct entry {
    char *path;
    struct debug_contents contents;
};

struct catalog {
    struct namer *namer;
    const string_list *directories;
    VEC(struct entry) entries; // all ELF files below the directories
    bool is_scanned;
    uint64_t last_id;
};

// One call of catalog_find().
struct hunt {
    struct catalog *catalog;
    struct build_id id;
    const char *path;
    bool saw_other_build;
    struct debug_contents contents; // of the file that was accepted last
};

struct catalog *catalog_new(struct namer *namer, const string_list *directories)
{
    struct catalog *catalog = NEW(struct catalog);
    catalog->namer = namer;
    catalog->directories = directories;
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    VEC_FOREACH (entry, &catalog->entries)
        free(entry->path);
    vec_free(&catalog->entries);
    free(catalog);
}

static int open_file(const char *path)
{
    return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static void scan(struct catalog *catalog, char *directory)
{
    FTS *walk = fts_open((char *[]){directory, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    FTSENT *found;
    for (size_t seen = 0; walk && seen < MAX_FILES_TO_SCAN && (found = fts_read(walk)); seen++) {
        AUTO_CLOSE int fd = found->fts_info == FTS_F ? open_file(found->fts_path) : -1;
        char magic[SELFMAG];
        struct debug_contents contents;
        if (fd >= 0 && read(fd, magic, SELFMAG) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0 &&
            namer_identify(catalog->namer, fd, &contents) && contents.build_id.size)
            vec_push(&catalog->entries, (struct entry){xstrdup(found->fts_path), contents});
    }
    if (walk)
        fts_close(walk);
}

static int richness(const struct debug_contents *contents)
{
    return 2 * !!contents->has_dwarf + !!contents->has_symbols;
}

// The file that says most, whatever it is called.
static const struct entry *look_up(const struct hunt *hunt, bool needs_code)
{
    struct catalog *catalog = hunt->catalog;
    for (size_t i = 0; !catalog->is_scanned && i < catalog->directories->count; i++)
        scan(catalog, catalog->directories->items[i]);
    catalog->is_scanned = true;
    const struct entry *best = NULL;
    VEC_FOREACH (entry, &catalog->entries) {
        if (build_id_equal(&entry->contents.build_id, &hunt->id) &&
            (entry->contents.has_code || !needs_code) &&
            (!best || richness(&entry->contents) > richness(&best->contents)))
            best = entry;
    }
    return best;
}

// Passes the descriptor on if it is of the right build, and otherwise closes it.
static int verified(struct hunt *hunt, int fd)
{
    if (fd < 0 || (namer_identify(hunt->catalog->namer, fd, &hunt->contents) &&
                   build_id_equal(&hunt->contents.build_id, &hunt->id)))
        return fd;
    hunt->saw_other_build = true;
    close(fd);
    return -1;
}

static int search(struct hunt *hunt, enum debug_kind kind)
{
    struct debug_place place = {.directories = hunt->catalog->directories, .path = hunt->path};
    struct debug_query query = {.kind = kind, .build_id = hunt->id};
    for (;;) {
        AUTO_FREE char *path = NULL;
        int fd = debug_search_next(&place, &query, &path);
        if (fd < 0 || (fd = verified(hunt, fd)) >= 0)
            return fd;
    }
}

// This host's vdso, which serves if the profile comes from the same kernel.
static int copy_vdso(void)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    int fd = header ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (fd >= 0)
        fd_write_all(fd, header, header->e_shoff + header->e_shnum * header->e_shentsize);
    return fd;
}

static int find_best(struct hunt *hunt, const char **debug_path)
{
    const struct entry *binary = look_up(hunt, true), *richest = look_up(hunt, false);
    int fd = binary ? verified(hunt, open_file(binary->path)) : -1;
    if (fd < 0)
        fd = text_equal(hunt->path, "[vdso]") ? verified(hunt, copy_vdso())
                                              : search(hunt, DEBUG_BINARY);
    *debug_path = richest ? richest->path : NULL;
    if (fd < 0 && richest)
        fd = verified(hunt, open_file(richest->path));
    if (fd < 0 && hunt->id.size)
        fd = search(hunt, DEBUG_SEPARATE);
    const char *download = fd < 0 ? namer_download(hunt->catalog->namer, &hunt->id) : NULL;
    return download ? verified(hunt, open_file(download)) : fd;
}

static char *fingerprint_comment(const char *path, const struct file_stamp *stamp)
{
    return xasprintf(FINGERPRINT_COMMENT "%0*" PRIx64 " %s", HASH_DIGITS,
                     stamp->fingerprint + stamp->size, path);
}

void catalog_note_file(struct profile *profile, const char *path, const struct file_stamp *stamp)
{
    AUTO_FREE char *comment = fingerprint_comment(path, stamp);
    if (profile->comments.count < MAX_FINGERPRINTS)
        profile_add_comment(profile, "%s", comment);
}

// An upgrade, another host or a container can have a different and older file at the same path.
static int check_without_build_id(const struct hunt *hunt, const struct profile *profile,
                                  const struct file_stamp *stamp, struct error *error)
{
    AUTO_FREE char *own = fingerprint_comment(hunt->path, stamp);
    const size_t path_start = strlen(FINGERPRINT_COMMENT) + HASH_DIGITS + 1;
    bool is_vouched_for = hunt->catalog->directories->count;
    VEC_FOREACH (id, &profile->comments) {
        const char *comment = profile_string(profile, *id);
        if (!text_after(comment, FINGERPRINT_COMMENT) || strlen(comment) < path_start ||
            !text_equal(comment + path_start, hunt->path))
            continue;
        if (!text_equal(comment, own))
            return error_set(error, ESTALE, "it has no build ID, and is not the recorded file");
        is_vouched_for = true;
    }
    // Installing a file keeps its mtime, but not its ctime.
    uint64_t written = is_vouched_for ? stamp->modified : MAX(stamp->modified, stamp->changed);
    if (profile->time_nanos && written > (uint64_t)profile->time_nanos + profile->duration_nanos)
        return error_set(error, ESTALE, "it has no build ID, and is newer than the profile");
    return 0;
}

int catalog_find(struct catalog *catalog, const struct profile *profile,
                 const struct profile_mapping *mapping, struct naming_file *file,
                 struct error *error)
{
    struct hunt hunt = {.catalog = catalog, .path = profile_string(profile, mapping->filename)};
    const char *id = profile_string(profile, mapping->build_id);
    *file = (struct naming_file){.id = ++catalog->last_id, .fd = -1};
    if (!build_id_from_hex(id, &hunt.id))
        return error_set(error, EINVAL, "its build ID is not a GNU one");
    AUTO_CLOSE int fd = find_best(&hunt, &file->debug_path);
    if (fd < 0 || file_stamp_take(fd, &file->stamp) < 0)
        return error_set(error, ENOENT, "%s%s%s (name a folder that holds it with --debug-dir)",
                         hunt.saw_other_build ? "the file here is from another build than "
                                              : "found no file",
                         *id && !hunt.saw_other_build ? " with build ID " : "",
                         *id || !hunt.saw_other_build ? id : "the recorded one");
    if (!hunt.id.size && check_without_build_id(&hunt, profile, &file->stamp, error) < 0)
        return -ESTALE;
    file->owner = fd_owner(fd);
    file->fd = TAKE_FD(fd);
    return 0;
}
