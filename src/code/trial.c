#include "code/trial.h"

#include "code/jit_habits.h"

// Each blames another call for not returning.
#define MAX_ROUNDS 12
#define MAX_BLAMED_CALLS 256
// Of a frame, as against running one instruction.
#define WORK_TO_KEEP 2
#define WORK_TO_MERGE 4
// The 2.7 MiB of code in Debian's Python need a twentieth.
#define MAX_FRAMES_MEMORY (48 * MIB)
// All three architectures' conventions ask for this at a call.
#define STACK_ALIGNMENT 16

struct run {
    struct trials *trials;
    struct node *nodes;
    const struct arch *arch;
    enum premise premise;
    int64_t first_depth;
    bool is_tolerant; // paths that disagree lose the frame where they meet
    struct outcome outcome;
    bool has_strayed, has_had_frame;
    uint32_t suspect; // the call that is most likely to blame for a contradiction
    int suspicion;

    // Of the path in hand.
    struct frame frame;
    uint32_t owner, doubt;
    uint32_t frame_id; // 0 once it has changed
    uint32_t last_sighted;
};

void trials_free(struct trials *trials)
{
    intern_free(&trials->frames);
    u64map_free(&trials->side_entries);
    vec_free(&trials->accepted);
    vec_free(&trials->pending);
    vec_free(&trials->cuts);
    vec_free(&trials->undo);
    vec_free(&trials->sightings);
    vec_free(&trials->doubts);
}

static void spend(struct trials *trials, size_t work)
{
    trials->budget -= MIN(work, trials->budget);
}

static uint32_t keep_frame(struct trials *trials, const struct frame *frame)
{
    spend(trials, WORK_TO_KEEP);
    size_t count = intern_count(&trials->frames);
    uint32_t id = intern_add_record(&trials->frames, frame, frame_size(frame));
    if (id == count && intern_memory(&trials->frames) > MAX_FRAMES_MEMORY)
        trials->budget = 0;
    return id + 1;
}

static bool copy_frame(const struct trials *trials, uint32_t id, struct frame *frame)
{
    if (id)
        memcpy(frame, intern_bytes(&trials->frames, id - 1), intern_size(&trials->frames, id - 1));
    return id;
}

bool trials_frame_at(const struct trials *trials, uint32_t node, struct frame *frame)
{
    return copy_frame(trials, trials->graph->nodes.items[node].frame, frame);
}

static uint64_t side_entry_key(uint32_t owner, enum side_entry kind)
{
    return (uint64_t)owner * SIDE_ENTRY_COUNT + kind;
}

bool trials_side_entry(const struct trials *trials, uint32_t owner, enum side_entry kind,
                       struct frame *frame)
{
    return copy_frame(
        trials, (uintptr_t)u64map_get(&trials->side_entries, side_entry_key(owner, kind)), frame);
}

bool node_run(const struct graph *graph, uint32_t index, struct frame *frame)
{
    const struct arch *arch = graph->arch;
    const struct node *node = &graph->nodes.items[index];
    bool has_changed = false;
    for (uint32_t i = node->first_move; i < node[1].first_move; i++)
        has_changed |= frame_move(frame, arch, graph->moves.items[i], 2 * index);
    uint64_t clobbered = node->clobbered | 1ULL << SCRATCH_REGISTER;
    return (clobbered & frame->tracked && frame_clobber(frame, arch, clobbered, 2 * index)) ||
           has_changed;
}

bool node_return_from_call(const struct graph *graph, uint32_t index, struct frame *frame)
{
    const struct node *node = &graph->nodes.items[index];
    struct move pop = {MOVE_ADD, graph->arch->sp, graph->arch->sp, (int32_t)node->target};
    return flow_is_call(node->flow) && node->target &&
           frame_move(frame, graph->arch, pop, 2 * index);
}

// ---- Contradictions ----

// Any number of trials may come to the same call, and look past the padding after it.
static uint32_t next_after_call(struct run *run, uint32_t call)
{
    uint32_t next = graph_skip_padding(run->trials->graph, call + 1);
    spend(run->trials, next - call - 1);
    return next;
}

static void blame(struct run *run, uint32_t call, uint32_t place)
{
    for (size_t i = 0; call != NO_NODE && i < MAX_BLAMED_CALLS; i++) {
        if (trials_have_settled(run->trials, call))
            return;
        int suspicion = next_after_call(run, call) == place
                            ? MAX_SUSPICION + 1
                            : graph_suspicion_of(run->trials->graph, call);
        // Without any sign, cutting the earliest leaves nothing wrong behind.
        if (suspicion > run->suspicion || (suspicion == 1 && run->suspicion == 1)) {
            run->suspicion = suspicion;
            run->suspect = call;
        }
        call = run->nodes[call].doubt;
    }
}

static void contradict(struct run *run, uint32_t place)
{
    run->outcome.is_refuted = true;
    blame(run, run->doubt, place);
}

static bool is_guess(const struct run *run)
{
    return run->premise != PREMISE_CALLED;
}

// A guess is lost too if it has popped its return address.
static bool is_lost_guess(const struct run *run)
{
    const struct arch *arch = run->arch;
    return is_guess(run) &&
           (!frame_leads_to_caller(&run->frame, arch) ||
            frame_depth(&run->frame, arch) < (arch->has_link_register ? 0 : arch->word_size));
}

static bool has_restored_all(const struct run *run)
{
    return !(run->arch->callee_saved & ~frame_restored_registers(&run->frame));
}

// At a return or a tail call.
static void leave(struct run *run, uint32_t place)
{
    const struct arch *arch = run->arch;
    if (frame_is_bare(&run->frame, arch) &&
        (run->premise != PREMISE_INSIDE || has_restored_all(run)))
        run->outcome.is_confirmed = run->outcome.has_returned = true;
    else if (is_guess(run) || (frame_depth(&run->frame, arch) != DEPTH_UNKNOWN &&
                               frame_leads_to_caller(&run->frame, arch)))
        contradict(run, place);
}

// ---- Paths ----

static void change(struct run *run, uint32_t index, uint32_t frame, uint16_t flags)
{
    struct node *node = &run->nodes[index];
    if (frame == node->frame && flags == node->flags)
        return;
    vec_push(&run->trials->undo, {index, node->frame, node->flags});
    if (frame != node->frame)
        vec_push(&run->trials->pending, index);
    node->frame = frame;
    node->flags = flags;
}

static uint32_t id_of_frame(struct run *run)
{
    if (!run->frame_id)
        run->frame_id = keep_frame(run->trials, &run->frame);
    return run->frame_id;
}

static bool agrees(const struct run *run, const struct frame *known, const struct frame *merged,
                   bool is_settled)
{
    const struct arch *arch = run->arch;
    if (is_guess(run) && is_settled) {
        int64_t depth = frame_depth(known, arch), other = frame_depth(&run->frame, arch);
        if ((depth != other && MAX(depth, other) != DEPTH_UNKNOWN) ||
            frame_kept_registers(merged) != frame_kept_registers(known))
            return false;
    }
    return frame_leads_to_caller(merged, arch) || (!is_guess(run) && run->is_tolerant) ||
           !frame_leads_to_caller(known, arch) ||
           (!is_guess(run) && !frame_leads_to_caller(&run->frame, arch));
}

// A branch that is never taken, as to a switch's impossible case, may lead into any other code.
static void disagree(struct run *run, uint32_t index, bool may_be_stray)
{
    if (may_be_stray && run->premise == PREMISE_ENTRY) {
        run->has_strayed = true;
        change(run, index, run->nodes[index].frame, run->nodes[index].flags | NODE_IS_DISPUTED);
        return;
    }
    contradict(run, index);
    blame(run, run->nodes[index].doubt, index);
}

static void arrive(struct run *run, uint32_t index, enum flow way)
{
    struct node *node = &run->nodes[index];
    uint16_t flags = node->flags | (way == FLOW_NEXT ? 0 : NODE_WAS_JOINED);
    if (node->flags & NODE_IS_ENTRY) {
        if (way == FLOW_BRANCH && !frame_is_bare(&run->frame, run->arch))
            run->has_strayed |= is_guess(run);
        else
            leave(run, index);
        return;
    }
    if (!node->frame) {
        node->owner = run->owner;
        node->doubt = run->doubt;
        change(run, index, id_of_frame(run), flags);
        return;
    }
    bool is_settled = trials_have_settled(run->trials, index);
    uint32_t id = node->frame;
    if (is_settled && run->outcome.join == NO_NODE && way != FLOW_BRANCH)
        run->outcome.join = index;
    if (id != run->frame_id) {
        struct frame known, merged;
        spend(run->trials, WORK_TO_MERGE);
        copy_frame(run->trials, id, &known);
        copy_frame(run->trials, id, &merged);
        if (frame_merge(&merged, &run->frame, run->arch, 2 * index + 1)) {
            if (!agrees(run, &known, &merged, is_settled)) {
                disagree(run, index, is_settled && way == FLOW_BRANCH);
                return;
            }
            if (!frame_leads_to_caller(&merged, run->arch))
                merged.tracked = merged.count = 0;
            id = keep_frame(run->trials, &merged);
        }
        is_settled &= frame_leads_to_caller(&merged, run->arch);
    }
    run->outcome.is_confirmed |= is_settled;
    change(run, index, id, flags);
}

static void sight(struct run *run, enum side_entry kind)
{
    if (run->owner == NO_NODE || (kind == AT_CALLS && run->last_sighted == id_of_frame(run)))
        return;
    run->last_sighted = kind == AT_CALLS ? run->frame_id : 0;
    vec_push(&run->trials->sightings, {run->owner, id_of_frame(run), kind});
}

static void note_call(struct run *run, uint32_t index)
{
    struct node *node = &run->nodes[index];
    int64_t depth = frame_depth(&run->frame, run->arch);
    bool is_aligned = depth % STACK_ALIGNMENT == 0, may_not_return = node->callee != CALLEE_RETURNS;
    // A compiler need not align the stack for a function that it knows.
    if (depth != DEPTH_UNKNOWN && (is_aligned || (may_not_return && !node->target)))
        *(is_aligned ? &run->outcome.has_aligned_call : &run->outcome.has_misaligned_call) = true;
    int suspicion = node->flags & NODE_IS_CUT ? 0 : graph_suspicion_of(run->trials->graph, index);
    if (is_lost_guess(run) ||
        (is_guess(run) && may_not_return && suspicion != 1 && depth <= run->arch->word_size))
        contradict(run, index);
    // A large frame is made after a call that touches its pages.
    if ((is_aligned || depth == DEPTH_UNKNOWN) &&
        (!node_goes_on(node) || !graph_lowers_stack(run->trials->graph, index + 1)))
        sight(run, AT_CALLS);
    run->outcome.has_call = true;
    if (!suspicion)
        return;
    uint32_t next = next_after_call(run, index);
    if (trials_have_settled(run->trials, index))
        return;
    if (run->doubt != index && !node->frame)
        node->doubt = run->doubt;
    run->doubt = index;
    if (may_not_return && run->nodes[next].flags & NODE_IS_TARGET)
        vec_push(&run->trials->doubts, {index, next});
}

static void note_jump(struct run *run, uint32_t index)
{
    const struct node *node = &run->nodes[index];
    if (node->target != NO_NODE) {
        arrive(run, node->target, node->flow);
    } else if (node->flags & NODE_LEAVES) {
        leave(run, index);
    } else if (frame_is_bare(&run->frame, run->arch)) {
        run->outcome.has_bare_jump = true;
        // To have taken a frame down is as good as a return.
        run->outcome.is_confirmed |= run->has_had_frame && has_restored_all(run);
    } else if (node->flags & NODE_BINDS) {
        run->outcome.is_confirmed = true;
    } else {
        run->outcome.leaves_with_frame |= node->flow != FLOW_INDIRECT_JUMP;
        int64_t depth = frame_depth(&run->frame, run->arch);
        // A dynamic linker ends by jumping to the program, with another stack pointer.
        bool may_hand_over = run->premise == PREMISE_ENTRY && run->outcome.has_aligned_call &&
                             depth == DEPTH_UNKNOWN;
        // The cases of a switch go on with the frame that they came with, or with none.
        bool has_shrunk = run->premise == PREMISE_INSIDE && depth < run->first_depth &&
                          run->first_depth != DEPTH_UNKNOWN;
        // A JIT's helper may drop its return address to raise an exception, and otherwise return.
        if (!has_shrunk && is_lost_guess(run) && run->trials->graph->is_generated)
            run->has_strayed = true;
        else if (has_shrunk || (is_lost_guess(run) && !may_hand_over))
            contradict(run, index);
        run->outcome.has_switch |= node->flow == FLOW_INDIRECT_JUMP && depth > run->arch->word_size;
        if (node->flow == FLOW_INDIRECT_JUMP)
            sight(run, AT_JUMPS);
    }
}

static void follow_path(struct run *run, uint32_t index)
{
    struct trials *trials = run->trials;
    run->frame_id = run->nodes[index].frame;
    run->owner = run->nodes[index].owner;
    run->doubt = run->nodes[index].doubt;
    copy_frame(trials, run->frame_id, &run->frame);
    for (;; index++) {
        struct node *node = &run->nodes[index];
        run->outcome.is_refuted |= !trials->budget;
        if (run->outcome.is_refuted || node->flow == FLOW_INVALID || node->flags & NODE_IS_CHILD)
            break;
        trials->budget--;
        run->has_had_frame |= run->owner != NO_NODE;
        if (!trials_have_settled(trials, index)) {
            node->trial = trials->accepted.count;
            node->owner = run->owner;
        }
        if (node_run(trials->graph, index, &run->frame)) {
            run->frame_id = 0;
            // A subroutine of PCRE2's JIT may leave by its caller's epilogue, which is not its
            // code.
            run->outcome.is_refuted |= trials->graph->is_generated && !is_guess(run) &&
                                       frame_depth(&run->frame, run->arch) < 0;
            if (frame_is_bare(&run->frame, run->arch))
                run->owner = NO_NODE;
            else if (run->owner == NO_NODE)
                run->owner = index;
        }
        if (flow_is_call(node->flow) && node->callee != CALLEE_TELLS_ADDRESS)
            note_call(run, index);
        else if (node->flow == FLOW_RETURN)
            leave(run, index);
        else if (node->flow == FLOW_BRANCH || node->flow == FLOW_JUMP ||
                 node->flow == FLOW_INDIRECT_JUMP)
            note_jump(run, index);
        if (!node_goes_on(node))
            break;
        if (node_return_from_call(trials->graph, index, &run->frame))
            run->frame_id = 0;
        if (node[1].frame || node[1].flags & (NODE_IS_ENTRY | NODE_IS_TARGET)) {
            arrive(run, index + 1, FLOW_NEXT);
            break;
        }
    }
    run->outcome.loses_register |=
        (run->arch->callee_saved & ~frame_kept_registers(&run->frame)) != 0;
    // Data is no code.
    run->outcome.is_refuted |=
        is_guess(run) && run->nodes[index].flow == FLOW_INVALID && index < trials->graph->count;
}

// ---- Trials ----

static void roll_back(struct trials *trials)
{
    while (trials->undo.count) {
        struct trial_undo undo = trials->undo.items[--trials->undo.count];
        trials->graph->nodes.items[undo.node].frame = undo.frame;
        trials->graph->nodes.items[undo.node].flags = undo.flags;
    }
    trials->pending.count = trials->sightings.count = trials->doubts.count = 0;
}

// Code that others jump to, though none of these paths does, is likely another function's.
static void cut_calls_before_strangers(struct run *run)
{
    VEC_FOREACH (doubt, &run->trials->doubts) {
        if (!(run->nodes[doubt->next].flags & NODE_WAS_JOINED))
            vec_push(&run->trials->cuts, doubt->call);
    }
}

struct outcome trial_run(struct trials *trials, uint32_t index, const struct frame *frame,
                         uint32_t owner, enum premise premise)
{
    struct node *nodes = trials->graph->nodes.items;
    struct run run = {.trials = trials,
                      .nodes = nodes,
                      .arch = trials->graph->arch,
                      .premise = premise,
                      .first_depth = frame_depth(frame, trials->graph->arch)};
    bool has_blamed = false;
    for (size_t round = 0; round < MAX_ROUNDS; round++) {
        size_t old_cuts = trials->cuts.count;
        vec_push(&trials->accepted, false);
        run.outcome = (struct outcome){.join = NO_NODE};
        run.suspicion = 0;
        run.last_sighted = 0;
        run.has_strayed = run.has_had_frame = false;
        nodes[index].owner = owner;
        nodes[index].doubt = NO_NODE;
        change(&run, index, keep_frame(trials, frame), nodes[index].flags);
        // In the order of their discovery, few paths are followed twice.
        for (size_t next = 0; next < trials->pending.count && !run.outcome.is_refuted; next++)
            follow_path(&run, trials->pending.items[next]);

        run.outcome.is_refuted |= run.has_strayed && !run.outcome.has_returned;
        if (!run.outcome.is_refuted)
            cut_calls_before_strangers(&run);
        else if (run.suspicion > is_guess(&run))
            vec_push(&trials->cuts, run.suspect);
        else if (is_guess(&run) || run.is_tolerant)
            break;
        else
            run.is_tolerant = true;
        has_blamed |= run.outcome.is_refuted;
        if (!run.outcome.is_refuted && trials->cuts.count == old_cuts) {
            // Any guess holds if all that contradicts it is cut off.
            run.outcome.is_refuted = has_blamed && is_guess(&run) && !run.outcome.is_confirmed &&
                                     !run.outcome.has_aligned_call;
            return run.outcome;
        }
        roll_back(trials);
        for (size_t i = old_cuts; i < trials->cuts.count; i++)
            nodes[trials->cuts.items[i]].flags |= NODE_IS_CUT;
    }
    run.outcome.is_refuted = true;
    return run.outcome;
}

// A call may have arguments on the stack, and a jump may be a tail call.
static void add_side_entry(struct trials *trials, const struct trial_sighting *sighting)
{
    const struct arch *arch = trials->graph->arch;
    struct frame frame, known;
    if (!copy_frame(trials, sighting->frame, &frame) || !frame_leads_to_caller(&frame, arch))
        return;
    frame_keep_lasting(&frame, arch);
    if (trials_side_entry(trials, sighting->owner, sighting->kind, &known)) {
        int64_t depth = frame_depth(&frame, arch), known_depth = frame_depth(&known, arch);
        if (depth == known_depth || MAX(depth, known_depth) == DEPTH_UNKNOWN) {
            if (!frame_merge(&known, &frame, arch, 2 * sighting->owner + 1))
                return;
            memcpy(&frame, &known, frame_size(&known));
        } else if (sighting->kind == AT_JUMPS) {
            trials->graph->nodes.items[sighting->owner].flags |= NODE_HAS_MIXED_JUMPS;
            if (depth < known_depth)
                return;
        } else if (depth > known_depth) {
            return;
        }
    }
    u64map_put(&trials->side_entries, side_entry_key(sighting->owner, sighting->kind),
               (void *)(uintptr_t)keep_frame(trials, &frame)); // NOLINT(performance-no-int-to-ptr)
}

static void accept_trial(struct trials *trials)
{
    trials->accepted.items[trials->accepted.count - 1] = true;
    VEC_FOREACH (sighting, &trials->sightings)
        add_side_entry(trials, sighting);
    trials->undo.count = trials->cuts.count = 0;
    roll_back(trials);
}

static void reject_trial(struct trials *trials)
{
    roll_back(trials);
    VEC_FOREACH (cut, &trials->cuts)
        trials->graph->nodes.items[*cut].flags &= ~NODE_IS_CUT;
    trials->cuts.count = 0;
}

bool trial_conclude(struct trials *trials, bool holds)
{
    (holds ? accept_trial : reject_trial)(trials);
    return holds;
}
