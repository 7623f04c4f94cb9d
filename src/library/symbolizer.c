#include "symbol/symbolizer.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/text.h"
#include "library/build_ids.h"
#include "library/opts.h"
#include "symbol/debug_search.h"

// Each stays mapped, with what was decoded of it. The one used longest ago makes room.
#define MAX_OPEN_FILES 128

// A file that is mapped, as it was then.
struct source_file {
    char *path;
    struct stat status;
};

struct parsed_file {
    struct file_version version;
    VEC(struct source_file) sources; // itself, and its debug files
    struct elf_file *elf;
    struct hex_build_id build_id;
    struct symbolizer *names;
    struct debug_place place;
    char *path;
    bool was_searched_for;
    uint64_t last_use;
    // The sighting in a process that led here last, which need not be checked again.
    struct mapped_file_request request;
};

struct profd_symbolizer {
    struct profd_symbolizer_opts opts;
    string_list debug_dirs;
    VEC(struct parsed_file *) files;
    VEC(struct profd_frame) frames;
    uint64_t uses;
};

int profd_symbolizer_new(const struct profd_symbolizer_opts *opts,
                         struct profd_symbolizer **symbolizer)
{
    if (!symbolizer)
        return -EINVAL;
    AUTO_FREE struct profd_symbolizer *made = NEW(struct profd_symbolizer);
    int result = OPTS_COPY(&made->opts, opts);
    for (const char *const *path = made->opts.debug_dirs; path && *path; path++)
        vec_push(&made->debug_dirs, xstrdup(*path));
    *symbolizer = result < 0 ? NULL : TAKE_PTR(made);
    return result;
}

static void parsed_file_free(struct parsed_file *file)
{
    symbolizer_freep(&file->names);
    elf_file_free(file->elf);
    VEC_FOREACH (source, &file->sources)
        free(source->path);
    vec_free(&file->sources);
    free(file->path);
    free(file);
}

void profd_symbolizer_free(struct profd_symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    VEC_FOREACH (file, &symbolizer->files)
        parsed_file_free(*file);
    vec_free(&symbolizer->files);
    vec_free(&symbolizer->frames);
    string_list_free(&symbolizer->debug_dirs);
    free(symbolizer);
}

// As `cp` does it. The mapping then shows the new bytes, or raises SIGBUS past their end. A file
// that was deleted or renamed over is still whole.
static bool was_overwritten(const struct source_file *source)
{
    const struct stat *then = &source->status;
    struct stat now;
    return stat(source->path, &now) == 0 && now.st_dev == then->st_dev &&
           now.st_ino == then->st_ino &&
           (now.st_size != then->st_size ||
            memcmp(&now.st_mtim, &then->st_mtim, sizeof(now.st_mtim)) != 0);
}

// Gives an entry of `files` if it is safe to read, and else removes it.
static struct parsed_file *take_if_intact(struct profd_symbolizer *symbolizer,
                                          struct parsed_file **entry)
{
    VEC_FOREACH (source, &(*entry)->sources) {
        if (was_overwritten(source)) {
            parsed_file_free(*entry);
            *entry = symbolizer->files.items[--symbolizer->files.count];
            return NULL;
        }
    }
    return *entry;
}

static struct parsed_file *find_version(struct profd_symbolizer *symbolizer,
                                        const struct stat *status)
{
    struct file_version version = file_version_of(status);
    VEC_FOREACH (file, &symbolizer->files) {
        if (memcmp(&(*file)->version, &version, sizeof(version)) == 0)
            return take_if_intact(symbolizer, file);
    }
    return NULL;
}

static void make_room(struct profd_symbolizer *symbolizer)
{
    if (symbolizer->files.count < MAX_OPEN_FILES)
        return;
    struct parsed_file **oldest = symbolizer->files.items;
    VEC_FOREACH (file, &symbolizer->files)
        oldest = (*file)->last_use < (*oldest)->last_use ? file : oldest;
    parsed_file_free(*oldest);
    *oldest = symbolizer->files.items[--symbolizer->files.count];
}

static int check_build_id(const struct parsed_file *file, const char *build_id)
{
    return !*build_id || strcasecmp(build_id, file->build_id.text) == 0 ? 0 : -ESTALE;
}

// Gives the file in `*out` if it has this build ID, or if that is "".
static int parse(struct profd_symbolizer *symbolizer, int fd, const struct stat *status,
                 const char *path, const char *build_id, struct parsed_file **out)
{
    struct parsed_file *file = find_version(symbolizer, status);
    if (!file) {
        struct error error;
        struct elf_file *elf = elf_file_open(fd, &error);
        if (!elf)
            return -error.code;
        make_room(symbolizer);
        file = NEW(struct parsed_file);
        file->version = file_version_of(status);
        file->elf = elf;
        file->path = xstrdup(path);
        vec_push(&file->sources, {.path = xstrdup(path), .status = *status});
        file->place = (struct debug_place){
            .directories = &symbolizer->debug_dirs, .path = file->path, .owner = status->st_uid};
        text_hex(file->build_id.text, elf->build_id.bytes, elf->build_id.size);
        vec_push(&symbolizer->files, file);
    }
    *out = file;
    return check_build_id(file, build_id);
}

static int open_debug_file(void *context, struct debug_query *query)
{
    struct parsed_file *file = context;
    AUTO_FREE char *path = NULL;
    struct stat status;
    int fd = debug_search_next(&file->place, query, &path);
    // A .dwo is read at once, and does not stay mapped.
    if (fd >= 0 && query->kind != DEBUG_SPLIT && fstat(fd, &status) == 0)
        vec_push(&file->sources, {.path = xstrdup(path), .status = status});
    return fd;
}

static const struct profd_frame *look_up(struct profd_symbolizer *symbolizer,
                                         struct parsed_file *file, uint64_t offset)
{
    if (!file->names) {
        struct symbolizer_options options = {
            .level = symbolizer->opts.lines ? SYMBOLS_FULL : SYMBOLS_NAMES,
            .keep_mangled = !symbolizer->opts.demangle,
            .debug = {.open = open_debug_file, .context = file},
        };
        file->names = symbolizer_open(file->elf, &options);
    }
    file->last_use = ++symbolizer->uses;

    struct symbol_answer answer = symbolizer_lookup(file->names, offset);
    symbolizer->frames.count = 0;
    vec_reserve(&symbolizer->frames, answer.count);
    struct profd_frame *frames = symbolizer->frames.items;
    for (size_t i = 0; i < answer.count; i++) {
        const struct symbol_frame *frame = &answer.frames[i];
        frames[i] = (struct profd_frame){
            .name = frame->name,
            .system_name = frame->system_name,
            .source_file = frame->file,
            .line = frame->line,
            .column = frame->column,
            .inlined_into = i + 1 < answer.count ? &frames[i + 1] : NULL,
        };
    }
    return answer.count ? frames : NULL;
}

static bool is_same_sighting(const struct mapped_file_request *a,
                             const struct mapped_file_request *b)
{
    return a->thread == b->thread && a->mapped_at == b->mapped_at &&
           a->mapping.start == b->mapping.start;
}

static struct parsed_file *find_sighting(struct profd_symbolizer *symbolizer,
                                         const struct mapped_file_request *request)
{
    VEC_FOREACH (file, &symbolizer->files) {
        if (is_same_sighting(&(*file)->request, request))
            return take_if_intact(symbolizer, file);
    }
    return NULL;
}

int profd_symbolize(struct profd_symbolizer *symbolizer, const struct profd_address *address,
                    const struct profd_frame **frame)
{
    if (!symbolizer || !address || !frame)
        return -EINVAL;
    *frame = NULL;
    const struct batch_file *mapped = (const struct batch_file *)address->file;
    if (!mapped)
        return 0;

    struct parsed_file *file = find_sighting(symbolizer, &mapped->request);
    if (!file) {
        struct stat status;
        AUTO_CLOSE int fd = batch_file_open(mapped, &status);
        int result =
            fd < 0 ? fd
                   : parse(symbolizer, fd, &status, mapped->path, mapped->build_id.text, &file);
        if (result < 0)
            return result;
        file->request = mapped->request;
        file->request.mapping.path = NULL;
        file->place.pid = mapped->request.thread;
    }
    *frame = look_up(symbolizer, file, address->offset);
    return 0;
}

static int find_at_path(struct profd_symbolizer *symbolizer, const char *path, const char *build_id,
                        struct parsed_file **out)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return -ENOEXEC;
    if ((*out = find_version(symbolizer, &status)))
        return check_build_id(*out, build_id);

    // Debug links are looked for beside the real file.
    AUTO_FREE char *real_path = realpath(path, NULL);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    return parse(symbolizer, fd, &status, real_path ?: path, build_id, out);
}

// The binary, or else its debug file, which can stand in for it.
static struct parsed_file *find_by_build_id(struct profd_symbolizer *symbolizer, const char *path,
                                            const char *build_id)
{
    VEC_FOREACH (file, &symbolizer->files) {
        if ((*file)->was_searched_for && strcasecmp((*file)->build_id.text, build_id) == 0) {
            if (take_if_intact(symbolizer, file))
                return *file;
            break;
        }
    }
    const enum debug_kind kinds[] = {DEBUG_BINARY, DEBUG_SEPARATE};
    struct debug_place place = {
        .directories = &symbolizer->debug_dirs, .path = path, .owner = geteuid()};
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        struct debug_query query = {.kind = kinds[i]};
        while (build_id_from_hex(build_id, &query.build_id)) {
            struct stat status;
            struct parsed_file *file;
            AUTO_FREE char *found = NULL;
            AUTO_CLOSE int fd = debug_search_next(&place, &query, &found);
            if (fd < 0)
                break;
            if (fstat(fd, &status) == 0 &&
                parse(symbolizer, fd, &status, path, build_id, &file) == 0) {
                vec_push(&file->sources, {.path = xstrdup(found), .status = status});
                file->was_searched_for = true;
                return file;
            }
        }
    }
    return NULL;
}

int profd_symbolize_file(struct profd_symbolizer *symbolizer, const char *path,
                         const char *build_id, uint64_t offset, const struct profd_frame **frame)
{
    if (!symbolizer || !path || !frame)
        return -EINVAL;
    *frame = NULL;
    struct parsed_file *file = NULL;
    int result = find_at_path(symbolizer, path, build_id ?: "", &file);
    if (result < 0)
        file = text_is_empty(build_id) ? NULL : find_by_build_id(symbolizer, path, build_id);
    if (!file)
        return result;
    *frame = look_up(symbolizer, file, offset);
    return 0;
}
