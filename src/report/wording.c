#include "report/wording.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"
#include "profile/kind.h"

// 0 if the unit is not one of time.
static uint64_t nanoseconds_in(const char *unit)
{
    static const struct {
        const char *name;
        uint64_t scale;
    } units[] = {{"nanoseconds", 1},
                 {"microseconds", MICROSECOND},
                 {"milliseconds", MILLISECOND},
                 {"seconds", SECOND}};
    for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
        if (text_equal(unit, units[i].name))
            return units[i].scale;
    }
    return 0;
}

// Without minutes, as a table with "1.02m" above "45.2s" is hard to compare by eye.
static struct short_text word_time(uint64_t nanoseconds)
{
    struct short_text out = format_rough_duration(nanoseconds);
    if (nanoseconds >= MINUTE && nanoseconds < HOUR)
        snprintf(out.text, sizeof(out.text), "%.*fs", nanoseconds < 100 * SECOND,
                 (double)nanoseconds / SECOND);
    return out;
}

struct short_text word_value(const struct call_tree *tree, int64_t value, bool with_sign)
{
    uint64_t size = llabs(value), nanoseconds;
    struct short_text number, out;
    if (text_equal(tree->unit, "bytes"))
        number = format_rough_size(size);
    else if (!__builtin_mul_overflow(size, nanoseconds_in(tree->unit), &nanoseconds) && nanoseconds)
        number = word_time(nanoseconds);
    else
        snprintf(number.text, sizeof(number.text), "%" PRIu64, size);
    const char *sign = value < 0 ? "-" : value && with_sign ? "+" : "";
    snprintf(out.text, sizeof(out.text), "%s%.24s", sign, number.text);
    return out;
}

struct short_text word_share(int64_t part, int64_t whole, bool with_sign)
{
    struct short_text out;
    double percent = whole ? 100 * (double)part / (double)llabs(whole) : 0;
    snprintf(out.text, sizeof(out.text), with_sign && part ? "%+.2f%%" : "%.2f%%", percent);
    return out;
}

int64_t word_whole(const struct call_tree *tree, struct amount total)
{
    return total.of[tree->has_base && total.of[SIDE_BASE] ? SIDE_BASE : SIDE_SHOWN];
}

static struct short_text local_time(int64_t nanoseconds, const char *format)
{
    struct short_text out = {""};
    struct tm parts;
    if (localtime_r(&(time_t){nanoseconds / (int64_t)SECOND}, &parts))
        strftime(out.text, sizeof(out.text), format, &parts);
    return out;
}

struct short_text word_moment(int64_t time)
{
    return local_time(time, "%F %T %Z");
}

char *word_span(int64_t start, int64_t end)
{
    bool one_day = text_equal(local_time(start, "%F").text, local_time(end, "%F").text);
    return xasprintf("%s to %s", local_time(start, "%F %T").text,
                     local_time(end, one_day ? "%T %Z" : "%F %T %Z").text);
}

char *word_side(const struct call_tree *tree, enum side which, int64_t total)
{
    const struct call_side *side = &tree->sides[which];
    struct buffer out = {0};
    if (tree->event && which != SIDE_BASE)
        buffer_printf(&out, "%s ", tree->event);
    buffer_printf(&out, "%s: %s", which == SIDE_BASE ? "base" : tree->type,
                  word_value(tree, total, false).text);
    if ((tree->options.filter || tree->idle.of[which]) && side->unfiltered_total > total)
        buffer_printf(&out, " of %s", word_value(tree, side->unfiltered_total, false).text);
    if (side->duration && !tree->is_level)
        buffer_printf(&out, " in %s", word_time(side->duration).text);
    if (side->duration && text_equal(tree->type, "cpu") && text_equal(tree->unit, "nanoseconds"))
        buffer_printf(&out, " (%.2f CPUs)", (double)total / (double)side->duration);
    bool are_kills = tree->caveat == KINDS[KIND_OOM].caveat && side->profiles > 1;
    if (side->start && tree->is_level && !are_kills) {
        buffer_printf(&out, " at %s", word_moment(side->end).text);
    } else if (side->start) {
        AUTO_FREE char *span = word_span(side->start, side->end);
        buffer_printf(&out, ", %s", span);
    }
    if (side->profiles > 1)
        buffer_printf(&out, ", %zu profiles", side->profiles);
    if (side->lost)
        buffer_printf(&out, ", %" PRIu64 " samples lost", side->lost);
    if (side->thinned)
        buffer_printf(&out, ", %" PRIu64 " samples thinned out", side->thinned);
    return buffer_take(&out);
}
