#include "runtime/jit/registered_rules.h"

#include <xxhash.h>

#include "runtime/jit/copies.h"
#include "runtime/jit/files.h"

// Past this many, all are made anew as they are needed.
#define MAX_IMAGES 1024
// As for copies of code, one process may use half of what all may copy.
#define DEBT_PER_BYTE (SECOND / (64 * MIB))
#define MAX_DEBT SECOND

void registered_rules_free(struct registered_rules *rules, struct images *images)
{
    U64MAP_FOREACH (slot, &rules->images)
        images_release(images, slot->value);
    u64map_free(&rules->images);
    free(TAKE_PTR(rules->last));
}

static bool read_data(struct target *target, const struct unwind_data *data, struct open_file *file,
                      void *out)
{
    if (!file)
        return target_read(target, data->position, out, data->size);
    AUTO_BUFFER bytes = {0};
    bool is_deleted;
    if (!jit_file_read(target, file, data->position, data->size, &bytes, &is_deleted) ||
        bytes.size != data->size)
        return false;
    memcpy(out, bytes.data, bytes.size);
    return true;
}

// The image has only zeros for the code, so it outlasts changes to other functions.
static struct image *make_image(struct registered_rules *rules, const struct runtime_sample *sample,
                                const struct unwind_data *data, struct open_file *file,
                                uint64_t window)
{
    struct target *target = sample->target;
    uint64_t now = clock_monotonic(), size = 2 * WINDOW_SIZE + data->size;
    if (!data->size || data->size > MAX_CODE_PART_SIZE ||
        debt_exceeds(&rules->reading, MAX_DEBT, now) || !images_afford(target->images, size, now))
        return NULL;
    debt_add(&rules->reading, size * DEBT_PER_BYTE, now);
    AUTO_BUFFER bytes = {0};
    image_lay_out(&bytes, &(struct image_layout){.arch = sample->input->arch,
                                                 .code_address = window,
                                                 .code_offset = WINDOW_SIZE,
                                                 .code_size = WINDOW_SIZE,
                                                 .eh_frame_address = data->address,
                                                 .eh_frame_size = data->size});
    return read_data(target, data, file, bytes.data + 2 * WINDOW_SIZE)
               ? images_add(target->images, &bytes)
               : NULL;
}

struct cached_rule registered_rules_find(struct registered_rules *rules,
                                         const struct runtime_sample *sample,
                                         const struct unwind_data *data, struct open_file *file,
                                         uint64_t address, uid_t user)
{
    struct images *images = sample->target->images;
    uint64_t window = address - address % WINDOW_SIZE, offset = WINDOW_SIZE + address - window;
    uint64_t key = XXH3_64bits_withSeed(&window, sizeof(window), data->key);
    struct image *image = u64map_get(&rules->images, key);
    const struct rule *rule = image ? images_find_rule(images, image, offset, user).rule : NULL;
    if (!rule && !(image && image->bytes.size) &&
        (image = make_image(rules, sample, data, file, window))) {
        if (rules->images.count == MAX_IMAGES)
            registered_rules_free(rules, images);
        images_release(images, u64map_put(&rules->images, key, image));
        rule = images_find_rule(images, image, offset, user).rule;
    }
    if (!rule || rule->kind != RULE_STEPS)
        return (struct cached_rule){0};
    rules->last = rules->last ?: xcalloc(1, MAX_RULE_SIZE);
    memcpy(rules->last, rule, rule_size(rule));
    rules->last->source = RULE_FROM_CODE;
    return (struct cached_rule){.rule = rules->last};
}
