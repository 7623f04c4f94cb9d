// A trial assumes a frame at one instruction, and follows all that flows from there. The code then
// bears the assumption out, contradicts it, or says nothing. What a rejected trial found is undone.
#pragma once

#include "base/intern.h"
#include "code/frame.h"
#include "code/graph.h"

enum premise {
    PREMISE_CALLED, // a call leads here
    PREMISE_ENTRY,  // a guess that a function starts here
    PREMISE_INSIDE, // a guess that this lies in a function whose frame is known
};

struct outcome {
    bool is_refuted;
    bool has_returned; // or made a tail call
    bool is_confirmed; // by that, or by a way into code that is settled
    bool has_call, has_aligned_call, has_misaligned_call;
    bool leaves_with_frame; // by a jump out of the stretch
    bool has_bare_jump;     // whose target is not known
    bool has_switch;        // an indirect jump from within a frame
    bool loses_register;    // that the caller may rely on
    uint32_t join;          // a settled node that it has met, or NO_NODE
};

// The frames that a function has where its code may be entered unseen: at its calls, for exception
// handlers, and at its indirect jumps.
enum side_entry {
    AT_CALLS,
    AT_JUMPS,
    SIDE_ENTRY_COUNT,
};

struct trial_undo {
    uint32_t node, frame;
    uint16_t flags;
};

struct trial_sighting {
    uint32_t owner, frame;
    enum side_entry kind;
};

struct trial_doubt {
    uint32_t call, next;
};

// Zeroed but for the first two, it is ready.
struct trials {
    struct graph *graph;
    size_t budget; // of instructions; without any, trials are refuted
    struct intern frames;
    VEC(bool) accepted;
    struct u64map side_entries;

    // Of the trial in hand.
    VEC(uint32_t) pending, cuts;
    VEC(struct trial_undo) undo;
    VEC(struct trial_sighting) sightings;
    VEC(struct trial_doubt) doubts;
};

void trials_free(struct trials *trials);
// trial_conclude() must follow. `owner` is that of the frame, or NO_NODE for a bare one.
struct outcome trial_run(struct trials *trials, uint32_t index, const struct frame *frame,
                         uint32_t owner, enum premise premise);
// Accepts or rejects the trial, and returns `holds`.
bool trial_conclude(struct trials *trials, bool holds);

// Whether an accepted trial has come here.
static inline bool trials_have_settled(const struct trials *trials, uint32_t node)
{
    uint32_t trial = trials->graph->nodes.items[node].trial;
    return trial && trials->accepted.items[trial - 1];
}

// Both copy a frame, or return false.
bool trials_frame_at(const struct trials *trials, uint32_t node, struct frame *frame);
bool trials_side_entry(const struct trials *trials, uint32_t owner, enum side_entry kind,
                       struct frame *frame);

// Runs one node, and returns whether the frame has changed. A call takes two halves: after the
// first, the frame is the one that its callee sees.
bool node_run(const struct graph *graph, uint32_t node, struct frame *frame);
bool node_return_from_call(const struct graph *graph, uint32_t node, struct frame *frame);
