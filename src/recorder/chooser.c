#include "recorder/chooser.h"

struct verdict_on_sample chooser_by_labels(const struct selection *selection,
                                           struct process_notes *notes)
{
    if (!selection_reads_labels(selection))
        return (struct verdict_on_sample){.choice = CHOICE_YES};
    bool are_final = notes->labels_hold_until == UINT64_MAX;
    if (!notes->is_judged)
        notes->choice =
            notes->is_placed
                ? selection_judge(selection, &(notes->found_labels ?: notes->labels)->list,
                                  are_final)
                : CHOICE_UNKNOWN;
    notes->is_judged = true;
    return (struct verdict_on_sample){.choice = notes->choice, .lasts = are_final};
}

struct verdict_on_sample chooser_by_program(const struct selection *selection,
                                            struct process *process,
                                            const struct sample_record *record, bool knows_mappings)
{
    struct process_notes *notes = process_notes_of(process);
    const struct program_match *wanted = &notes->wanted, *excluded = &notes->excluded;
    program_match_update(&notes->excluded, &selection->excluded_programs, process, record);
    program_match_update(&notes->wanted, &selection->programs, process, record);
    // Leaving a sample out is the safe mistake. A title can change while `comm` stays.
    if (excluded->matches || excluded->may_match)
        return (struct verdict_on_sample){.choice = CHOICE_NO,
                                          .lasts = excluded->is_final || !excluded->is_cut};
    bool is_missing = selection->programs.count && !wanted->matches;
    if (!knows_mappings && (is_missing || selection->excluded_programs.count))
        return (struct verdict_on_sample){.choice = CHOICE_UNKNOWN};
    bool has_all_names =
        record->flags & SAMPLE_KERNEL_THREAD || (wanted->had_exec_name && !wanted->is_cut);
    return (struct verdict_on_sample){.choice = is_missing ? CHOICE_NO : CHOICE_YES,
                                      .lasts = has_all_names};
}
