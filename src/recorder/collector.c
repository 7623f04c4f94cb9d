#include "recorder/collector.h"

#include <poll.h>

#include "base/clock.h"
#include "base/file.h"
#include "process/file_finder.h"
#include "recorder/listing.h"
#include "recorder/open_samples.h"
#include "recorder/process_notes.h"
#include "recorder/tracker.h"
#include "unwind/unwinder.h"
#include "worker/client/rule_source.h"

#define RIPE_BATCH_MEMORY MIB
#define RIPE_BATCH_REGIONS 128
// A batch grows past ripe only while naming is stuck. Each region may hold a descriptor.
#define MAX_BATCH_MEMORY (16 * MIB)
#define MAX_BATCH_REGIONS 4096
#define MAX_EARLY_LOOKS 64
#define MAX_PREFETCH_SIZE (24 * KIB)
#define CACHE_LINE_SIZE 64
#define SWEEP_PERIOD SECOND

// What has come of one source's samples.
struct tally {
    struct batch *batch; // NULL if the kind is not recorded
    struct open_samples open;
    size_t carried_memory, carried_regions; // what open samples brought into the batch
};

struct collector {
    struct tracker tracker;
    struct file_finder *files;
    struct inbox *inbox;
    struct rule_source *rules;
    struct runtime_host runtime_host;
    struct heap_plans heap_plans;
    size_t jit_memory;
    struct listing *listing;
    struct kernel_namer *kernel_namer;
    string_list excluded_comms;
    kind_set kinds, shed_kinds;
    struct tally tallies[KIND_COUNT];
    uint64_t drained_at;
    struct recorder_counts counts;
    uint64_t next_sweep;
    bool awaits_exec; // until then, the command is still a copy of profd

    // The sample in hand.
    struct process *process;
    const struct sample *sample;
    struct user_stack stack;
    struct stack_edits edits;
};

static struct object *open_file(void *context, struct mapping *mapping)
{
    struct collector *collector = context;
    return file_finder_open(collector->files, collector->process, mapping,
                            collector->sample->record->time);
}

static struct rule_place place_of(const struct collector *collector, const struct mapping *mapping)
{
    struct rule_place place = {.object = mapping->object,
                               .path = mapping->backing->path,
                               .pid = collector->process->pid,
                               .code_start = mapping->start,
                               .code_size = mapping->end - mapping->start,
                               .code_offset = mapping->offset};
    const struct sample_record *record = collector->sample->record;
    if (!(record->flags & SAMPLE_COMPAT)) {
        place.words = (const void *)collector->sample->stack;
        place.word_count = record->parts[0].chunks * STACK_CHUNK_SIZE / sizeof(*place.words);
        place.address_mask = arch_of_task(false)->address_mask;
    }
    return place;
}

static void note_letter(void *awaited, uint64_t ticket)
{
    if (*(uint64_t *)awaited == ticket)
        *(uint64_t *)awaited = 0;
}

static void await_letter(struct collector *collector, uint64_t ticket)
{
    while (ticket) {
        uint64_t due = errand_runner_tend(collector->tracker.errands);
        poll(&(struct pollfd){.fd = inbox_fd(collector->inbox), .events = POLLIN}, 1,
             clock_poll_timeout(MIN(due, clock_monotonic() + SECOND)));
        inbox_deliver(collector->inbox, note_letter, &ticket);
    }
}

static void examine(void *context, struct mapping *mapping)
{
    struct collector *collector = context;
    struct rule_place place = place_of(collector, mapping);
    await_letter(collector, rule_source_examine(collector->rules, &place));
}

struct collector *collector_new(const struct recorder_settings *settings,
                                struct kernel_namer *kernel_namer, struct error *error)
{
    AUTO_FREE char *symbol_groups = runtimes_symbol_groups();
    struct rule_source_options options = {.inbox = inbox_new(error),
                                          .debug_dirs = &settings->debug_dirs,
                                          .symbol_groups = symbol_groups,
                                          .scale = recorder_cache_scale(settings)};
    struct rule_source *rules = options.inbox ? rule_source_new(&options, error) : NULL;
    if (!rules) {
        inbox_free(options.inbox);
        return NULL;
    }
    struct collector *collector = NEW(struct collector);
    collector->inbox = options.inbox;
    collector->rules = rules;
    collector->awaits_exec = settings->is_command_held;
    collector->tracker = (struct tracker){
        .processes = process_table_new(process_notes_free),
        .errands = errand_runner_new(collector->inbox),
        .source = settings->maps,
    };
    collector->files = file_finder_new(collector->tracker.processes, collector->tracker.errands);
    collector->runtime_host = (struct runtime_host){
        collector->tracker.errands, open_file, examine, collector, &collector->heap_plans,
        &collector->jit_memory};
    collector->heap_plans.map = -1;
    collector->listing = listing_new(settings, kernel_namer, collector->tracker.errands);
    collector->kernel_namer = kernel_namer;
    collector->kinds = settings->kinds;
    FOR_EACH_KIND (kind, collector->kinds)
        collector->tallies[kind].batch = listing_new_batch(collector->listing);
    VEC_FOREACH (pattern, &settings->excluded_comms)
        vec_push(&collector->excluded_comms, xstrdup(*pattern));
    return collector;
}

void collector_free(struct collector *collector)
{
    if (!collector)
        return;
    FOR_EACH_KIND (kind, collector->kinds) {
        open_samples_free(&collector->tallies[kind].open);
        batch_free(collector->tallies[kind].batch);
    }
    process_table_free(collector->tracker.processes);
    file_finder_free(collector->files);
    errand_runner_free(collector->tracker.errands);
    rule_source_free(collector->rules);
    inbox_free(collector->inbox);
    vec_free(&collector->edits.list);
    closep(&collector->heap_plans.map);
    listing_free(collector->listing);
    string_list_free(&collector->excluded_comms);
    free(collector);
}

static struct cached_rule find_rule(void *context, struct mapping *mapping, uint64_t offset)
{
    struct collector *collector = context;
    struct object *object = open_file(collector, mapping);
    if (!object)
        return (struct cached_rule){0};
    struct cached_rule found = rule_source_cached(collector->rules, object, offset);
    if (found.rule)
        return found;
    struct rule_place place = place_of(collector, mapping);
    await_letter(collector, rule_source_request(collector->rules, &place, offset));
    return rule_source_cached(collector->rules, object, offset);
}

// A 32-bit vdso can be read only from a live process, which may be gone by its first sample there.
static void open_vdso(struct collector *collector)
{
    size_t count;
    struct mapping *mappings = address_space_mappings(collector->process->space, &count);
    for (size_t i = 0; i < count; i++) {
        if (mappings[i].backing->kind == BACKING_VDSO)
            open_file(collector, &mappings[i]);
    }
}

// Most likely another CPU wrote the copy, and the walk would wait for it one frame at a time.
static void prefetch_stack(const struct sample *sample)
{
    size_t size = MIN(sample->record->parts[0].chunks * STACK_CHUNK_SIZE, MAX_PREFETCH_SIZE);
    for (size_t i = 0; i < size; i += CACHE_LINE_SIZE)
        __builtin_prefetch(sample->stack + i, 0, 2);
}

static void unwind_user_side(struct collector *collector, const struct sample *sample)
{
    const struct sample_record *record = sample->record;
    struct process *process = collector->process;
    struct unwind_input input = {
        .arch = arch_of_task(record->flags & SAMPLE_COMPAT),
        .memory = {.parts = {record->parts[0], record->parts[1]},
                   .parked = {record->parked[0], record->parked[1]},
                   .chunks = sample->stack,
                   .missing_chunks = record->missing_chunks,
                   .links = sample->links,
                   .link_count = record->link_count},
        .start_stack = record->start_stack,
        .space = process->space,
        .find_rule = find_rule,
        .context = collector,
    };
    collector->edits.table =
        location_table_runtime_frames(collector->tallies[sample->source].batch->locations);
    collector->edits.list.count = 0;
    collector->edits.is_cut = false;
    collector->stack.depth = 0;
    collector->stack.ending = record->flags & SAMPLE_HAS_USER ? STACK_NO_RULE : STACK_WHOLE;
    if (!(record->flags & SAMPLE_HAS_USER) || !input.arch)
        return;
    prefetch_stack(sample);
    input.entry = input.arch->load_registers(record->registers, &input.registers);
    struct process_notes *notes = process->notes;
    if (!notes->runtimes && record->flags & SAMPLE_COMPAT)
        open_vdso(collector);
    if (!notes->runtimes)
        notes->runtimes = runtimes_new(&collector->runtime_host, process);
    runtimes_unwind(notes->runtimes, sample, &input, &collector->stack);
    if (collector->stack.ending == STACK_NO_MAPPING &&
        tracker_reread(&collector->tracker, process, record->time)) {
        input.space = process->space;
        runtimes_unwind(notes->runtimes, sample, &input, &collector->stack);
    }
    runtimes_rewrite(notes->runtimes, sample, &input, &collector->stack, &collector->edits);
    if (collector->edits.is_cut && collector->stack.ending == STACK_WHOLE)
        collector->stack.ending = STACK_BEYOND_COPY;
}

// A first sample in the dynamic loader tells nothing of the runtime that is about to start.
static void await_program(struct collector *collector, struct process_notes *notes)
{
    const struct user_stack *stack = &collector->stack;
    if (notes->early_looks == MAX_EARLY_LOOKS || !stack->depth)
        return;
    const struct process *process = collector->process;
    bool is_loading = process->thread == process->pid && stack->ending == STACK_WHOLE &&
                      stack->frames[stack->depth - 1].mapping->backing != process->exe;
    if (!is_loading) {
        notes->early_looks = MAX_EARLY_LOOKS;
        return;
    }
    notes->early_looks++;
    sampler_expect(collector->tracker.sampler, process->pid);
}

static void take_sample(void *context, const struct sample *sample)
{
    struct collector *collector = context;
    struct tally *tally = &collector->tallies[sample->source];
    struct source_counts *counts = &collector->counts.of[sample->source];
    struct batch *batch = tally->batch;
    const struct sample_record *record = sample->record;
    if (collector->awaits_exec)
        return;
    if (collector->shed_kinds & KIND_BIT(sample->source) ||
        batch_memory(batch) > MAX_BATCH_MEMORY || batch->regions.count > MAX_BATCH_REGIONS) {
        counts->losses[LOSS_OVERLOAD]++;
        return;
    }
    collector->sample = sample;
    collector->process = tracker_process_of(&collector->tracker, record);
    struct process_notes *notes = process_notes_of(collector->process);
    if (exclusion_applies(&notes->exclusion, &collector->excluded_comms, collector->process,
                          record))
        return;
    unwind_user_side(collector, sample);
    await_program(collector, notes);
    if (sample->is_kernel_stack_cut && collector->stack.ending == STACK_WHOLE)
        collector->stack.ending = STACK_TOO_DEEP;

    for (uint64_t ticket;
         (ticket = listing_prepare(collector->listing, collector->process, record));)
        await_letter(collector, ticket);
    struct unwound_sample unwound = {.sample = sample,
                                     .process = collector->process,
                                     .stack = &collector->stack,
                                     .edits = &collector->edits};
    uint32_t id = listing_add(collector->listing, batch, &unwound);
    if (record->weight.open_id)
        open_samples_add(&tally->open, record, id);
    counts->samples++;
    counts->endings[collector->stack.ending]++;
}

static void take_note(void *context, const struct sample_note *note)
{
    struct tally *tally = &((struct collector *)context)->tallies[note->source];
    open_samples_note(&tally->open, tally->batch, note);
}

static void take_change(void *context, const struct change *change)
{
    struct collector *collector = context;
    tracker_apply(&collector->tracker, change);
    collector->awaits_exec &= change->kind != CHANGE_EXEC && change->kind != CHANGE_LOST;
    if (change->kind == CHANGE_LOST) {
        collector->counts.sideband_overflows++;
        kernel_namer_code_changed(collector->kernel_namer);
    } else if (change->kind == CHANGE_KERNEL_CODE) {
        struct kernel_code_change code = {change->time, change->start, change->end - change->start,
                                          change->path, change->is_removed};
        kernel_namer_note_code(collector->kernel_namer, &code);
    }
}

void collector_drain(struct collector *collector, struct sampler *sampler, kind_set shed_kinds)
{
    struct sampler_consumer consumer = {take_sample, take_change, collector, take_note};
    collector->drained_at = clock_monotonic();
    if (collector->heap_plans.map < 0)
        collector->heap_plans.map = sampler_open_heap_plans(sampler);
    collector->tracker.sampler = sampler;
    collector->shed_kinds = shed_kinds;
    uint64_t settled = sampler_drain(sampler, &consumer);
    if (settled >= collector->next_sweep) {
        process_table_sweep(collector->tracker.processes, settled);
        object_cache_sweep(file_finder_objects(collector->files), settled);
        collector->next_sweep = settled + SWEEP_PERIOD * 9 / 10;
    }
}

// Each sample is finished before collector_drain() returns, so none is parked.
int collector_fd(UNUSED const struct collector *collector)
{
    return -1;
}

bool collector_has_parked_before(UNUSED const struct collector *collector, UNUSED uint64_t time)
{
    return false;
}

void collector_give_up_parked(UNUSED struct collector *collector)
{
}

bool collector_batch_is_ripe(const struct collector *collector)
{
    FOR_EACH_KIND (kind, collector->kinds) {
        const struct tally *tally = &collector->tallies[kind];
        if (batch_memory(tally->batch) > RIPE_BATCH_MEMORY + tally->carried_memory ||
            tally->batch->regions.count > RIPE_BATCH_REGIONS + tally->carried_regions)
            return true;
    }
    return kernel_namer_take_urgency(collector->kernel_namer);
}

struct batch *collector_take_batch(struct collector *collector, const struct source *source,
                                   uint64_t until)
{
    struct tally *tally = &collector->tallies[source->index];
    struct batch *batch = tally->batch;
    tally->batch = listing_new_batch(collector->listing);
    open_samples_carry(&tally->open, batch, tally->batch, MIN(until, collector->drained_at),
                       source->counts_unfinished);
    tally->carried_memory = batch_memory(tally->batch);
    tally->carried_regions = tally->batch->regions.count;
    return batch;
}

void collector_stats(const struct collector *collector, struct recorder_stats *stats)
{
    struct rule_source_stats rules = rule_source_stats(collector->rules);
    const struct object_cache *objects = file_finder_objects(collector->files);
    *stats = (struct recorder_stats){.counts = collector->counts};
    stats->counts.files_set_aside = rules.files_set_aside + file_finder_timeouts(collector->files);
    stats->counts.rule_misses = rules.misses;
    stats->counts.rule_refusals = rules.refusals;
    stats->counts.stage_nanoseconds[STAGE_RULES] = rules.worker_cpu_time;
    stats->counts.stage_nanoseconds[STAGE_READ] =
        errand_runner_cpu_time(collector->tracker.errands);
    stats->processes = process_table_count(collector->tracker.processes);
    stats->files = object_cache_count(objects);
    stats->open_files = object_cache_open_count(objects);
    stats->unwind_rules = rules.cached_rules;
    memcpy(stats->workers + 1, rules.workers, sizeof(rules.workers));
}
