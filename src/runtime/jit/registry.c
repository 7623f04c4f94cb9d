#include "runtime/jit/registry.h"

// A process may have several JITs, each with its own copy of the lists.
#define MAX_HEADS 16
// Scanning may take about a hundredth of a CPU: these are a hundred times what it costs.
#define DEBT_PER_SCAN (3 * MILLISECOND)
#define DEBT_PER_PAGE (150 * MICROSECOND)
#define DEBT_PER_SORTED_SPAN (10 * MICROSECOND)
#define MAX_DEBT (4 * SECOND)
// More is left for a later sample.
#define BUNDLES_IN_A_TURN 4

// One registration. It holds the names of its spans.
struct part {
    struct registration registration;
    struct listed_part listed;
    size_t memory;
    bool is_present; // in the latest scan
    VEC(struct runtime_function) functions;
};

struct registered_span {
    uint64_t start, end;
    struct part *part;
    size_t function;
};

static void count_memory(struct registry *registry, struct part *part, size_t size)
{
    part->memory += size;
    registry->memory += size;
    *registry->shared_memory += size;
}

static bool has_room(const struct registry *registry)
{
    return registry->memory < MAX_CODE_MAP_MEMORY &&
           *registry->shared_memory < MAX_ALL_CODE_MAPS_MEMORY;
}

static bool free_if_absent(void *value, void *context)
{
    struct part *part = value;
    if (part->is_present)
        return false;
    count_memory(context, part, -part->memory);
    VEC_FOREACH (function, &part->functions)
        free((char *)function->name);
    vec_free(&part->functions);
    free(part);
    return true;
}

static void drop_absent_spans(struct registry *registry, registered_spans *spans)
{
    size_t kept = 0;
    VEC_FOREACH (span, spans) {
        if (span->part->is_present)
            spans->items[kept++] = *span;
        else
            range_set_add(&registry->replaced, span->start, span->end);
    }
    if (kept < spans->count)
        registry->replaced_until = clock_monotonic();
    spans->count = kept;
}

static void keep_only(struct registry *registry, const struct registration *found, size_t count)
{
    U64MAP_FOREACH (slot, &registry->parts)
        ((struct part *)slot->value)->is_present = false;
    for (size_t i = 0; i < count; i++) {
        struct part *part = u64map_get(&registry->parts, found[i].key);
        if (part)
            part->is_present = true;
    }
    drop_absent_spans(registry, &registry->named);
    drop_absent_spans(registry, &registry->described);
    u64map_filter(&registry->parts, free_if_absent, registry);
}

void registry_free(struct registry *registry)
{
    vec_free(&registry->named);
    vec_free(&registry->described);
    keep_only(registry, NULL, 0);
    u64map_free(&registry->parts);
    vec_free(&registry->replaced);
    vec_free(&registry->heads);
}

bool registry_add_head(struct registry *registry, struct list_head head)
{
    VEC_FOREACH (other, &registry->heads) {
        if (other->address == head.address)
            return false;
    }
    if (!head.address || registry->heads.count == MAX_HEADS)
        return false;
    vec_push(&registry->heads, head);
    registry->read_at = 0;
    return true;
}

// The listing is a worker's, so it is not trusted.
static void add_part(struct registry *registry, const struct registration *registration,
                     struct reader *listing)
{
    struct part *part = NEW(struct part);
    part->registration = *registration;
    reader_copy(listing, &part->listed, sizeof(part->listed));
    u64map_put(&registry->parts, registration->key, part);
    count_memory(registry, part, 2 * sizeof(*part));
    struct listed_function listed;
    for (uint64_t i = 0;
         i < part->listed.function_count && reader_copy(listing, &listed, sizeof(listed)); i++) {
        const char *name = reader_string(listing);
        struct registered_span span = {.start = listed.start,
                                       .end = listed.start + listed.size,
                                       .part = part,
                                       .function = part->functions.count};
        if (span.end <= span.start || !has_room(registry))
            continue;
        vec_push(*name ? &registry->named : &registry->described, span);
        count_memory(registry, part, sizeof(span));
        if (!*name)
            continue;
        vec_push(&part->functions, {.name = xstrndup(name, MAX_JIT_NAME)});
        count_memory(registry, part,
                     2 * sizeof(struct runtime_function) + strnlen(name, MAX_JIT_NAME));
    }
}

// Lists some of the registrations that are new, and returns how many of `found` are now done.
static size_t add_bundle(struct registry *registry, struct target *target, uid_t user,
                         const struct registration *found, size_t count)
{
    AUTO_VEC(struct target_range) ranges = {0};
    AUTO_VEC(struct registration) taken = {0};
    CLEANUP(u64map_free) struct u64map keys = {0};
    size_t done = 0, size = 0;
    for (; done < count && taken.count < MAX_TARGET_RANGES; done++) {
        const struct registration *next = &found[done];
        if (u64map_get(&registry->parts, next->key) || u64map_put(&keys, next->key, registry))
            continue;
        if (size + code_part_size(next->size) > MAX_TARGET_READ)
            break;
        size += code_part_size(next->size);
        vec_push(&taken, *next);
    }
    if (!taken.count)
        return done;
    AUTO_BUFFER bundle = {0};
    char *out = memset(buffer_extend(&bundle, size), 0, size);
    VEC_FOREACH (next, &taken) {
        struct code_part part = {
            .kind = registry->kind, .address = next->address, .size = next->size};
        memcpy(out, &part, sizeof(part));
        vec_push(&ranges,
                 {.address = next->address, .size = next->size, .out = out + sizeof(part)});
        out += code_part_size(next->size);
    }
    if (!images_afford(target->images, size, clock_monotonic()) ||
        !target_read_ranges(target, ranges.items, ranges.count))
        return 0;
    struct image *image = images_add(target->images, &bundle);
    bool is_listed = images_list(target->images, image, user);
    struct reader listing = reader_of(image->object.listing.data, image->object.listing.size);
    for (size_t i = 0; is_listed && i < taken.count; i++)
        add_part(registry, &taken.items[i], &listing);
    images_release(target->images, image);
    return is_listed ? done : 0;
}

static int compare_starts(const void *a, const void *b)
{
    return COMPARE(((const struct registered_span *)a)->start,
                   ((const struct registered_span *)b)->start);
}

// Returns whether all were taken.
static bool take_scan(struct registry *registry, struct target *target, uid_t user,
                      const struct registration_scan *scan)
{
    keep_only(registry, scan->found.items, scan->found.count);
    size_t done = 0, more = 1;
    for (size_t i = 0; i < BUNDLES_IN_A_TURN && more && done < scan->found.count; i++) {
        more = has_room(registry) ? add_bundle(registry, target, user, scan->found.items + done,
                                               scan->found.count - done)
                                  : 0;
        done += more;
    }
    vec_sort(&registry->named, compare_starts);
    vec_sort(&registry->described, compare_starts);
    debt_add(&registry->reading,
             (registry->named.count + registry->described.count) * DEBT_PER_SORTED_SPAN,
             clock_monotonic());
    return done == scan->found.count;
}

bool registry_catch_up(struct registry *registry, struct target *target, uid_t user, uint64_t time)
{
    if (registry->read_at >= time || !registry->heads.count)
        return registry->heads.count;
    uint64_t now = clock_monotonic();
    if (debt_exceeds(&registry->reading, MAX_DEBT, now) || !target_may_wait(target))
        return false;
    if (time > registry->replaced_until)
        vec_free(&registry->replaced);
    struct registration_scan scan = {.signature = registry->signature};
    if (registrations_scan(target, registry->kind, &registry->heads, &scan) && !scan.is_unchanged)
        registry->signature = take_scan(registry, target, user, &scan) ? scan.signature : 0;
    vec_free(&scan.found);
    debt_add(&registry->reading, DEBT_PER_SCAN + scan.cost * DEBT_PER_PAGE, now);
    registry->read_at = now;
    return true;
}

static const struct registered_span *find_span(const struct registry *registry,
                                               const registered_spans *spans, uint64_t address,
                                               uint64_t time)
{
    size_t before = COUNT_LEADING(i, spans->count, spans->items[i].start <= address);
    if (!before || address >= spans->items[before - 1].end ||
        (time < registry->replaced_until && range_set_holds(&registry->replaced, address)))
        return NULL;
    return &spans->items[before - 1];
}

struct runtime_function *registry_find_name(const struct registry *registry, uint64_t address,
                                            uint64_t time)
{
    const struct registered_span *span = find_span(registry, &registry->named, address, time);
    return span ? &span->part->functions.items[span->function] : NULL;
}

bool registry_find_unwind_data(const struct registry *registry, uint64_t address, uint64_t time,
                               struct unwind_data *data)
{
    const struct registered_span *span = find_span(registry, &registry->described, address, time);
    if (span)
        *data = (struct unwind_data){.start = span->start,
                                     .end = span->end,
                                     .key = span->part->registration.key,
                                     .position = span->part->listed.eh_frame_position,
                                     .address = span->part->listed.eh_frame_address,
                                     .size = span->part->listed.eh_frame_size};
    return span;
}
