#include "process/backing.h"

#include <stdio.h>
#include <xxhash.h>

#include "base/text.h"

#define DELETED_MARK " (deleted)"

enum backing_kind backing_kind_of(const struct maps_entry *entry)
{
    if (!entry->inode)
        return text_equal(entry->path, "[vdso]")      ? BACKING_VDSO
               : text_equal(entry->path, "[uprobes]") ? BACKING_UPROBES
                                                      : BACKING_ANONYMOUS;
    // Anonymous memory that is shared or huge has a file in the kernel.
    static const char *const pseudo_files[] = {"/dev/zero", "/anon_hugepage", "/SYSV", "[anon"};
    for (size_t i = 0; i < ARRAY_SIZE(pseudo_files); i++) {
        if (text_after(entry->path, pseudo_files[i]))
            return BACKING_ANONYMOUS;
    }
    return BACKING_FILE;
}

bool backing_is_nameless(const struct maps_entry *entry)
{
    return backing_kind_of(entry) == BACKING_ANONYMOUS || text_ends_with(entry->path, DELETED_MARK);
}

struct backing *backing_get(struct u64map *table, const struct maps_entry *entry)
{
    enum backing_kind kind = backing_kind_of(entry);
    const char *path = kind == BACKING_ANONYMOUS ? "[jit]" : entry->path;
    uint64_t numbers[] = {kind, kind == BACKING_FILE ? entry->device : 0,
                          kind == BACKING_FILE ? entry->inode : 0};
    uint64_t seed = XXH3_64bits_withSeed(numbers, sizeof(numbers), (uintptr_t)table);
    size_t length = strlen(path);
    uint64_t key = XXH3_64bits_withSeed(path, length, seed);

    struct backing *backing = u64map_get(table, key);
    if (!backing) {
        backing = xcalloc(1, sizeof(*backing) + length + 1);
        *backing = (struct backing){
            .kind = kind, .device = numbers[1], .inode = numbers[2], .table = table, .key = key};
        memcpy(backing->path, path, length + 1);
        u64map_put(table, key, backing);
    }
    return backing_ref(backing);
}

struct backing *backing_ref(struct backing *backing)
{
    backing->references++;
    return backing;
}

void backing_unref(struct backing *backing)
{
    if (backing && --backing->references == 0)
        free(u64map_remove(backing->table, backing->key));
}

size_t backing_memory(const struct backing *backing)
{
    return sizeof(*backing) + strlen(backing->path);
}

size_t backing_name_length(const struct backing *backing)
{
    bool is_marked = !backing->is_linked && text_ends_with(backing->path, DELETED_MARK);
    return strlen(backing->path) - (is_marked ? strlen(DELETED_MARK) : 0);
}

void backing_file_name(const struct backing *backing, char *name, size_t size)
{
    const char *start = text_basename(backing->path);
    snprintf(name, size, "%.*s", (int)(backing->path + backing_name_length(backing) - start),
             start);
}
