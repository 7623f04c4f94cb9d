#include "symbol/kernel_images.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/intern.h"
#include "base/pacing.h"
#include "base/text.h"

// A host that keeps reloading a busy module must not keep us reading kallsyms: after a few reads
// in a row, one in this time is allowed, which is 0.03% of a CPU.
#define REREAD_INTERVAL (5 * MINUTE)
#define REREAD_BURST 4
// Samples are named at most this long after they were taken.
#define UNLOADED_LIFETIME MINUTE
#define MAX_NOTES_SIZE (64 * KIB)

typedef VEC(struct kernel_image) image_list;

struct kernel_images {
    char *root;
    struct kernel_image core;
    image_list modules;
    struct debt rereads;
};

struct module_symbol {
    uint64_t address;
    uint32_t order;
    const char *name; // "" for data
};

// The kernel lists a module's symbols together, but not by address.
struct module_reading {
    char module[MODULE_NAME_SIZE];
    struct kernel_image *image; // NULL to skip the module
    VEC(struct module_symbol) symbols;
    struct intern names;
};

static void read_build_id(const struct kernel_images *images, struct kernel_image *image)
{
    AUTO_BUFFER notes = {0};
    AUTO_FREE char *path = *image->module ? xasprintf("%s/sys/module/%s/notes/.note.gnu.build-id",
                                                      images->root, image->module)
                                          : xasprintf("%s/sys/kernel/notes", images->root);
    if (file_read_all(AT_FDCWD, path, MAX_NOTES_SIZE, &notes) == 0)
        build_id_from_notes(reader_of(notes.data, notes.size), 4, &image->build_id);
}

static int compare_symbols(const void *left, const void *right)
{
    const struct module_symbol *a = left, *b = right;
    return COMPARE(a->address, b->address) ?: COMPARE(!*a->name, !*b->name)
                                               ?: COMPARE(a->order, b->order);
}

static void finish_module(struct module_reading *reading)
{
    struct kernel_image *image = reading->image;
    if (image) {
        uint64_t last_code = 0, page = getpagesize();
        vec_sort(&reading->symbols, compare_symbols);
        VEC_FOREACH (symbol, &reading->symbols) {
            kallsyms_table_add(&image->functions, symbol->address, symbol->name);
            last_code = *symbol->name ? symbol->address : last_code;
        }
        // The listed size includes data that may lie elsewhere, so the range can cover others'
        // code. The page after the last function's is still the module's, or its guard page.
        if (last_code)
            image->limit = MIN(image->limit, (last_code / page + 2) * page);
    }
    vec_free(&reading->symbols);
    intern_free(&reading->names);
}

static void add_module_symbol(struct kernel_images *images, struct module_reading *reading,
                              const struct kallsyms_line *line)
{
    if (!text_equal(reading->module, line->owner)) {
        finish_module(reading);
        text_copy(reading->module, sizeof(reading->module), line->owner);
        reading->image = NULL;
        VEC_FOREACH (image, &images->modules) {
            if (!image->has_functions && text_equal(image->module, line->owner))
                reading->image = image;
        }
    }
    const struct kernel_image *image = reading->image;
    if (!image || line->address < image->start || line->address >= image->limit)
        return;
    const char *name = line->is_code ? line->name : "";
    name = intern_bytes(&reading->names, intern_add(&reading->names, name, strlen(name)));
    vec_push(&reading->symbols,
             (struct module_symbol){line->address, reading->symbols.count, name});
}

static void add_core_symbol(struct kernel_image *core, const struct kallsyms_line *line)
{
    if (line->name[0] == '_' && text_equal(line->name, "_stext"))
        core->start = line->address;
    else if (line->name[0] == '_' && text_equal(line->name, "_etext"))
        core->limit = line->address;
    else if (line->is_code && !core->limit)
        kallsyms_table_add(&core->functions, line->address, line->name);
}

static void read_symbols(struct kernel_images *images, kernel_stray_fn *on_stray, void *context)
{
    AUTO_FREE char *path = xasprintf("%s/proc/kallsyms", images->root);
    CLEANUP(fclosep) FILE *file = fopen(path, "re");
    struct module_reading reading = {0};
    struct kallsyms_line line;
    char text[2 * KALLSYMS_NAME_SIZE];

    while (file && fgets(text, sizeof(text), file)) {
        if (!kallsyms_parse_line(text, &line))
            continue;
        if (!line.address && text_equal(line.name, "_stext"))
            break; // addresses are hidden
        if (!line.owner) {
            if (!images->core.has_functions)
                add_core_symbol(&images->core, &line);
        } else if (text_equal(line.owner, "bpf") || text_after(line.owner, "__builtin__")) {
            if (on_stray)
                on_stray(context, &line);
        } else {
            add_module_symbol(images, &reading, &line);
        }
    }
    finish_module(&reading);
    images->core.has_functions = true;
    VEC_FOREACH (image, &images->modules) {
        if (!image->has_functions)
            read_build_id(images, image);
        image->has_functions = true;
    }
}

static void free_modules(image_list *modules)
{
    VEC_FOREACH (image, modules)
        kallsyms_table_free(&image->functions);
    vec_free(modules);
}

static struct kernel_image *image_of(const struct kernel_images *images, uint32_t instance)
{
    VEC_FOREACH (image, &images->modules) {
        if (image->instance == instance)
            return image;
    }
    return NULL;
}

void kernel_images_list_modules(struct kernel_images *images)
{
    AUTO_FREE kernel_module_list loaded = kernel_modules_list(images->root);
    image_list kept = {0};
    VEC_FOREACH (module, &loaded) {
        struct kernel_image *known = image_of(images, module->instance);
        struct kernel_image image = {.start = module->start,
                                     .limit = module->start + module->size,
                                     .instance = module->instance};
        text_copy(image.module, sizeof(image.module), module->name);
        if (known) {
            image = *known;
            *known = (struct kernel_image){0};
        }
        vec_push(&kept, image);
    }
    uint64_t now = clock_monotonic();
    VEC_FOREACH (gone, &images->modules) {
        gone->unloaded_at = gone->unloaded_at ?: now;
        if (gone->has_functions && now - gone->unloaded_at < UNLOADED_LIFETIME) {
            vec_push(&kept, *gone);
            *gone = (struct kernel_image){0};
        }
    }
    free_modules(&images->modules);
    images->modules = kept;
}

static bool may_reread(struct kernel_images *images)
{
    uint64_t now = clock_monotonic();
    if (debt_exceeds(&images->rereads, (REREAD_BURST - 1) * REREAD_INTERVAL, now))
        return false;
    debt_add(&images->rereads, REREAD_INTERVAL, now);
    return true;
}

const struct kernel_image *kernel_images_find_module(struct kernel_images *images,
                                                     uint32_t instance)
{
    const struct kernel_image *image = image_of(images, instance);
    if (image && !image->has_functions && may_reread(images))
        read_symbols(images, NULL, NULL);
    return image;
}

const struct kernel_image *kernel_images_core(const struct kernel_images *images)
{
    return images->core.start && images->core.limit ? &images->core : NULL;
}

struct kernel_images *kernel_images_new(const char *root, kernel_stray_fn *on_stray, void *context)
{
    struct kernel_images *images = NEW(struct kernel_images);
    images->root = xstrdup(root);
    read_build_id(images, &images->core);
    kernel_images_list_modules(images);
    read_symbols(images, on_stray, context);
    return images;
}

void kernel_images_free(struct kernel_images *images)
{
    if (!images)
        return;
    kallsyms_table_free(&images->core.functions);
    free_modules(&images->modules);
    free(images->root);
    free(images);
}
