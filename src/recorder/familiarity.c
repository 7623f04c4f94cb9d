#include "recorder/familiarity.h"

#include "base/clock.h"
#include "recorder/process_notes.h"

// It is renewed for as long as the program keeps being run.
#define FAMILIAR_TIME MINUTE
// One key can stand for several sets of libraries, so a good sample does not undo a bad one.
#define UNFAMILIAR_TIME (10 * MINUTE)

static bool has_fresh_file(const struct address_space *space)
{
    size_t count;
    const struct mapping *mappings = address_space_mappings(space, &count);
    for (size_t i = 0; i < count; i++) {
        const struct object *object = mappings[i].object;
        if (object && mappings[i].backing->kind == BACKING_FILE &&
            file_stamp_is_fresh(&object->identity.stamp))
            return true;
    }
    return false;
}

// A sample in the dynamic loader has not led to it. It may be new, and gone by the next drain.
static bool knows_executable(const struct process *process)
{
    const struct backing *exe = process->exe;
    return !exe || (exe->latest.inode && !file_stamp_is_fresh(&exe->latest.stamp));
}

static void judge(struct familiarity *familiarity, const struct sample_stream *stream, uint64_t key,
                  bool is_familiar, uint64_t time)
{
    struct program_verdict *verdict = &familiarity->verdicts[familiar_slot(key)];
    bool stands = verdict->key == key && time < verdict->until;
    bool was_familiar = stands && verdict->is_familiar;
    if (is_familiar && stands && (!was_familiar || time + FAMILIAR_TIME / 2 < verdict->until))
        return;
    *verdict = (struct program_verdict){
        .key = key,
        .until = time + (is_familiar ? FAMILIAR_TIME : UNFAMILIAR_TIME),
        .is_familiar = is_familiar,
    };
    if (is_familiar || was_familiar)
        stream->excuse(stream->context, key, is_familiar ? verdict->until : 0);
}

void familiarity_learn(struct familiarity *familiarity, const struct sample_stream *stream,
                       const struct unwound_sample *unwound)
{
    const struct sample_record *record = unwound->sample->record;
    struct process_notes *notes = process_notes_of(unwound->process);
    notes->program = record->program ?: notes->program;
    if (!notes->program || !stream->excuse)
        return;
    enum stack_ending ending = unwound->stack->ending;
    if (ending == STACK_NO_FILE || ending == STACK_NO_MAPPING ||
        runtimes_need_live_process(notes->runtimes) || unwound->process->moves_code ||
        (record->program && has_fresh_file(unwound->process->space))) {
        judge(familiarity, stream, notes->program, false, record->time);
        notes->program = 0;
    } else if (record->program && ending != STACK_OVERDUE && knows_executable(unwound->process)) {
        judge(familiarity, stream, record->program, true, record->time);
    }
}
