#include "cli/record_summary.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/notices.h"
#include "base/text.h"
#include "base/units.h"
#include "report/summary.h"

#define TOP_FUNCTION_COUNT 10
#define TOP_CUT_COUNT 6
#define NEARLY_NOTHING 0.05

static const struct {
    const char *text, *cure_for_cpu;
} loss_causes[LOSS_COUNT] = {
    [LOSS_RING_FULL] = {"were lost because profd fell behind", " (lower --frequency)"},
    [LOSS_OVERLOAD] = {"were lost to profd's memory limit", " (lower --frequency or --duration)"},
    [LOSS_UNIDENTIFIED] = {"were left out, as profd could not tell whose they are", ""},
    [LOSS_UNUSABLE] = {"were left out, as their probes' arguments make no sense or too many "
                       "processes fire them",
                       ""},
};

static const char *const thinning_causes[THINNING_CAUSE_COUNT] = {
    [THINNING_CEILING] = "to stay under --max-cpu",
    [THINNING_MEMORY] = "as the profile neared its memory limit",
    [THINNING_RING] = "as profd fell behind",
};

void record_show_progress(uint64_t samples, uint64_t elapsed, uint64_t duration)
{
    fprintf(stderr, "\r\033[Kprofd: recording, %llus%s%s, %" PRIu64 " samples (Ctrl-C ends it)\r",
            elapsed / SECOND, duration ? " of " : "",
            duration ? format_duration(duration).text : "", samples);
}

void record_clear_progress(void)
{
    fputs("\r\033[K", stderr);
}

static void show_cuts(struct cut_sites cuts, enum profile_kind kind, uint64_t truncated)
{
    cut_sites_sort(&cuts);
    for (size_t i = 0, shown = 0; i < cuts.count && shown < TOP_CUT_COUNT; i++) {
        if (cuts.items[i].kind != kind)
            continue;
        AUTO_FREE char *line = cut_site_describe(&cuts.items[i]);
        fprintf(stderr, "  %s\n", line);
        truncated -= cuts.items[i].samples;
        shown++;
    }
    if (truncated)
        fprintf(stderr, "  %" PRIu64 " truncated elsewhere\n", truncated);
}

static void show_task_losses(struct task_counts tasks)
{
    uint64_t all = tasks.seen + tasks.torn + tasks.left_out;
    if (tasks.torn)
        fprintf(stderr,
                "  %" PRIu64 " of %" PRIu64
                " looks at a waiting task were dropped, as it moved on meanwhile\n",
                tasks.torn, all);
    if (tasks.left_out)
        fprintf(stderr,
                "  %" PRIu64 " of %" PRIu64
                " looks at a waiting task were left out, as there are too many\n",
                tasks.left_out, all);
}

static void show_counts(const struct profile *profile, enum profile_kind kind,
                        const struct recorder_stats *stats)
{
    const struct source_counts *counts = &stats->counts.of[kind];
    struct short_text duration = format_rough_duration(profile->duration_nanos);
    if (!counts->samples) {
        log_message("0 samples in %s, %" PRIu64 " lost (%s)", duration.text,
                    source_counts_lost(counts), KINDS[kind].if_empty);
        return;
    }
    // Rounded down, so that 100% means all.
    uint64_t per_mille = counts->endings[STACK_WHOLE] * 1000 / counts->samples;
    log_message(
        "%" PRIu64 " samples in %s, %" PRIu64 ".%" PRIu64 "%% whole stacks, %" PRIu64 " lost",
        counts->samples, duration.text, per_mille / 10, per_mille % 10, source_counts_lost(counts));
    show_cuts(stats->cuts, kind, source_counts_truncated(counts));
    if (stats->counts.sideband_overflows && counts->endings[STACK_NO_MAPPING])
        fputs("  (profd fell behind the kernel's records of new mappings)\n", stderr);
    if (counts->without_runtime_frames)
        fprintf(stderr, "  %" PRIu64 " lack frames of an interpreter or names of JIT code\n",
                counts->without_runtime_frames);
    if (counts->maybe_inlined)
        fprintf(stderr,
                "  %" PRIu64 " are in a Java method or in what it inlined; to tell which, run java "
                "with -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints\n",
                counts->maybe_inlined);
    show_task_losses(stats->counts.tasks);
    if (stats->counts.oom_kills)
        fprintf(stderr, "  the OOM killer ended %" PRIu64 " of the processes\n",
                stats->counts.oom_kills);
    for (size_t i = 0; i < LOSS_COUNT; i++) {
        if (counts->losses[i])
            fprintf(stderr, "  %" PRIu64 " %s%s\n", counts->losses[i], loss_causes[i].text,
                    kind == KIND_CPU ? loss_causes[i].cure_for_cpu : "");
    }
    for (size_t i = 0; i < THINNING_CAUSE_COUNT; i++) {
        if (counts->thinned[i])
            fprintf(stderr, "  %" PRIu64 " were thinned out %s; others count for them\n",
                    counts->thinned[i], thinning_causes[i]);
    }
    if (kind == KIND_HEAP && stats->heap_files)
        fputs("  memory from mmap, such as the object heap of Java or Node.js, is not shown (use "
              "--memory)\n",
              stderr);
}

// Many runtimes free everything just before they exit.
static void explain_empty_end(const struct profile *profile, const struct kind *kind)
{
    size_t allocated_bytes = kind_value_count(kind) / 2 - 1;
    double allocated = 0, held = 0;
    for (size_t i = 0; i < profile_sample_count(profile); i++) {
        allocated += (double)profile_values(profile, i)[allocated_bytes];
        held += (double)profile_values(profile, i)[kind->main_value];
    }
    if (held < allocated * NEARLY_NOTHING)
        fprintf(
            stderr,
            "\nNearly all of the %s that was allocated had been freed by the end. To see what a "
            "program\nholds while it works, end earlier with -d. To see who allocated, report "
            "with --type alloc_space.\n",
            format_rough_size((uint64_t)allocated).text);
}

// A word that a shell reads back as the path.
static char *quote_path(const char *path)
{
    struct buffer word = {0};
    AUTO_FREE char *printable = text_printable(path);
    bool is_plain = !printable[strcspn(printable, " '\"\\$`!*?[]{}()<>|&;#~")];
    buffer_printf(&word, "%s%s", is_plain ? "" : "'", *path == '-' ? "./" : "");
    for (const char *letter = printable; *letter; letter++)
        buffer_printf(&word, "%c%s", *letter, *letter == '\'' ? "\\''" : "");
    buffer_puts(&word, is_plain ? "" : "'");
    return buffer_take(&word);
}

void record_show_summary(const struct profile *profile, enum profile_kind kind,
                         const struct recorder_stats *stats, const char *path)
{
    show_counts(profile, kind, stats);
    VEC_FOREACH (comment, &profile->comments) {
        const char *count =
            text_after(profile_string(profile, *comment), PROFILE_DROPPED_LABELS_COMMENT);
        if (count)
            fprintf(stderr,
                    "  %s labels that programs set were dropped: too many, too long, or no text\n",
                    count);
    }
    notices_release();
    if (stats->counts.of[kind].samples)
        fputc('\n', stderr);
    report_print_top(profile, TOP_FUNCTION_COUNT, stderr);
    if (KINDS[kind].has_levels)
        explain_empty_end(profile, &KINDS[kind]);
    if (!path)
        return;
    AUTO_FREE char *word = quote_path(path);
    fprintf(stderr,
            "\nWrote %s. Next:\n"
            "  profd report %s --format html -o flame.html\n"
            "  go tool pprof -top %s\n",
            word, word, word);
}
