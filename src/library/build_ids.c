#include "library/build_ids.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/file.h"

// About 600 KiB. A full cache starts afresh.
#define MAX_CACHED_IDS 4096
// Linkers put the program headers and the notes within the first page.
#define READ_SIZE (4 * KIB)
#define MAX_NOTE_SEGMENTS 8

// The mapping's own numbers tie the entry to a file that was verified to be the mapped one.
struct cache_key {
    struct file_version version;
    uint64_t mapped_device, mapped_inode;
};

struct file_version file_version_of(const struct stat *status)
{
    return (struct file_version){status->st_dev, status->st_ino, status->st_size,
                                 clock_from_timespec(status->st_ctim)};
}

void build_id_cache_free(struct build_id_cache *cache)
{
    intern_free(&cache->keys);
    vec_free(&cache->ids);
}

// The start of the file, and room for a part that lies beyond it.
struct window {
    int fd;
    struct reader start;
    uint8_t bytes[READ_SIZE];
};

static struct reader read_part(struct window *window, uint64_t offset, uint64_t size)
{
    struct reader rest = reader_at(&window->start, offset), part = reader_slice(&rest, size);
    if (!part.failed)
        return part;
    ssize_t got =
        TEMP_FAILURE_RETRY(pread(window->fd, window->bytes, MIN(size, READ_SIZE), offset));
    return reader_of(window->bytes, MAX(got, 0));
}

static uint64_t word_at(const struct reader *reader, size_t offset, size_t size)
{
    struct reader field = reader_at(reader, offset);
    return reader_uint(&field, size);
}

#define FIELD_OF(reader, type, field)                                                              \
    word_at(reader, offsetof(type, field), sizeof((type){0}.field))
#define ELF_FIELD(reader, type, field)                                                             \
    (is_64_bit ? FIELD_OF(reader, Elf64_##type, field) : FIELD_OF(reader, Elf32_##type, field))

// Without mapping the file, which would raise SIGBUS in our caller if it were truncated.
void build_id_read(int fd, struct build_id *id)
{
    uint8_t start[READ_SIZE];
    ssize_t got = TEMP_FAILURE_RETRY(pread(fd, start, sizeof(start), 0));
    if (got < EI_NIDENT || memcmp(start, ELFMAG, SELFMAG) != 0 || start[EI_DATA] != ELFDATA2LSB)
        return;
    bool is_64_bit = start[EI_CLASS] == ELFCLASS64;
    struct window for_table = {.fd = fd, .start = reader_of(start, got)}, for_notes = for_table;
    size_t step = is_64_bit ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
    struct reader table = read_part(&for_table, ELF_FIELD(&for_table.start, Ehdr, e_phoff),
                                    ELF_FIELD(&for_table.start, Ehdr, e_phnum) * step);

    for (int seen = 0; reader_left(&table) >= step && seen < MAX_NOTE_SEGMENTS;) {
        struct reader segment = reader_slice(&table, step);
        if (ELF_FIELD(&segment, Phdr, p_type) != PT_NOTE)
            continue;
        seen++;
        struct reader notes = read_part(&for_notes, ELF_FIELD(&segment, Phdr, p_offset),
                                        ELF_FIELD(&segment, Phdr, p_filesz));
        if (build_id_from_notes(notes, ELF_FIELD(&segment, Phdr, p_align), id))
            return;
    }
}

static struct cache_key key_of(const struct batch_file *file, const struct stat *status)
{
    return (struct cache_key){file_version_of(status), file->request.mapping.device,
                              file->request.mapping.inode};
}

static const struct build_id *find_cached(const struct build_id_cache *cache,
                                          const struct batch_file *file)
{
    const struct maps_entry *mapping = &file->request.mapping;
    char path[PATH_MAX + 32];
    struct stat status;
    snprintf(path, sizeof(path), "/proc/%d/root%s", file->request.thread, mapping->path);
    if (lstat(path, &status) < 0) {
        snprintf(path, sizeof(path), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64,
                 file->request.thread, mapping->start, mapping->end);
        if (stat(path, &status) < 0)
            return NULL;
    }
    struct cache_key key = key_of(file, &status);
    uint32_t index = intern_find(&cache->keys, &key, sizeof(key));
    return index == INTERN_NONE ? NULL : &cache->ids.items[index];
}

bool build_id_of_file(struct build_id_cache *cache, const struct batch_file *file,
                      struct build_id *id)
{
    const struct build_id *cached = cache ? find_cached(cache, file) : NULL;
    *id = cached ? *cached : (struct build_id){0};
    if (cached)
        return true;

    struct stat status;
    AUTO_CLOSE int fd = batch_file_open(file, &status);
    if (fd < 0)
        return false;
    build_id_read(fd, id);
    if (cache) {
        if (cache->ids.count == MAX_CACHED_IDS)
            build_id_cache_free(cache);
        struct cache_key key = key_of(file, &status);
        if (intern_add(&cache->keys, &key, sizeof(key)) == cache->ids.count)
            vec_push(&cache->ids, *id);
    }
    return true;
}
