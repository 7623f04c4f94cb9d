#include "library/layout.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

// A process that keeps mapping new files would otherwise grow its layout for ever.
#define MAX_KEPT_MAPPINGS (256 * KIB)

struct reading {
    struct layout *layout;
    enum layout_method method;
    uint64_t time;
    VEC(uint64_t) wanted; // sorted
    size_t next;          // the first of them above all that was read
    VEC(struct layout_mapping) found;
    bool saw_any;
};

void layout_clear(struct layout *layout)
{
    vec_free(&layout->mappings);
    vec_free(&layout->files);
    intern_free(&layout->file_keys);
}

// The first mapping that ends above the address, or the end of the array.
static size_t position_of(const struct layout *layout, uint64_t address)
{
    return COUNT_LEADING(i, layout->mappings.count, layout->mappings.items[i].end <= address);
}

static const struct layout_mapping *find_overlap(const struct layout *layout, uint64_t first,
                                                 uint64_t last)
{
    size_t position = position_of(layout, first);
    return position < layout->mappings.count && layout->mappings.items[position].start <= last
               ? &layout->mappings.items[position]
               : NULL;
}

const struct layout_mapping *layout_find(const struct layout *layout, uint64_t address)
{
    return find_overlap(layout, address, address);
}

// Shared anonymous memory and the kernel's own objects have inodes too.
static bool is_file(const struct maps_entry *entry)
{
    if (!entry->inode)
        return text_equal(entry->path, VDSO_PATH);
    return (*entry->path == '/' || !*entry->path) &&
           !text_equal(entry->path, "/dev/zero (deleted)");
}

static uint32_t add_file(struct reading *reading, const struct maps_entry *entry)
{
    struct layout *layout = reading->layout;
    struct file_key {
        uint64_t device, inode;
        char path[PATH_MAX];
    } key;
    size_t length = strnlen(entry->path, sizeof(key.path));
    key.device = entry->device;
    key.inode = entry->inode;
    memcpy(key.path, entry->path, length);

    uint32_t id = intern_add(&layout->file_keys, &key, offsetof(struct file_key, path) + length);
    if (id == layout->files.count) {
        const char *stored = intern_bytes(&layout->file_keys, id);
        vec_push(&layout->files,
                 (struct layout_file){.device = entry->device,
                                      .inode = entry->inode,
                                      .path = stored + offsetof(struct file_key, path)});
    }
    // A new mapping may be of new contents under the old inode.
    layout->files.items[id].seen_at = reading->time;
    layout->files.items[id].has_build_id = false;
    return id;
}

static bool take_entry(void *context, const struct maps_entry *entry)
{
    struct reading *reading = context;
    bool takes_all = reading->method == LAYOUT_WHOLE_TEXT, is_wanted = false;
    reading->saw_any = true;
    while (reading->next < reading->wanted.count &&
           reading->wanted.items[reading->next] < entry->end)
        is_wanted = reading->wanted.items[reading->next++] >= entry->start;

    // A mapping that grows between two reads can come twice.
    if (is_wanted || takes_all) {
        while (reading->found.count &&
               reading->found.items[reading->found.count - 1].start >= entry->start)
            reading->found.count--;
        if (reading->found.count) {
            struct layout_mapping *last = &reading->found.items[reading->found.count - 1];
            last->end = MIN(last->end, entry->start);
        }
        vec_push(&reading->found,
                 (struct layout_mapping){entry->start, entry->end, entry->offset,
                                         is_file(entry) ? add_file(reading, entry) : NO_FILE});
    }
    return takes_all || reading->next < reading->wanted.count;
}

static int read_thread(struct reading *reading, pid_t thread, int *maps)
{
    closep(maps);
    *maps = maps_open(thread);
    if (*maps < 0)
        return *maps == -ENOENT ? -ESRCH : *maps;
    reading->layout->thread = thread;
    reading->next = reading->found.count = 0;
    if (reading->method != LAYOUT_QUERY) {
        int result = maps_read(*maps, MAPS_TEXT, false, take_entry, reading);
        return result == 0 && !reading->saw_any ? -ESRCH : result;
    }

    struct maps_answer answer;
    int result;
    do
        result = maps_query(*maps, reading->wanted.items[reading->next], MAPS_OR_NEXT, &answer);
    while (result == 0 && take_entry(reading, &answer.entry));
    return result == -ENOENT ? 0 : result == -ENOTTY ? -EOPNOTSUPP : result;
}

// Once the main thread has exited, only the others show the mappings.
static int read_process(struct reading *reading, int *maps)
{
    int result = read_thread(reading, reading->layout->pid, maps);
    if (result != -ESRCH)
        return result;
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/task", reading->layout->pid);
    CLEANUP(closedirp) DIR *threads = opendir(path);
    for (struct dirent *entry; result == -ESRCH && threads && (entry = readdir(threads));) {
        if (*entry->d_name != '.')
            result = read_thread(reading, atoi(entry->d_name), maps);
    }
    return result;
}

static int compare_addresses(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static bool contradicts_layout(const struct reading *reading)
{
    VEC_FOREACH (mapping, &reading->found) {
        if (find_overlap(reading->layout, mapping->start, mapping->end - 1))
            return true;
    }
    return false;
}

static void merge_found(const struct reading *reading)
{
    struct layout *layout = reading->layout;
    size_t old = layout->mappings.count, added = reading->found.count;
    vec_reserve(&layout->mappings, added);
    layout->mappings.count += added;
    for (struct layout_mapping *items = layout->mappings.items; added;) {
        if (old && items[old - 1].start > reading->found.items[added - 1].start) {
            old--;
            items[old + added] = items[old];
        } else {
            added--;
            items[old + added] = reading->found.items[added];
        }
    }
}

int layout_cover(struct layout *layout, enum layout_method method, const uint64_t *addresses,
                 size_t count, int *maps)
{
    struct reading reading = {.layout = layout, .method = method};
    for (size_t i = 0; i < count; i++) {
        if (!layout_find(layout, addresses[i]))
            vec_push(&reading.wanted, addresses[i]);
    }
    if (!reading.wanted.count)
        return 0;

    reading.time = clock_realtime();
    if (method == LAYOUT_WHOLE_TEXT)
        layout_clear(layout);
    vec_sort(&reading.wanted, compare_addresses);
    int result = read_process(&reading, maps);
    bool starts_afresh =
        result == 0 && (layout->mappings.count > MAX_KEPT_MAPPINGS || contradicts_layout(&reading));
    if (result < 0 || starts_afresh)
        layout_clear(layout);
    else
        merge_found(&reading);
    vec_free(&reading.wanted);
    vec_free(&reading.found);
    return starts_afresh ? layout_cover(layout, method, addresses, count, maps) : result;
}
