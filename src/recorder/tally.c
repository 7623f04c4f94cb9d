#include "recorder/tally.h"

#include <sys/resource.h>

#include "recorder/cut_diagnosis.h"
#include "recorder/open_samples.h"
#include "recorder/process_notes.h"

// These grow with the host's sample rate, since naming has a cost for each region of each batch.
#define RIPE_BATCH_MEMORY MIB
#define RIPE_BATCH_REGIONS 256
// Two batches of each source may hold two descriptors for each region.
#define DESCRIPTORS_PER_RIPE_REGION 16
#define MIN_RIPE_BATCH_REGIONS 128
// A batch grows past ripe only while naming is stuck. Each region may hold a descriptor.
#define MAX_BATCH_MEMORY (16 * MIB)
#define MAX_BATCH_REGIONS 4096

// For one source.
struct column {
    struct batch *batch; // NULL if the kind is not recorded
    struct open_samples open;
    struct holdings *holdings;              // NULL unless the kind has levels
    size_t carried_memory, carried_regions; // what those two brought into the batch
    bool ends_profile;                      // with its present batch
    struct source_counts counts;
};

struct tally {
    struct listing *listing;
    kind_set kinds, shed_kinds;
    size_t ripe_memory, ripe_regions;
    struct column columns[KIND_COUNT];
    struct cut_sites cuts;
    uint64_t oom_kills;
};

struct tally *tally_new(const struct recorder_settings *settings, struct listing *listing)
{
    size_t scale = recorder_cache_scale(settings);
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    size_t affordable =
        MAX(descriptors.rlim_cur / DESCRIPTORS_PER_RIPE_REGION, MIN_RIPE_BATCH_REGIONS);
    struct tally *tally = NEW(struct tally);
    tally->listing = listing;
    tally->kinds = settings->kinds;
    tally->ripe_memory = MIN(RIPE_BATCH_MEMORY * scale, MAX_BATCH_MEMORY / 4);
    tally->ripe_regions =
        MIN(MIN(RIPE_BATCH_REGIONS * scale, MAX_BATCH_REGIONS * 2 / 3), affordable);
    FOR_EACH_KIND (kind, tally->kinds) {
        tally->columns[kind].batch = listing_new_batch(listing);
        if (KINDS[kind].has_levels)
            tally->columns[kind].holdings = holdings_new(kind, settings);
    }
    return tally;
}

void tally_free(struct tally *tally)
{
    if (!tally)
        return;
    FOR_EACH_KIND (kind, tally->kinds) {
        open_samples_free(&tally->columns[kind].open);
        holdings_free(tally->columns[kind].holdings);
        batch_free(tally->columns[kind].batch);
    }
    free(tally);
}

void tally_stop(struct tally *tally, uint64_t time)
{
    const enum profile_kind kinds[] = {KIND_OFF_CPU, KIND_WALL};
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        if (tally->columns[kinds[i]].batch)
            tally->columns[kinds[i]].batch->ends_at = time;
    }
}

void tally_shed(struct tally *tally, kind_set kinds)
{
    tally->shed_kinds = kinds;
}

double tally_fullness(const struct tally *tally, enum profile_kind kind)
{
    const struct column *column = &tally->columns[kind];
    size_t carried = MIN(column->carried_memory, MAX_BATCH_MEMORY - 1);
    return (double)(batch_memory(column->batch) - carried) / (double)(MAX_BATCH_MEMORY - carried);
}

bool tally_admits(struct tally *tally, const struct sample *sample)
{
    struct column *column = &tally->columns[sample->source];
    if (sample->record->flags & SAMPLE_IS_LEVEL && KINDS[sample->source].has_levels)
        return true;
    bool is_full = tally->shed_kinds & KIND_BIT(sample->source) ||
                   batch_memory(column->batch) > MAX_BATCH_MEMORY ||
                   column->batch->regions.count > MAX_BATCH_REGIONS;
    column->counts.losses[LOSS_OVERLOAD] += is_full;
    return !is_full;
}

struct location_table *tally_locations(const struct tally *tally, const struct sample *sample)
{
    return tally->columns[sample->source].batch->locations;
}

struct expectation tally_expect(struct tally *tally, const struct sample *sample)
{
    struct column *column = &tally->columns[sample->source];
    const struct sample_record *record = sample->record;
    if (record->flags & SAMPLE_MAY_BE_GO)
        return (struct expectation){0};
    return (struct expectation){
        .open = record->weight.open_id ? open_samples_expect(&column->open, sample) : NULL,
        .holder = column->holdings ? holdings_expect(column->holdings, record) : NULL};
}

void tally_add(struct tally *tally, const struct unwound_sample *unwound,
               struct expectation expected)
{
    struct column *column = &tally->columns[unwound->sample->source];
    uint32_t id = unwound->stack ? listing_add(tally->listing, column->batch, unwound) : 0;
    if (expected.open)
        open_samples_place(expected.open, unwound->sample, column->batch, id);
    if (!unwound->stack && unwound->sample->source == KIND_WALL)
        batch_add_reading(column->batch, unwound->sample->record,
                          process_notes_of(unwound->process)->labels);
    if (column->holdings)
        holdings_place(column->holdings, expected.holder, unwound->sample->record,
                       process_notes_of(unwound->process)->labels, id);
    if (!unwound->stack)
        return;
    column->counts.samples++;
    column->counts.without_runtime_frames += unwound->edits->lacks_frames;
    column->counts.maybe_inlined += unwound->edits->may_be_inlined;
    column->counts.endings[unwound->stack->ending]++;
    if (unwound->stack->ending != STACK_WHOLE) {
        struct cut cut = cut_diagnose(unwound);
        cut_sites_add(&tally->cuts, unwound->sample->source, &cut);
    }
}

void tally_leave_out(struct tally *tally, const struct sample *sample, struct expectation expected,
                     bool is_lost)
{
    struct column *column = &tally->columns[sample->source];
    column->counts.losses[LOSS_UNIDENTIFIED] += is_lost;
    if (expected.open && sample_is_of_waker(sample))
        open_samples_place(expected.open, sample, column->batch,
                           listing_add_outsider(tally->listing, column->batch, sample));
    else if (expected.open)
        open_samples_withdraw(&column->open, expected.open);
    if (column->holdings && !(sample->record->flags & SAMPLE_MAY_BE_GO))
        holdings_withdraw(column->holdings, expected.holder, sample->record);
}

void tally_note(struct tally *tally, const struct sample_note *note)
{
    struct column *column = &tally->columns[note->source];
    if (note->kind != NOTE_SLOW_CALL)
        open_samples_note(&column->open, column->batch, note);
    else if (column->batch->ends_at && note->time > column->batch->ends_at)
        return;
    else if (batch_memory(column->batch) <= MAX_BATCH_MEMORY)
        vec_push(&column->batch->slow_calls, *note);
    else
        column->counts.losses[LOSS_OVERLOAD]++;
}

void tally_note_memory(struct tally *tally, const struct memory_note *note)
{
    tally->oom_kills += note->news == MEMORY_OOM_KILLED;
    holdings_note(tally->columns[note->source].holdings, note);
}

struct batch *tally_batch(const struct tally *tally, enum profile_kind kind)
{
    return tally->columns[kind].batch;
}

void tally_count(struct tally *tally, enum profile_kind kind, enum stack_ending ending)
{
    tally->columns[kind].counts.samples++;
    tally->columns[kind].counts.endings[ending]++;
}

void tally_reckon(struct tally *tally, kind_set kinds, struct reckoning reckoning)
{
    FOR_EACH_KIND (kind, kinds) {
        struct column *column = &tally->columns[kind];
        column->ends_profile = true;
        if (column->holdings)
            holdings_reckon(column->holdings, column->batch, reckoning);
    }
}

uint64_t tally_next_victim(const struct tally *tally)
{
    const struct holdings *holdings = tally->columns[KIND_MEMORY].holdings;
    return holdings ? holdings_next_victim(holdings) : 0;
}

struct batch *tally_take_victim(struct tally *tally)
{
    struct column *column = &tally->columns[KIND_MEMORY];
    return holdings_take_victim(column->holdings, column->batch);
}

bool tally_is_ripe(const struct tally *tally)
{
    FOR_EACH_KIND (kind, tally->kinds) {
        const struct column *column = &tally->columns[kind];
        if (batch_memory(column->batch) > tally->ripe_memory + column->carried_memory ||
            column->batch->regions.count > tally->ripe_regions + column->carried_regions)
            return true;
    }
    return false;
}

struct batch *tally_take_batch(struct tally *tally, const struct source *source, uint64_t until)
{
    struct column *column = &tally->columns[source->index];
    struct batch *batch = column->batch;
    column->batch = listing_new_batch(tally->listing);
    column->batch->ends_at = batch->ends_at;
    open_samples_carry(&column->open, batch, column->batch,
                       (struct batch_end){.time = until,
                                          .ends_profile = column->ends_profile,
                                          .counts_unfinished = source->counts_unfinished});
    column->ends_profile = false;
    if (column->holdings)
        holdings_carry(column->holdings, batch, column->batch);
    column->carried_memory = batch_memory(column->batch);
    column->carried_regions = column->batch->regions.count;
    return batch;
}

void tally_stats(const struct tally *tally, struct recorder_stats *stats)
{
    FOR_EACH_KIND (kind, tally->kinds)
        stats->counts.of[kind] = tally->columns[kind].counts;
    stats->cuts = tally->cuts;
    stats->counts.oom_kills = tally->oom_kills;
}
