#include "recorder/dispatcher.h"

#include "recorder/chooser.h"
#include "recorder/open_samples.h"

#define SAMPLES_IN_A_TURN 32
#define MAX_EARLY_LOOKS 64
// A process that maps code while its samples are parked has its mappings copied each time. Past
// this debt for that, its samples do not wait.
#define MAX_COPYING_DEBT (5 * SECOND)

// A first sample in the dynamic loader tells nothing of the runtime that is about to start.
static void await_program(const struct dispatcher *dispatcher, const struct unwound_sample *unwound)
{
    struct process *process = unwound->process;
    struct process_notes *notes = process_notes_of(process);
    const struct user_stack *stack = unwound->stack;
    if (notes->early_looks == MAX_EARLY_LOOKS || !stack->depth)
        return;
    bool is_loading = unwound->sample->record->tid == (uint32_t)process->pid &&
                      stack->ending == STACK_WHOLE &&
                      stack->frames[stack->depth - 1].mapping->backing != process->exe;
    if (!is_loading) {
        notes->early_looks = MAX_EARLY_LOOKS;
        return;
    }
    notes->early_looks++;
    const struct sample_stream *stream = dispatcher->tracker->stream;
    stream->expect(stream->context, process->pid);
}

// Generated code can be read only while its process lives.
static void await_young_code(const struct dispatcher *dispatcher,
                             const struct unwound_sample *unwound)
{
    const struct sample_stream *stream = dispatcher->tracker->stream;
    if (runtimes_want_next_sample(process_notes_of(unwound->process)->runtimes,
                                  unwound->sample->record->time))
        stream->expect(stream->context, unwound->process->pid);
}

static void fit_window(const struct dispatcher *dispatcher, const struct unwound_sample *unwound)
{
    const struct sample_stream *stream = dispatcher->tracker->stream;
    const struct sample_record *record = unwound->sample->record;
    // A wider window would not bring more of an interpreter's frames.
    bool is_cut_on_heap = unwound->stack_is_whole && unwound->stack->ending == STACK_BEYOND_COPY;
    if (!(record->flags & SAMPLE_HAS_WINDOW) || !stream->set_window || is_cut_on_heap)
        return;
    size_t chunks =
        stack_window_learn(&process_notes_of(unwound->process)->window, record, unwound->stack);
    if (chunks)
        stream->set_window(stream->context, record, chunks);
}

// A sample on its way.
struct attempt {
    struct walk_request request;
    struct expectation expected;
    bool lacks_mappings;
    uint64_t moved_at;
    struct walk *walk; // while it is suspended
    uint64_t ticket;   // to wait for; 0 if it only needs to be parked
};

static uint64_t still_until(const struct attempt *attempt)
{
    const struct open_sample *open = attempt->expected.open;
    return open && !sample_is_of_waker(attempt->request.sample) ? open_sample_end(open) : 0;
}

// A wait may last long, and would be without its span's ids for all that time.
static void renew_if_unlabelled(const struct dispatcher *dispatcher, const struct attempt *attempt,
                                const struct stack_edits *edits)
{
    const struct sample_stream *stream = dispatcher->tracker->stream;
    const struct sample *sample = attempt->request.sample;
    // Those that began before the recording are all renewed at once.
    if (edits->lacks_labels && stream->renew && still_until(attempt) == UINT64_MAX &&
        !sample->record->weight.open_since)
        stream->renew(stream->context, sample);
}

// Each of these returns whether the sample is finished.
static bool conclude(struct dispatcher *dispatcher, struct attempt *attempt, struct walk *walk)
{
    const struct walk_request *request = &attempt->request;
    attempt->walk = walk->state == WALK_SUSPENDED ? walk : NULL;
    attempt->ticket = walk->ticket;
    if (attempt->walk)
        return false;
    struct unwound_sample unwound = {.sample = request->sample,
                                     .process = request->process,
                                     .stack = &walk->stack,
                                     .edits = &walk->edits,
                                     .stack_is_whole = walk->stack_is_whole};
    bool is_finished = walk->state == WALK_DONE, is_wall = request->sample->source == KIND_WALL;
    if (is_finished) {
        attempt->ticket =
            listing_prepare_chosen(dispatcher->listing, request->process, request->sample->record);
        if (is_wall && !attempt->ticket)
            attempt->ticket = task_watches_meet(dispatcher->tasks, &unwound);
        is_finished = !attempt->ticket || request->is_hurried;
    }
    if (is_finished) {
        if (is_wall)
            task_watches_identify(dispatcher->tasks, &unwound, still_until(attempt), &walk->edits);
        await_program(dispatcher, &unwound);
        await_young_code(dispatcher, &unwound);
        fit_window(dispatcher, &unwound);
        renew_if_unlabelled(dispatcher, attempt, &walk->edits);
        familiarity_learn(&dispatcher->familiarity, dispatcher->tracker->stream, &unwound);
        tally_add(dispatcher->tally, &unwound, attempt->expected);
    }
    walker_release(dispatcher->walker, walk);
    return is_finished;
}

static bool conclude_level(struct dispatcher *dispatcher, struct attempt *attempt)
{
    const struct walk_request *request = &attempt->request;
    attempt->ticket =
        listing_prepare_chosen(dispatcher->listing, request->process, request->sample->record);
    if (attempt->ticket && !request->is_hurried)
        return false;
    if (request->sample->record->flags & SAMPLE_MAY_BE_GO)
        go_heaps_meet(dispatcher->go_heaps, request->process, request->sample->record);
    else
        tally_add(dispatcher->tally,
                  &(struct unwound_sample){.sample = request->sample, .process = request->process},
                  attempt->expected);
    return true;
}

// Asks for the process's labels and mappings, and sets the ticket if the verdict must wait for
// them.
static struct verdict_on_sample choose(struct dispatcher *dispatcher, struct attempt *attempt)
{
    const struct walk_request *request = &attempt->request;
    const struct sample_record *record = request->sample->record;
    const struct selection *selection = dispatcher->selection;
    struct process_notes *notes = process_notes_of(request->process);
    bool reads_labels = selection_reads_labels(selection);
    // Asked for before the walk, which can outlast a short container's cgroup and files.
    uint64_t labelling = reads_labels || !notes->labels
                             ? listing_prepare(dispatcher->listing, request->process, record)
                             : 0;
    struct verdict_on_sample by_labels = chooser_by_labels(selection, notes);
    if (!labelling && by_labels.choice != CHOICE_YES)
        return by_labels;
    bool lacks_mappings = attempt->lacks_mappings && record->flags & SAMPLE_HAS_USER;
    if (lacks_mappings && !request->is_hurried)
        attempt->ticket = tracker_read(dispatcher->tracker, request->process, record->time);
    if (reads_labels && !request->is_hurried)
        attempt->ticket = attempt->ticket ?: labelling;
    if (attempt->ticket || by_labels.choice != CHOICE_YES)
        return by_labels;
    return chooser_by_program(selection, request->process, record,
                              !lacks_mappings || !request->is_hurried);
}

static void leave_out(struct dispatcher *dispatcher, const struct attempt *attempt,
                      struct verdict_on_sample verdict)
{
    const struct sample_stream *stream = dispatcher->tracker->stream;
    const struct sample *sample = attempt->request.sample;
    tally_leave_out(dispatcher->tally, sample, attempt->expected, verdict.choice == CHOICE_UNKNOWN);
    if (verdict.choice == CHOICE_NO)
        task_watches_leave_out(attempt->request.process, sample->record->time);
    if (verdict.choice == CHOICE_NO && verdict.lasts && stream->dismiss)
        stream->dismiss(stream->context, sample->record);
}

static bool try(struct dispatcher *dispatcher, struct attempt *attempt)
{
    struct walk_request *request = &attempt->request;
    const struct sample_record *record = request->sample->record;
    if (attempt->walk) {
        walker_resume(dispatcher->walker, attempt->walk, request->is_hurried);
        return conclude(dispatcher, attempt, attempt->walk);
    }
    struct verdict_on_sample verdict = choose(dispatcher, attempt);
    if (attempt->ticket)
        return false;
    if (verdict.choice != CHOICE_YES) {
        leave_out(dispatcher, attempt, verdict);
        return true;
    }
    if (record->flags & SAMPLE_IS_LEVEL)
        return conclude_level(dispatcher, attempt);
    if (record->flags & SAMPLE_HAS_USER && !request->is_hurried &&
        (attempt->ticket = tracker_follow_move(dispatcher->tracker, request->process,
                                               attempt->moved_at, record->time)))
        return false;
    request->locations = tally_locations(dispatcher->tally, request->sample);
    return conclude(dispatcher, attempt, walker_begin(dispatcher->walker, request));
}

static struct attempt attempt_first(const struct lane *lane, bool is_hurried)
{
    const struct parked *parked = lane->first;
    return (struct attempt){.request = {.sample = &parked->sample,
                                        .process = lane->process,
                                        .space = parked->space,
                                        .is_hurried = is_hurried,
                                        .is_parked = true},
                            .expected = parked->expected,
                            .lacks_mappings = parked->lacks_mappings,
                            .moved_at = parked->moved_at,
                            .walk = lane->walk};
}

// Returns how many samples it tried.
static size_t take_turn(struct dispatcher *dispatcher, struct lane *lane)
{
    struct parking *parking = dispatcher->tracker->parking;
    for (size_t tried = 1;; tried++) {
        struct attempt attempt = attempt_first(lane, false);
        bool is_finished = try(dispatcher, &attempt);
        lane->walk = attempt.walk;
        if (is_finished && !parking_remove(parking, lane))
            return tried;
        if (!is_finished || tried == SAMPLES_IN_A_TURN) {
            parking_wait(parking, lane, is_finished ? 0 : attempt.ticket);
            return tried;
        }
    }
}

static bool hurry(void *context, struct lane *lane)
{
    struct dispatcher *dispatcher = context;
    struct parking *parking = dispatcher->tracker->parking;
    struct attempt attempt = attempt_first(lane, true);
    try(dispatcher, &attempt);
    lane->walk = NULL;
    // The next sample may not need what this one waited for.
    parking_wait(parking, lane, 0);
    return parking_remove(parking, lane);
}

void dispatcher_take(struct dispatcher *dispatcher, const struct sample *taken)
{
    struct sample pinned = listing_pin(dispatcher->listing, taken), *sample = &pinned;
    if (sample_is_of_waker(sample) && (!sample->record->pid || sample->is_of_interrupt)) {
        tally_leave_out(dispatcher->tally, sample, tally_expect(dispatcher->tally, sample), false);
        return;
    }
    struct parking *parking = dispatcher->tracker->parking;
    struct process *process = tracker_process_of(dispatcher->tracker, sample->record);
    struct lane *lane = parking_lane_of(parking, process);
    bool is_hurried = debt_exceeds(&process->copying, MAX_COPYING_DEBT, sample->record->time);
    while (is_hurried && lane)
        lane = hurry(dispatcher, lane) ? lane : NULL;
    struct attempt attempt = {.request = {.sample = sample,
                                          .process = process,
                                          .space = process->space,
                                          .is_hurried = is_hurried},
                              .expected = tally_expect(dispatcher->tally, sample),
                              .lacks_mappings = !process->is_complete,
                              .moved_at = process->moved_at};
    if (!lane && try(dispatcher, &attempt))
        return;

    bool is_first = !lane;
    lane = parking_add(parking, process, sample, clock_monotonic());
    lane->last->expected = attempt.expected;
    size_t count = parking_count(parking);
    if (is_first && attempt.ticket)
        parking_wait(parking, lane, attempt.ticket);
    else if (is_first)
        take_turn(dispatcher, lane);
    dispatcher->parked_samples += parking_count(parking) == count;
    parking_relieve(parking, hurry, dispatcher);
}

void dispatcher_attend(struct dispatcher *dispatcher, size_t limit)
{
    struct lane *lane;
    for (size_t tried = 0; tried < limit && (lane = parking_next(dispatcher->tracker->parking));)
        tried += take_turn(dispatcher, lane);
}

void dispatcher_give_up(struct dispatcher *dispatcher, uint64_t before)
{
    parking_expire(dispatcher->tracker->parking, before, hurry, dispatcher);
}
