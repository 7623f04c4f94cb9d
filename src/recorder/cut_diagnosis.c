#include "recorder/cut_diagnosis.h"

#include <assert.h>

#include "base/text.h"
#include "recorder/jit_makers.h"
#include "recorder/process_notes.h"

// A process may load a runtime at any time.
#define JIT_SEARCH_PERIOD (10 * SECOND)

static enum cut_cause why_no_file(const struct object *object)
{
    return !object || !object->file      ? CUT_FILE_GONE
           : object_is_set_aside(object) ? CUT_FILE_SET_ASIDE
                                         : CUT_FILE_PUT_OFF;
}

// `last` is the outermost frame, if there is any.
static enum cut_cause cause_of(const struct unwound_sample *unwound,
                               const struct unwind_frame *last)
{
    const struct process *process = unwound->process;
    const struct sample *sample = unwound->sample;
    enum stack_ending ending = unwound->stack->ending;
    bool is_generated = last && mapping_is_generated(last->mapping);
    switch (ending) {
    case STACK_NO_MAPPING:
        if (!last || !process->is_complete || sample->record->time < process->doubted_until)
            return CUT_MAPPINGS_MISSED;
        return CUT_STRAY_ADDRESS;
    case STACK_NO_FILE:
        return why_no_file(last ? last->mapping->object : NULL);
    case STACK_NO_RULE:
    case STACK_BAD_RULE:
        return !last                     ? CUT_ARCHITECTURE
               : last->stepper           ? CUT_RUNTIME_FRAME
               : is_generated            ? CUT_JIT_CODE
               : ending == STACK_NO_RULE ? CUT_NO_TABLES
                                         : CUT_BAD_TABLES;
    case STACK_BEYOND_COPY:
        return unwound->stack_is_whole ? CUT_INTERPRETER : CUT_OUTSIDE_COPY;
    case STACK_UNREADABLE:
        return CUT_PAGE_ABSENT;
    case STACK_TOO_DEEP:
        return unwound->stack_is_whole ? CUT_KERNEL_DEPTH : CUT_USER_DEPTH;
    case STACK_OVERDUE:
    case STACK_WHOLE:
    case STACK_ENDING_COUNT:
        break;
    }
    assert(ending == STACK_OVERDUE);
    return CUT_OVERDUE;
}

// Whether the outermost frame has anything to do with it.
static bool is_about_frame(enum cut_cause cause)
{
    return cause != CUT_MAPPINGS_MISSED && cause != CUT_INTERPRETER && cause != CUT_PAGE_ABSENT &&
           cause != CUT_USER_DEPTH && cause != CUT_KERNEL_DEPTH && cause != CUT_OVERDUE;
}

static const struct jit_maker *jit_of(struct process *process, uint64_t time)
{
    struct process_notes *notes = process_notes_of(process);
    if (time >= notes->jit_holds_until) {
        notes->jit = jit_maker_find(process->space);
        notes->jit_holds_until = time + JIT_SEARCH_PERIOD;
    }
    return notes->jit;
}

struct cut cut_diagnose(const struct unwound_sample *unwound)
{
    const struct user_stack *stack = unwound->stack;
    const struct sample_record *record = unwound->sample->record;
    const struct unwind_frame *last = stack->depth ? &stack->frames[stack->depth - 1] : NULL;
    struct cut cut = {.cause = cause_of(unwound, last)};
    if (cut.cause == CUT_INTERPRETER || cut.cause == CUT_PAGE_ABSENT || cut.cause == CUT_USER_DEPTH)
        cut.detail = unwound->edits->why_cut;
    const struct backing *place = unwound->process->exe;
    if (last && is_about_frame(cut.cause)) {
        cut.is_in_jit_code = mapping_is_generated(last->mapping);
        if (cut.is_in_jit_code)
            cut.jit = jit_of(unwound->process, record->time);
        else
            place = last->mapping->backing;
    }
    if (cut.jit && cut.jit->obstacle)
        cut.cause = CUT_JIT_CODE;
    if (place)
        backing_file_name(place, cut.name, sizeof(cut.name));
    else
        text_copy(cut.name, TASK_NAME_SIZE, record->comm);
    return cut;
}
