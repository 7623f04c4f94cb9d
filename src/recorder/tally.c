#include "recorder/tally.h"

#include <sys/resource.h>

#include "recorder/cut_diagnosis.h"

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
    size_t carried_memory, carried_regions; // what open samples brought into the batch
    struct source_counts counts;
};

struct tally {
    struct listing *listing;
    kind_set kinds, shed_kinds;
    size_t ripe_memory, ripe_regions;
    struct column columns[KIND_COUNT];
    struct cut_sites cuts;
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
    FOR_EACH_KIND (kind, tally->kinds)
        tally->columns[kind].batch = listing_new_batch(listing);
    return tally;
}

void tally_free(struct tally *tally)
{
    if (!tally)
        return;
    FOR_EACH_KIND (kind, tally->kinds) {
        open_samples_free(&tally->columns[kind].open);
        batch_free(tally->columns[kind].batch);
    }
    free(tally);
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

struct open_sample *tally_expect(struct tally *tally, const struct sample *sample)
{
    return sample->record->weight.open_id
               ? open_samples_expect(&tally->columns[sample->source].open, sample->record)
               : NULL;
}

void tally_add(struct tally *tally, const struct unwound_sample *unwound, struct open_sample *open)
{
    struct column *column = &tally->columns[unwound->sample->source];
    uint32_t id = listing_add(tally->listing, column->batch, unwound);
    if (open)
        open_samples_place(open, column->batch, id);
    column->counts.samples++;
    column->counts.without_runtime_frames += unwound->edits->lacks_frames;
    column->counts.maybe_inlined += unwound->edits->may_be_inlined;
    column->counts.endings[unwound->stack->ending]++;
    if (unwound->stack->ending != STACK_WHOLE) {
        struct cut cut = cut_diagnose(unwound);
        cut_sites_add(&tally->cuts, unwound->sample->source, &cut);
    }
}

void tally_leave_out(struct tally *tally, const struct sample *sample, struct open_sample *open,
                     bool is_lost)
{
    struct column *column = &tally->columns[sample->source];
    column->counts.losses[LOSS_UNIDENTIFIED] += is_lost;
    if (open)
        open_samples_withdraw(&column->open, open);
}

void tally_note(struct tally *tally, const struct sample_note *note)
{
    struct column *column = &tally->columns[note->source];
    open_samples_note(&column->open, column->batch, note);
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
    open_samples_carry(&column->open, batch, column->batch, until, source->counts_unfinished);
    column->carried_memory = batch_memory(column->batch);
    column->carried_regions = column->batch->regions.count;
    return batch;
}

void tally_stats(const struct tally *tally, struct recorder_stats *stats)
{
    FOR_EACH_KIND (kind, tally->kinds)
        stats->counts.of[kind] = tally->columns[kind].counts;
    stats->cuts = tally->cuts;
}
