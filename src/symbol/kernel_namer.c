#include "symbol/kernel_namer.h"

#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "symbol/kernel_images.h"
#include "symbol/kernel_jit.h"

// Where code appears to lie in a profile, whatever KASLR chose. The kernel's is its link address
// on x86-64. Each JITed function has a slot that its symbol's hash picks, so it is the same in
// every profile; the verifier's limit of a million instructions keeps nearly all within a slot.
#define REBASED_KERNEL 0xffffffff81000000ULL
#define REBASED_MODULE 0xffffffffc0000000ULL
#define REBASED_UNKNOWN 0xffffffff80000000ULL
#define REBASED_JIT 0xffff000000000000ULL
#define JIT_SLOT_SIZE (1ULL << 22)
#define JIT_SLOTS (1ULL << 24)

// Of the kernel's own functions that were met lately; then they start afresh.
#define MAX_MET_NAMES 8192

struct kernel_namer {
    enum symbols_level level;
    struct kernel_images *images; // NULL until the first address
    struct intern met_names;      // unpacked, for memos
    uint32_t version;             // of those
    struct module_watch *modules;
    pthread_mutex_t jit_mutex;
    struct kernel_jit *jit;
    uint64_t announced_start, announced_end; // bounds on all code that records told of
};

static atomic_bool has_warned;

void kernel_namer_skip_warning(void)
{
    has_warned = true;
}

// One call of kernel_namer_locate().
struct locating {
    struct kernel_namer *namer;
    struct profile *profile;
    uint32_t core_mapping; // 0 until it is needed
    VEC(uint32_t) twins;   // for each of `met_names`, a location that has it, or 0
    bool has_listed_modules;
};

struct kernel_namer *kernel_namer_new(enum symbols_level level)
{
    struct kernel_namer *namer = NEW(struct kernel_namer);
    namer->level = level;
    namer->version = 1;
    namer->announced_start = UINT64_MAX;
    namer->modules = module_watch_new("");
    namer->jit = kernel_jit_new(level);
    pthread_mutex_init(&namer->jit_mutex, NULL);
    return namer;
}

void kernel_namer_free(struct kernel_namer *namer)
{
    if (!namer)
        return;
    kernel_images_free(namer->images);
    intern_free(&namer->met_names);
    module_watch_free(namer->modules);
    kernel_jit_free(namer->jit);
    pthread_mutex_destroy(&namer->jit_mutex);
    free(namer);
}

void kernel_namer_note_code(struct kernel_namer *namer, const struct kernel_code_change *change)
{
    uint64_t time = clock_realtime() - (clock_monotonic() - change->time);
    if (!change->is_removed) {
        namer->announced_start = MIN(namer->announced_start, change->start);
        namer->announced_end = MAX(namer->announced_end, change->start + change->size);
    }
    LOCK_SCOPE(&namer->jit_mutex);
    kernel_jit_note(namer->jit, change->start, change->size, change->symbol, change->is_removed,
                    time);
}

uint64_t kernel_namer_pin(struct kernel_namer *namer, uint64_t address, uint64_t time)
{
    if (address >= namer->announced_start && address < namer->announced_end) {
        LOCK_SCOPE(&namer->jit_mutex);
        address = kernel_jit_pin(namer->jit, address);
    }
    return module_watch_pin(namer->modules, address, time);
}

bool kernel_namer_take_urgency(struct kernel_namer *namer)
{
    return module_watch_take_news(namer->modules);
}

void kernel_namer_code_changed(struct kernel_namer *namer)
{
    LOCK_SCOPE(&namer->jit_mutex);
    kernel_jit_invalidate(namer->jit);
}

// kallsyms gives no sizes, and seccomp filters lie between BPF programs without a symbol. So only
// a trampoline that has a page to itself can be named from here.
static void note_stray_symbol(void *context, const struct kallsyms_line *symbol)
{
    struct kernel_namer *namer = context;
    if (symbol->address % getpagesize() != 0 || text_after(symbol->name, "bpf_prog_"))
        return;
    LOCK_SCOPE(&namer->jit_mutex);
    kernel_jit_add_earlier(namer->jit, symbol->address, getpagesize(), symbol->name);
}

static uint32_t find_mapping(struct profile *profile, const char *name, uint64_t start,
                             uint64_t size, const struct build_id *build_id)
{
    char hex[2 * MAX_BUILD_ID_SIZE + 1] = "";
    if (build_id)
        text_hex(hex, build_id->bytes, build_id->size);
    string_id filename = profile_add_string(profile, name),
              build = profile_add_string(profile, hex);
    for (uint32_t id = profile->mappings.count; id > 0; id--) {
        const struct profile_mapping *mapping = profile_mapping(profile, id);
        if (mapping->filename == filename && mapping->start == start && mapping->build_id == build)
            return id;
    }
    return profile_add_mapping(profile, (struct profile_mapping){
                                            .start = start,
                                            .limit = start + size,
                                            .filename = filename,
                                            .build_id = build,
                                        });
}

static void name_location(struct profile *profile, uint32_t location, const char *name,
                          const char *symbol, const struct kernel_jit_line *source)
{
    string_id name_id = profile_add_string(profile, name);
    struct profile_function function = {
        .name = name_id,
        .system_name = symbol == name ? name_id : profile_add_string(profile, symbol),
        .filename = profile_add_string(profile, source ? source->file : NULL),
    };
    struct profile_line line = {.function = profile_add_function(profile, function)};
    struct profile_mapping *mapping =
        profile_mapping(profile, profile_location(profile, location)->mapping);
    mapping->has_functions = true;
    if (source) {
        line.line = source->line;
        line.column = source->column;
        mapping->has_filenames = mapping->has_line_numbers = true;
    }
    profile_set_lines(profile, location, &line, 1);
}

static uint32_t locate_in_core(struct locating *call, const struct kernel_image *core,
                               uint64_t address, struct name_memo *memo)
{
    struct kernel_namer *namer = call->namer;
    struct profile *profile = call->profile;
    if (!call->core_mapping)
        call->core_mapping = find_mapping(profile, "[kernel.kallsyms]_stext", REBASED_KERNEL,
                                          core->limit - core->start, &core->build_id);
    uint32_t location =
        profile_add_location(profile, call->core_mapping, address - core->start + REBASED_KERNEL);
    if (memo->version != namer->version) {
        char name[KALLSYMS_NAME_SIZE];
        if (namer->level == SYMBOLS_NONE || !kallsyms_table_find(&core->functions, address, name))
            return location;
        *memo = (struct name_memo){.version = namer->version,
                                   .name = intern_add(&namer->met_names, name, strlen(name))};
    }
    if (memo->name >= call->twins.count)
        vec_pad_with_zeros(&call->twins, intern_count(&namer->met_names));
    uint32_t *twin = &call->twins.items[memo->name];
    if (*twin) {
        profile_share_lines(profile, location, *twin);
    } else {
        const char *name = intern_bytes(&namer->met_names, memo->name);
        name_location(profile, *twin = location, name, name, NULL);
    }
    return location;
}

static uint32_t locate_in_module(const struct kernel_namer *namer, struct profile *profile,
                                 const struct kernel_image *module, uint64_t address)
{
    char name[KALLSYMS_NAME_SIZE];
    snprintf(name, sizeof(name), "[%s]", module->module);
    uint32_t mapping = find_mapping(profile, name, REBASED_MODULE, module->limit - module->start,
                                    &module->build_id);
    uint32_t location =
        profile_add_location(profile, mapping, address - module->start + REBASED_MODULE);
    if (namer->level != SYMBOLS_NONE && kallsyms_table_find(&module->functions, address, name))
        name_location(profile, location, name, name, NULL);
    return location;
}

static uint32_t locate_in_jit(struct kernel_namer *namer, struct profile *profile, uint64_t address)
{
    uint32_t offset;
    LOCK_SCOPE(&namer->jit_mutex);
    kernel_jit_list(namer->jit, &namer->jit_mutex);
    const struct kernel_jit_function *function = kernel_jit_find(namer->jit, address, &offset);
    if (!function)
        return 0;

    const char *symbol = function->symbol;
    uint64_t slot = XXH3_64bits(symbol, strlen(symbol)) % JIT_SLOTS;
    uint32_t mapping = find_mapping(profile, "[bpf]", REBASED_JIT, JIT_SLOTS * JIT_SLOT_SIZE, NULL);
    uint32_t location =
        profile_add_location(profile, mapping, REBASED_JIT + slot * JIT_SLOT_SIZE + offset);
    if (namer->level != SYMBOLS_NONE)
        name_location(profile, location, function->name ?: symbol, symbol,
                      kernel_jit_find_line(function, offset));
    return location;
}

// Returns 0 for an address in no known code.
static uint32_t locate(struct locating *call, uint64_t address, struct name_memo *memo)
{
    struct kernel_namer *namer = call->namer;
    struct profile *profile = call->profile;
    const struct kernel_image *core = kernel_images_core(namer->images), *module = NULL;
    if (!core)
        return 0;
    uint32_t instance, offset;
    if (module_pin_split(address, &instance, &offset)) {
        if (!call->has_listed_modules)
            kernel_images_list_modules(namer->images);
        call->has_listed_modules = true;
        if (!(module = kernel_images_find_module(namer->images, instance)))
            return 0;
        address = module->start + offset;
    }
    // A module's listed size can reach over other code.
    if (address >= core->start && address < core->limit)
        return locate_in_core(call, core, address, memo);
    uint32_t location = locate_in_jit(namer, profile, address);
    if (!location && module && module->has_functions && address < module->limit)
        return locate_in_module(namer, profile, module, address);
    return location;
}

static void expire_removed_code(struct kernel_namer *namer, const struct profile *profile)
{
    LOCK_SCOPE(&namer->jit_mutex);
    kernel_jit_expire(namer->jit, profile->time_nanos);
}

void kernel_namer_locate(struct kernel_namer *namer, struct profile *profile,
                         const uint64_t *addresses, struct name_memo *memos, uint32_t *locations,
                         size_t count)
{
    if (count && !namer->images) {
        namer->images = kernel_images_new("", note_stray_symbol, namer);
        if (!kernel_images_core(namer->images) && !atomic_exchange(&has_warned, true))
            log_message("kernel frames have no names: /proc/kallsyms hides its addresses (set "
                        "kernel.kptr_restrict to 1, and run as root or grant CAP_SYSLOG)");
    }
    expire_removed_code(namer, profile);
    if (intern_count(&namer->met_names) > MAX_MET_NAMES) {
        intern_free(&namer->met_names);
        namer->version = namer->version % UINT32_MAX + 1;
    }

    // Nothing is known to rebase an unknown address by, so all of them become one.
    uint32_t unknown = 0;
    struct locating call = {.namer = namer, .profile = profile};
    for (size_t i = 0; i < count; i++) {
        locations[i] = locate(&call, addresses[i], &memos[i]);
        if (!locations[i] && !unknown) {
            uint32_t mapping = find_mapping(profile, "[kernel]", REBASED_UNKNOWN, 1, NULL);
            unknown = profile_add_location(profile, mapping, REBASED_UNKNOWN);
        }
        locations[i] = locations[i] ?: unknown;
    }
    vec_free(&call.twins);
}
