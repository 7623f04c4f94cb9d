#include "symbol/kernel_modules.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

// A pin's top two bits are 10, which no kernel address and no pin of JITed code has.
#define PIN_SHIFT 62
#define PIN_MARK 2ULL
#define INSTANCE_MASK ((1U << (PIN_SHIFT - 32)) - 1)
// A module is announced only once it has started up, which can take long.
#define MAX_LISTING_AGE (10 * SECOND)

struct watched_module {
    struct kernel_module module;
    uint64_t known_since;
    bool is_sampled;
};

struct module_watch {
    char *root;
    int event_count_file;               // or -1
    VEC(struct watched_module) modules; // by address
    long event_count;
    uint64_t listed_at, checked_at;
    bool has_news;
};

// The folder of a module in sysfs has a new inode number each time.
static uint32_t instance_of(const char *root, const struct kernel_module *module)
{
    AUTO_FREE char *path = xasprintf("%s/sys/module/%s", root, module->name);
    struct stat status;
    uint64_t seed = module->start + (stat(path, &status) == 0 ? status.st_ino : 0);
    return XXH3_64bits_withSeed(module->name, strlen(module->name), seed) & INSTANCE_MASK;
}

static int compare_modules(const void *left, const void *right)
{
    const struct kernel_module *a = left, *b = right;
    return COMPARE(a->start, b->start);
}

kernel_module_list kernel_modules_list(const char *root)
{
    AUTO_FREE char *path = xasprintf("%s/proc/modules", root);
    CLEANUP(fclosep) FILE *file = fopen(path, "re");
    AUTO_FREE char *text = NULL;
    size_t capacity = 0;
    kernel_module_list listed = {0};
    while (file && getline(&text, &capacity, file) > 0) {
        struct kernel_module module = {0};
        char state[16];
        int fields = sscanf(text, "%63s %" SCNu64 " %*s %*s %15s %" SCNx64, module.name,
                            &module.size, state, &module.start);
        // The end of one that is unloading may have been announced already.
        if (fields != 4 || !module.start || text_equal(state, "Unloading"))
            continue;
        module.instance = instance_of(root, &module);
        vec_push(&listed, module);
    }
    vec_sort(&listed, compare_modules);
    return listed;
}

static struct watched_module *find(const struct module_watch *watch, uint64_t address)
{
    struct watched_module *items = watch->modules.items;
    size_t before = COUNT_LEADING(i, watch->modules.count, items[i].module.start <= address);
    struct watched_module *nearest = before ? &items[before - 1] : NULL;
    return nearest && address - nearest->module.start < nearest->module.size ? nearest : NULL;
}

// Each module that comes or goes raises the count of uevents, which is far cheaper to read.
static void look(struct module_watch *watch)
{
    long event_count = -1;
    watch->checked_at = clock_monotonic();
    fd_read_number(watch->event_count_file, &event_count);
    if (event_count >= 0 && event_count == watch->event_count &&
        watch->checked_at - watch->listed_at < MAX_LISTING_AGE)
        return;
    AUTO_FREE kernel_module_list listed = kernel_modules_list(watch->root);
    watch->event_count = event_count;
    watch->listed_at = clock_monotonic();
    __typeof__(watch->modules) modules = {0};
    VEC_FOREACH (module, &listed) {
        const struct watched_module *known = find(watch, module->start);
        struct watched_module new_one = {.module = *module, .known_since = watch->listed_at};
        vec_push(&modules, known && known->module.instance == module->instance ? *known : new_one);
    }
    vec_free(&watch->modules);
    watch->modules = modules;
}

struct module_watch *module_watch_new(const char *root)
{
    struct module_watch *watch = NEW(struct module_watch);
    watch->root = xstrdup(root);
    AUTO_FREE char *path = xasprintf("%s/sys/kernel/uevent_seqnum", root);
    watch->event_count_file = open(path, O_RDONLY | O_CLOEXEC);
    watch->event_count = -1;
    look(watch);
    return watch;
}

void module_watch_free(struct module_watch *watch)
{
    vec_free(&watch->modules);
    closep(&watch->event_count_file);
    free(watch->root);
    free(watch);
}

uint64_t module_watch_pin(struct module_watch *watch, uint64_t address, uint64_t time)
{
    if (time > watch->checked_at)
        look(watch);
    struct watched_module *found = find(watch, address);
    if (!found || time < found->known_since)
        return address;
    watch->has_news |= !found->is_sampled;
    found->is_sampled = true;
    return PIN_MARK << PIN_SHIFT | (uint64_t)found->module.instance << 32 |
           (uint32_t)(address - found->module.start);
}

bool module_watch_take_news(struct module_watch *watch)
{
    bool had_news = watch->has_news;
    watch->has_news = false;
    return had_news;
}

bool module_pin_split(uint64_t pinned, uint32_t *instance, uint32_t *offset)
{
    *instance = pinned >> 32 & INSTANCE_MASK;
    *offset = (uint32_t)pinned;
    return pinned >> PIN_SHIFT == PIN_MARK;
}
