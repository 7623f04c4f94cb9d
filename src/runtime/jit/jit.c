// The code of any JIT: rules from the code itself or from what the JIT has registered, and names
// from its perf map, its jitdump or what it has told debuggers.
#include "runtime/jit/copies.h"
#include "runtime/jit/listings.h"
#include "runtime/jit/registered_rules.h"

// A file is looked up for just one list, and one with a JIT in it may have its own unwinder.
#define UNWINDER_SYMBOLS                                                                           \
    "__register_frame", "_ZN9libunwind13DwarfFDECacheINS_17LocalAddressSpaceEE11_bufferUsedE",     \
        "unseen_objects", "seen_objects", "registered_frames", NULL
enum {
    REGISTER_FRAME,
    MIDDLE_OF_CACHE,
    FIRST_LIBGCC_LIST
};
static const char *const debugger_symbols[] = {"__jit_debug_descriptor", UNWINDER_SYMBOLS};
static const char *const unwinder_symbols[] = {UNWINDER_SYMBOLS};
static const char *const *const helpers[] = {debugger_symbols, unwinder_symbols, NULL};

struct jit {
    struct images *images;
    struct jit_listings *listings;
    struct code_copies *copies; // NULL while a runtime's own steps have sufficed
    struct registry objects, frames;
    struct registered_rules rules;
};

static void *attach(const struct runtime_sample *sample, UNUSED const struct runtime_image *image)
{
    struct jit *jit = NEW(struct jit);
    size_t *memory = sample->target->jit_memory;
    *jit = (struct jit){.images = sample->target->images,
                        .listings = jit_listings_new(sample),
                        .objects = {.kind = CODE_PART_OBJECT, .shared_memory = memory},
                        .frames = {.kind = CODE_PART_EH_FRAME, .shared_memory = memory}};
    return jit;
}

static void detach(void *state)
{
    struct jit *jit = state;
    jit_listings_free(jit->listings);
    code_copies_free(jit->copies);
    registry_free(&jit->objects);
    registry_free(&jit->frames);
    registered_rules_free(&jit->rules, jit->images);
    free(jit);
}

static bool add_unwinder(struct registry *frames, const struct runtime_image *image)
{
    const struct symbol_lookup *lookup = image->lookup;
    const size_t word = sizeof(uint64_t);
    if (image->symbols[REGISTER_FRAME].address && lookup->data_size <= MAX_HEAD_SIZE)
        return registry_add_head(frames,
                                 (struct list_head){.address = lookup->data_address + image->bias,
                                                    .size = lookup->data_size,
                                                    .initialized_size = lookup->initialized_size});
    uint64_t cache = runtime_image_address(image, MIDDLE_OF_CACHE);
    bool is_news =
        cache && registry_add_head(frames, (struct list_head){.address = cache - word,
                                                              .size = 3 * word,
                                                              .initialized_size = 3 * word});
    for (size_t i = FIRST_LIBGCC_LIST; unwinder_symbols[i]; i++)
        is_news |= registry_add_head(
            frames, (struct list_head){.address = runtime_image_address(image, i), .size = word});
    return is_news;
}

static bool add_helper(void *state, size_t list, const struct runtime_image *image)
{
    struct jit *jit = state;
    if (helpers[list] == unwinder_symbols)
        return add_unwinder(&jit->frames, image);
    struct runtime_image unwinder = *image;
    unwinder.symbols++;
    bool is_news = add_unwinder(&jit->frames, &unwinder);
    struct list_head descriptor = {.address = runtime_image_address(image, 0)};
    return registry_add_head(&jit->objects, descriptor) || is_news;
}

// A list that was read after the code had last changed still holds, but may have grown since.
static bool find_registered(struct jit *jit, struct registry *registry,
                            const struct runtime_sample *sample, uint64_t address,
                            struct unwind_data *data)
{
    uint64_t time = sample->sample->record->time;
    uid_t user = jit_listings_user(jit->listings);
    if (registry_find_unwind_data(registry, address, time, data)) {
        uint64_t since =
            code_copies_steady_since(jit->copies, sample, address, data->start, data->end);
        if (!since || since <= registry->read_at)
            return since;
    }
    return registry_catch_up(registry, sample->target, user, time) &&
           registry_find_unwind_data(registry, address, time, data);
}

static struct cached_rule find_registered_rule(struct jit *jit, const struct runtime_sample *sample,
                                               uint64_t address)
{
    struct unwind_data data;
    struct open_file *file = jit_listings_catch_up(jit->listings, sample)
                                 ? jit_listings_find_unwind_data(jit->listings, address, &data)
                                 : NULL;
    if ((!file && !find_registered(jit, &jit->frames, sample, address, &data) &&
         !find_registered(jit, &jit->objects, sample, address, &data)) ||
        !code_copies_steady_since(jit->copies, sample, address, data.start, data.end))
        return (struct cached_rule){0};
    return registered_rules_find(&jit->rules, sample, &data, file, address,
                                 jit_listings_user(jit->listings));
}

static struct cached_rule find_rule(void *state, const struct runtime_sample *sample,
                                    uint64_t address, uint64_t view)
{
    struct jit *jit = state;
    jit->copies = jit->copies ?: code_copies_new(jit->images);
    struct cached_rule found = code_copies_find(
        jit->copies, sample, address, view ?: RULE_VIEW_DERIVED, jit_listings_user(jit->listings));
    // A JIT's unwind data is seldom put to the test, and may be false. So it comes second.
    return view || (found.rule && found.rule->kind != RULE_NONE)
               ? found
               : find_registered_rule(jit, sample, address);
}

static bool review(void *state, const struct runtime_sample *sample)
{
    const struct jit *jit = state;
    return jit->copies && code_copies_review(jit->copies, sample);
}

static struct runtime_function *find_name(struct jit *jit, const struct runtime_sample *sample,
                                          uint64_t address)
{
    uint64_t time = sample->sample->record->time;
    struct runtime_function *function = jit_listings_find_name(jit->listings, address);
    if (!function &&
        registry_catch_up(&jit->objects, sample->target, jit_listings_user(jit->listings), time))
        function = registry_find_name(&jit->objects, address, time);
    return function;
}

static void rewrite(void *state, const struct runtime_sample *sample, struct stack_edits *edits)
{
    struct jit *jit = state;
    bool is_current = false;
    for (size_t i = 0; i < sample->stack->depth; i++) {
        const struct unwind_frame *frame = &sample->stack->frames[i];
        if (!mapping_is_generated(frame->mapping) || stack_edits_has_replaced(edits, i))
            continue;
        if (!is_current && !jit_listings_catch_up(jit->listings, sample) &&
            !jit->objects.heads.count)
            return;
        is_current = true;
        struct runtime_frame named = {find_name(jit, sample, frame->address), 0};
        if (named.function)
            stack_edits_replace(edits, i, frame_table_add(edits->table, &named, 1));
    }
}

const struct runtime jit_runtime = {
    .name = "other JITs",
    .supported =
        "whole stacks; names from /tmp/perf-PID.map, jitdump files and GDB's JIT interface",
    .attach = attach,
    .detach = detach,
    .helpers = helpers,
    .add_helper = add_helper,
    .find_rule = find_rule,
    .review = review,
    .rewrite = rewrite,
};
