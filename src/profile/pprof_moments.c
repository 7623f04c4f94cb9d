// Each part of a moment has a column of its own, in which most numbers repeat, so that gzip leaves
// little. A moment's value is only kept as a weight: reading shares each sample's value out again.
#include "profile/pprof_moments.h"

#include <libdeflate.h>

#include "base/clock.h"
#include "base/wire.h"
#include "profile/moments.h"

enum field {
    CHECK = 1,
    TICK,
    STEP,
    THREADS, // the first column
    SAMPLES,
    NEW_SAMPLES,
    GAPS,
    SPANS,
    COUNTS,
    WEIGHTS,
    FIELD_LIMIT,
};

#define MAX_VARINT_SIZE 10
// Waits for locks and for a CPU are commonly a few of these long.
#define SPAN_TICK ((int64_t)(10 * MICROSECOND))
// A timer's sample says where a thread was for a whole period, and a query's ends are milliseconds.
#define MAX_TICK ((int64_t)MILLISECOND)
#define TICKS_IN_A_PERIOD 10
// A weight is a floating-point number with this many bits after the leading one.
#define WEIGHT_BITS 6
// Fewer are kept for a span within one tick, where they would be most of the moment's size.
#define ROUGH_WEIGHT_BITS 1
// The weight of a span whose value is its length.
#define SPAN_UNIT 1024

uint32_t pprof_moments_check(uint32_t check, const void *sample_message, size_t size)
{
    return size ? libdeflate_crc32(check, sample_message, size) : check;
}

static uint32_t whole_check(const struct profile *profile, uint32_t check)
{
    const int64_t period[] = {profile->time_nanos, profile->duration_nanos};
    return libdeflate_crc32(check, period, sizeof(period));
}

static uint64_t zigzag(int64_t number)
{
    return (uint64_t)number << 1 ^ (uint64_t)(number >> 63);
}

static int64_t unzigzag(uint64_t code)
{
    return (int64_t)(code >> 1 ^ -(code & 1));
}

static uint64_t weight_code(uint64_t weight, int bits)
{
    int spare = 63 - __builtin_clzll(weight | 1) - bits;
    if (spare > 0)
        weight = (weight + (1ULL << (spare - 1))) >> spare << spare;
    int shift = MAX(63 - __builtin_clzll(weight | 1) - WEIGHT_BITS, 0);
    return ((uint64_t)shift << WEIGHT_BITS) + (weight >> shift);
}

static int64_t bounded(unsigned __int128 number)
{
    return (int64_t)MIN(number, (unsigned __int128)INT64_MAX);
}

static int64_t weight_of(uint64_t code)
{
    uint64_t shift = MAX(code >> WEIGHT_BITS, 1) - 1;
    return bounded((unsigned __int128)(code - (shift << WEIGHT_BITS)) << MIN(shift, 63));
}

static int64_t choose_tick(const struct profile *profile)
{
    bool is_timed = !strcmp(profile_string(profile, profile->period_type.unit), "nanoseconds");
    bool has_spans = false;
    VEC_FOREACH (moment, &profile->moments)
        has_spans |= moment->span != 0;
    int64_t precision = has_spans ? 0 : is_timed ? profile->period : profile->moment_step;
    precision = MAX(precision, profile->moment_step) / TICKS_IN_A_PERIOD;
    int64_t tick = SPAN_TICK;
    while (tick < MAX_TICK && tick * 10 <= precision)
        tick *= 10;
    return tick;
}

static int64_t ticks_at(int64_t time, int64_t tick)
{
    return time / tick - (time % tick < 0);
}

struct encoder {
    struct buffer columns[FIELD_LIMIT];
    int64_t tick;
    const uint32_t *places;
    uint32_t *numbers; // by sample: how many had been new, in all threads, once it last was
    uint32_t new_count, last_place;
};

static void append_varint(struct buffer *out, uint64_t number)
{
    uint8_t bytes[MAX_VARINT_SIZE];
    buffer_append(out, bytes, wire_put_varint(bytes, number) - bytes);
}

static void put_sample(struct encoder *encoder, uint32_t sample, uint32_t new_before_thread)
{
    uint32_t *number = &encoder->numbers[sample];
    if (*number > new_before_thread) {
        append_varint(&encoder->columns[SAMPLES], *number - new_before_thread);
        return;
    }
    *number = ++encoder->new_count;
    append_varint(&encoder->columns[SAMPLES], 0);
    append_varint(&encoder->columns[NEW_SAMPLES],
                  zigzag((int64_t)encoder->places[sample] - encoder->last_place));
    encoder->last_place = encoder->places[sample];
}

static void put_thread(struct encoder *encoder, const struct profile_moment *moments, size_t count)
{
    uint32_t new_before = encoder->new_count;
    int64_t last_end = 0;
    for (const struct profile_moment *moment = moments; moment < moments + count; moment++) {
        int64_t start = ticks_at(moment->time, encoder->tick);
        int64_t end = ticks_at(moment->time + moment->span, encoder->tick);
        int64_t weight =
            end > start
                ? bounded((unsigned __int128)MAX(moment->value, 0) * SPAN_UNIT / moment->span)
                : MAX(moment->value, 0) / MAX(moment->count, 1);
        int bits = moment->span && end == start ? ROUGH_WEIGHT_BITS : WEIGHT_BITS;
        put_sample(encoder, moment->sample, new_before);
        append_varint(&encoder->columns[GAPS], zigzag(start - last_end));
        append_varint(&encoder->columns[SPANS], moment->span ? end - start + 1 : 0);
        append_varint(&encoder->columns[COUNTS], moment->count);
        append_varint(&encoder->columns[WEIGHTS], weight_code(weight, bits));
        last_end = end;
    }
}

// Whether `next` only goes on with `last`: a wait is counted in a moment of its own, and is cut
// wherever a batch ended.
static bool continues(const struct profile_moment *last, const struct profile_moment *next,
                      int64_t tick)
{
    if (last->tid != next->tid || last->sample != next->sample || !next->span || next->count)
        return false;
    if (!last->span)
        return !last->value && next->time - last->time < tick;
    return last->time + last->span == next->time &&
           (__int128)last->value * next->span == (__int128)next->value * last->span;
}

// Returns how many are left.
static size_t join_pieces(struct profile_moment *moments, size_t count, int64_t tick)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (!kept || !continues(&moments[kept - 1], &moments[i], tick)) {
            moments[kept++] = moments[i];
            continue;
        }
        struct profile_moment *last = &moments[kept - 1];
        last->time = last->span ? last->time : moments[i].time;
        last->span += moments[i].span;
        last->value = moment_sum(last->value, moments[i].value);
    }
    return kept;
}

void pprof_moments_encode(const struct profile *profile, const uint32_t *places, uint32_t check,
                          struct buffer *out)
{
    AUTO_VEC(struct profile_moment) sorted = {0};
    vec_append(&sorted, profile->moments.items, profile->moments.count);
    vec_sort(&sorted, moment_compare);
    AUTO_FREE uint32_t *numbers = xcalloc(profile_sample_count(profile), sizeof(*numbers));
    struct encoder encoder = {.tick = choose_tick(profile), .places = places, .numbers = numbers};
    sorted.count = join_pieces(sorted.items, sorted.count, encoder.tick);
    for (size_t first = 0, end = 0; first < sorted.count; first = end) {
        uint32_t tid = sorted.items[first].tid;
        while (end < sorted.count && sorted.items[end].tid == tid)
            end++;
        append_varint(&encoder.columns[THREADS], tid - (first ? sorted.items[first - 1].tid : 0));
        append_varint(&encoder.columns[THREADS], end - first);
        put_thread(&encoder, sorted.items + first, end - first);
    }

    const uint64_t header[] = {[CHECK] = whole_check(profile, check),
                               [TICK] = encoder.tick,
                               [STEP] = profile->moment_step};
    for (enum field field = CHECK; field < FIELD_LIMIT; field++) {
        struct buffer *column = &encoder.columns[field];
        append_varint(out, field << 3 | (field < THREADS ? WIRE_VARINT : WIRE_BYTES));
        append_varint(out, field < THREADS ? header[field] : column->size);
        if (column->size)
            buffer_append(out, column->data, column->size);
        buffer_free(column);
    }
}

struct decoder {
    struct profile *profile;
    struct reader columns[FIELD_LIMIT];
    int64_t tick;
    const uint32_t *samples;
    size_t sample_count;
    VEC(uint32_t) known; // the present thread's samples, in the order in which they were new
    uint64_t last_place;
};

static bool take_sample(struct decoder *decoder, uint32_t *sample)
{
    uint64_t number = wire_varint(&decoder->columns[SAMPLES]);
    if (!number) {
        decoder->last_place += unzigzag(wire_varint(&decoder->columns[NEW_SAMPLES]));
        if (decoder->last_place >= decoder->sample_count)
            return false;
        vec_push(&decoder->known, decoder->samples[decoder->last_place]);
        number = decoder->known.count;
    }
    if (number > decoder->known.count || decoder->columns[SAMPLES].failed)
        return false;
    *sample = decoder->known.items[number - 1];
    return true;
}

static bool take_thread(struct decoder *decoder, uint32_t tid, size_t count)
{
    int64_t tick = decoder->tick, max_ticks = MOMENT_MAX_TIME / 2 / tick;
    int64_t last_ticks = 0, last_end = INT64_MIN;
    decoder->known.count = 0;
    for (size_t i = 0; i < count; i++) {
        struct profile_moment moment = {.tid = tid};
        int64_t gap = unzigzag(wire_varint(&decoder->columns[GAPS]));
        uint64_t span = wire_varint(&decoder->columns[SPANS]), ticks = span ? span - 1 : 0;
        if (!take_sample(decoder, &moment.sample) || gap < -max_ticks - last_ticks ||
            gap > max_ticks - last_ticks || ticks > (uint64_t)(max_ticks - last_ticks - gap))
            return false;
        moment.time = (last_ticks + gap) * tick;
        last_ticks += gap + (int64_t)ticks;
        // Spans within one tick are a nanosecond each, which keeps them in order.
        if (gap >= 0)
            moment.time = MAX(moment.time, last_end);
        moment.span = span ? MAX(last_ticks * tick - moment.time, 1) : 0;
        last_end = moment.time + moment.span;
        moment.count = bounded(wire_varint(&decoder->columns[COUNTS]));
        unsigned __int128 weight = weight_of(wire_varint(&decoder->columns[WEIGHTS]));
        moment.value =
            bounded(ticks ? weight * ticks * tick / SPAN_UNIT : weight * MAX(moment.count, 1));
        vec_push(&decoder->profile->moments, moment);
    }
    return true;
}

static bool take_all(struct decoder *decoder, struct reader contents, uint32_t check)
{
    struct profile *profile = decoder->profile;
    uint64_t header[FIELD_LIMIT] = {0};
    for (struct wire_field field; wire_next(&contents, &field);) {
        if (field.number < FIELD_LIMIT) {
            header[field.number] = field.value;
            decoder->columns[field.number] = field.bytes;
        }
    }
    if (contents.failed || header[CHECK] != whole_check(profile, check) || !header[TICK] ||
        header[TICK] > SECOND || header[STEP] > MOMENT_MAX_TIME)
        return false;
    if (profile->time_nanos <= 0 || profile->sample_types.count > MOMENT_VALUES)
        return false;
    decoder->tick = (int64_t)header[TICK];
    profile->moment_step = (int64_t)header[STEP];
    size_t limit = moments_limit(profile_sample_count(profile));
    for (uint32_t tid = 0; reader_left(&decoder->columns[THREADS]);) {
        tid += wire_varint(&decoder->columns[THREADS]);
        uint64_t count = wire_varint(&decoder->columns[THREADS]);
        if (count > limit - profile->moments.count || !take_thread(decoder, tid, count))
            return false;
    }
    for (enum field field = THREADS; field < FIELD_LIMIT; field++) {
        if (decoder->columns[field].failed || reader_left(&decoder->columns[field]))
            return false;
    }
    return true;
}

void pprof_moments_decode(struct profile *profile, struct reader contents, const uint32_t *samples,
                          size_t sample_count, uint32_t check)
{
    struct decoder decoder = {.profile = profile, .samples = samples, .sample_count = sample_count};
    profile->has_moments = take_all(&decoder, contents, check);
    vec_free(&decoder.known);
    if (profile->has_moments)
        moments_settle(profile);
    else
        profile_drop_moments(profile);
}
