#include "runtime/dotnet/code_cache.h"

#include "base/clock.h"
#include "base/text.h"
#include "runtime/dotnet/assembly.h"
#include "runtime/dotnet/methods.h"

// Some 15,000 methods. Past this, those go that were not used since the last time.
#define MAX_MEMORY (4 * MIB)
// Nothing can be dropped during a walk.
#define MAX_MEMORY_IN_WALK (2 * MAX_MEMORY)
#define MAX_MISSES 1024
// One errand reads up to so many callers, and stops after about 10 ms of work.
#define MAX_WANTED 64
#define MAX_WORK 4096
// As for a JVM, a process gets only so many reads a second, and can save up for its start.
#define DEBT_PER_WORK (SECOND / 100000)
#define MAX_DEBT (10 * SECOND)
// Where the runtime puts code, unless it is told to leave that writable.
#define RUNTIME_MEMORY "/memfd:doublemapper"

struct reading {
    struct clr *clr;
    enum address_origin origin; // of the first
    size_t count;
    uint64_t addresses[MAX_WANTED];
    struct managed_code *codes[MAX_WANTED];
};

size_t code_cache_memory(const struct code_cache *cache)
{
    const struct clr *clr = cache->clr;
    return cache->memory +
           (clr ? clr->pdb_memory + clr->assemblies.count * sizeof(struct assembly) : 0);
}

// The sections stay, as they tell where other code was before.
void code_cache_forget(struct code_cache *cache)
{
    VEC_FOREACH (entry, &cache->entries)
        managed_code_free(entry->code);
    VEC_FOREACH (code, &cache->retired)
        managed_code_free(*code);
    vec_free(&cache->entries);
    vec_free(&cache->retired);
    u64map_free(&cache->misses);
    cache->memory = 0;
    if (cache->clr)
        methods_forget(cache->clr);
}

void code_cache_free(struct code_cache *cache)
{
    code_cache_forget(cache);
    clr_free(cache->clr);
}

static size_t position_of(const struct code_cache *cache, uint64_t address)
{
    return COUNT_LEADING(i, cache->entries.count, cache->entries.items[i].end <= address);
}

static struct managed_code *code_at(const struct code_cache *cache, uint64_t address)
{
    size_t position = position_of(cache, address);
    struct managed_code *code =
        position < cache->entries.count ? cache->entries.items[position].code : NULL;
    return code && code->start <= address ? code : NULL;
}

static bool is_remapped(const struct managed_code *code, const struct mapping *mapping)
{
    return code->life != LIVES_FOREVER && (!mapping || mapping->mapped_at > code->known_from);
}

static bool needs_reading(const struct managed_code *code, const struct mapping *mapping,
                          uint64_t time)
{
    return !code || is_remapped(code, mapping) ||
           (code->life == LIVES_ALONE && time > MAX(code->known_until, code->known_from));
}

static bool was_missed(const struct code_cache *cache, uint64_t address, uint64_t time)
{
    return (uintptr_t)u64map_get(&cache->misses, address) > time;
}

static bool is_still_there(const struct managed_code *old, const struct managed_code *code)
{
    return old->life == LIVES_ALONE && code->life == LIVES_ALONE && old->start == code->start &&
           old->end == code->end && old->freed_bytes == code->freed_bytes &&
           text_equal(old->function.name, code->function.name);
}

static void add_code(struct code_cache *cache, struct managed_code *code,
                     const struct mapping *mapping)
{
    struct managed_code *old = code_at(cache, code->start);
    if (old && is_still_there(old, code) && !is_remapped(old, mapping)) {
        old->known_until = code->known_until;
        managed_code_free(code);
        return;
    }
    size_t first = position_of(cache, code->start), last = first;
    for (; last < cache->entries.count && cache->entries.items[last].code->start < code->end;
         last++)
        vec_push(&cache->retired, cache->entries.items[last].code);
    vec_splice(&cache->entries, first, last - first, (&(struct code_entry){code->end, code}), 1);
    cache->memory += managed_code_memory(code);
}

static void read_now(void *data)
{
    struct reading *reading = data;
    for (size_t i = 0; i < reading->count && reading->clr->remote.work < MAX_WORK; i++)
        reading->codes[i] = clr_read_code(reading->clr, reading->addresses[i],
                                          i ? ADDRESS_GUESSED : reading->origin);
}

static void free_reading(void *data)
{
    struct reading *reading = data;
    for (size_t i = 0; i < reading->count; i++)
        managed_code_free(reading->codes[i]);
    clr_free(reading->clr);
    free(reading);
}

static bool is_wanted(const struct reading *reading, uint64_t address)
{
    for (size_t i = 0; i < reading->count; i++) {
        if (reading->addresses[i] == address)
            return true;
    }
    return false;
}

// Most methods keep a frame pointer, so one errand can read nearly all that a stack lacks.
static void want_callers(const struct code_cache *cache, const struct runtime_sample *sample,
                         const struct frame_state *state, struct reading *reading)
{
    const size_t word = sizeof(uint64_t);
    uint64_t time = sample->sample->record->time, fp, next, pc;
    if (!registers_get(&state->registers, state->arch->fp, &fp))
        return;
    for (; reading->count < MAX_WANTED &&
           stack_memory_read(state->memory, fp, word, &next) == STACK_WHOLE && next > fp &&
           stack_memory_read(state->memory, fp + word, word, &pc) == STACK_WHOLE;
         fp = next) {
        uint64_t address = (pc & state->arch->address_mask) - 1;
        const struct mapping *mapping = address_space_find(sample->input->space, address);
        if (may_hold_managed_code(sample, mapping) && !code_at(cache, address) &&
            !was_missed(cache, address, time) && !is_wanted(reading, address))
            reading->addresses[reading->count++] = address;
    }
}

// It may lie where a heap was freed that profd never saw.
static void date_lasting_code(struct managed_code *code, const struct runtime_sample *sample,
                              uint64_t address)
{
    if (code->life != LIVES_FOREVER || sample->sample->record->time > code->section_found_at)
        return;
    uint64_t remapped_at = target_remapped_at(sample->target, address);
    code->known_from = MAX(code->known_from, remapped_at);
}

static void read_code(struct code_cache *cache, const struct runtime_sample *sample,
                      const struct unwind_frame *frame, const struct frame_state *state)
{
    const struct process *process = sample->target->process;
    if (debt_exceeds(&cache->reading, MAX_DEBT, clock_monotonic()))
        return;
    struct reading *reading = NEW(struct reading);
    // An errand that is given up runs on, so it must own all that it uses.
    reading->clr = TAKE_PTR(cache->clr) ?: xmemdup(&cache->blank, sizeof(cache->blank));
    reading->clr->remote = (struct remote){.thread = process->thread, .pid = process->pid};
    reading->origin = text_after(frame->mapping->backing->path, RUNTIME_MEMORY) ? ADDRESS_OF_RUNTIME
                                                                                : ADDRESS_HAS_RUN;
    reading->addresses[reading->count++] = frame->address;
    want_callers(cache, sample, state, reading);
    if (!target_run(sample->target, read_now, free_reading, reading))
        return;
    cache->clr = reading->clr;
    debt_add(&cache->reading, cache->clr->remote.work * DEBT_PER_WORK, clock_monotonic());
    for (size_t i = 0; i < reading->count; i++) {
        if (!reading->codes[i])
            continue;
        date_lasting_code(reading->codes[i], sample, reading->addresses[i]);
        add_code(cache, reading->codes[i],
                 address_space_find(sample->input->space, reading->addresses[i]));
    }
    free(reading);
}

static void note_miss(struct code_cache *cache, uint64_t address)
{
    if (cache->misses.count == MAX_MISSES)
        u64map_free(&cache->misses);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the map holds only pointers
    u64map_put(&cache->misses, address, (void *)clock_monotonic());
}

// All stubs have one name, so it is enough that the sample's own bytes are still there.
static bool has_leaf_code(const struct runtime_sample *sample, const struct unwind_frame *frame)
{
    uint8_t bytes[LEAF_CODE_SIZE];
    return frame == sample->stack->frames &&
           target_read(sample->target, frame->address - frame->address % sizeof(bytes), bytes,
                       sizeof(bytes)) &&
           memcmp(bytes, sample->sample->record->leaf_code, sizeof(bytes)) == 0;
}

struct managed_code *code_cache_find(struct code_cache *cache, const struct runtime_sample *sample,
                                     const struct unwind_frame *frame,
                                     const struct frame_state *state)
{
    uint64_t time = sample->sample->record->time;
    struct managed_code *code = code_at(cache, frame->address);
    if (needs_reading(code, frame->mapping, time)) {
        if (cache->memory > MAX_MEMORY_IN_WALK || was_missed(cache, frame->address, time) ||
            !target_may_wait(sample->target))
            return NULL;
        read_code(cache, sample, frame, state);
        code = code_at(cache, frame->address);
        if (needs_reading(code, frame->mapping, time)) {
            note_miss(cache, frame->address);
            return NULL;
        }
    }
    code->was_used = true;
    bool is_certain =
        time >= code->known_from || (!code->unwind_data.count && has_leaf_code(sample, frame));
    return is_certain ? code : NULL;
}

void code_cache_end_sample(struct code_cache *cache)
{
    VEC_FOREACH (code, &cache->retired) {
        cache->memory -= managed_code_memory(*code);
        managed_code_free(*code);
    }
    cache->retired.count = 0;
    // The second round takes all, if most were in use.
    for (size_t limit = MAX_MEMORY; cache->memory > limit; limit = MAX_MEMORY / 4 * 3) {
        size_t kept = 0;
        cache->memory = 0;
        VEC_FOREACH (entry, &cache->entries) {
            if (!entry->code->was_used) {
                managed_code_free(entry->code);
                continue;
            }
            entry->code->was_used = false;
            cache->memory += managed_code_memory(entry->code);
            cache->entries.items[kept++] = *entry;
        }
        cache->entries.count = kept;
    }
}
