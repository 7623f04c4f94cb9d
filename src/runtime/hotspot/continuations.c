#include "runtime/hotspot/continuations.h"

#include "base/clock.h"
#include "runtime/hotspot/chunks.h"
#include "runtime/hotspot/places.h"

// Between the outermost thawed frame and the entry lie its arguments, of which there are up to 255.
#define MAX_ARGUMENTS_SIZE (258 * WORD)
#define RETRY_TIME SECOND

void continuations_free(struct continuations *continuations)
{
    recipe_plan_stop(&continuations->plan);
    vec_free(&continuations->frames);
    buffer_free(&continuations->copy);
    buffer_free(&continuations->chunk);
}

static void start(struct continuations *continuations, struct jvm *jvm,
                  const struct runtime_sample *sample)
{
    uint64_t time = sample->sample->record->time;
    if (continuations->plan.own.plans || time < continuations->tried_at + RETRY_TIME)
        return;
    continuations->tried_at = time;
    struct recipe *recipe = chunks_make_recipe(sample->target, jvm_layout(jvm), jvm_symbols(jvm),
                                               jvm_code_map(jvm)->return_barrier,
                                               continuations->is_musl, &continuations->entry_pc);
    if (recipe)
        recipe_plan_start_for_process(&continuations->plan, recipe, sample, 0);
}

static void end_frame(struct continuations *continuations, const struct java_walk *walk,
                      size_t first)
{
    vec_push(&continuations->frames, {first, walk->activations.count - first});
}

struct thawing {
    struct continuations *continuations;
    struct java_walk *walk;
};

static void add_interpreted(void *context, uint64_t method, uint64_t position)
{
    struct thawing *thawing = context;
    activation_list *activations = &thawing->walk->activations;
    vec_push(activations, {.method = method, .bytecode = NO_BYTECODE, .saved_position = position});
    end_frame(thawing->continuations, thawing->walk, activations->count - 1);
}

static uint32_t add_compiled(void *context, uint64_t pc, const struct reader *chunk, uint64_t sp)
{
    struct thawing *thawing = context;
    struct java_walk *walk = thawing->walk;
    const struct return_site *site = jvm_return_site(walk->jvm, pc);
    if (!site) {
        const struct blob *blob = jvm_blob(walk->jvm, pc, true);
        if (blob && blob_is_deopt_return(blob, pc))
            site = jvm_return_site(walk->jvm, chunk_word(chunk, sp + blob->original_pc_slot));
    }
    size_t first = walk->activations.count;
    // A thread that has just frozen to wait for a monitor has a stub or a native method on top.
    if (!site || site->blob->kind != BLOB_JAVA || !site->blob->is_proven || first > MAX_ACTIVATIONS)
        return 0;
    java_walk_add_scopes(walk, site->blob, site->scope);
    end_frame(thawing->continuations, walk, first);
    return site->blob->frame_size;
}

// Returns whether the copy ended with a chunk.
static bool add_chunks(struct continuations *continuations, struct java_walk *walk,
                       struct reader copy)
{
    struct buffer *chunk = &continuations->chunk;
    struct chunk_visitor visitor = {add_interpreted, add_compiled,
                                    &(struct thawing){continuations, walk}};
    while (reader_left(&copy)) {
        uint64_t first_pc = reader_u64(&copy);
        buffer_truncate(chunk, 0);
        for (struct reader piece; (piece = recipe_read_bytes(&copy)).size && !copy.failed;)
            buffer_append(chunk, piece.data, piece.size);
        if (!chunk_visit(reader_of(chunk->data, chunk->size), first_pc, jvm_cpu(walk->jvm),
                         jvm_code_map(walk->jvm), &visitor) ||
            copy.failed)
            return false;
    }
    return continuations->frames.count;
}

// The method that enters a continuation has its entry at the bottom of its frame.
static bool leave_entry(struct continuations *continuations, struct java_walk *walk,
                        struct unwind_step *step, uint64_t entry, struct place *caller)
{
    struct java_stack stack = java_stack_of(walk->jvm, step->state->memory);
    const struct blob *blob = jvm_blob(walk->jvm, continuations->entry_pc, true);
    if (!blob || !blob->is_proven)
        return false;
    *caller = place_above_saved_fp(&stack, entry + blob->frame_size - WORD);
    vec_push(&walk->activations, {.method = blob->method, .bytecode = NO_BYTECODE});
    end_frame(continuations, walk, walk->activations.count - 1);
    return place_is_sure_return(&stack, *caller);
}

void continuations_step(struct continuations *continuations, struct java_walk *walk,
                        const struct runtime_sample *sample, struct unwind_step *step)
{
    start(continuations, walk->jvm, sample);
    // The walk may be put aside, and the output does not hold that long.
    struct recipe_output output = recipe_output_open(&continuations->plan, sample);
    uint64_t entry = reader_u64(&output.reader), distance = entry - step->frame->sp;
    size_t size = reader_left(&output.reader);
    buffer_truncate(&continuations->copy, 0);
    if (size)
        buffer_append(&continuations->copy, reader_bytes(&output.reader, size), size);
    recipe_output_close(&output, NULL, false);
    // Only the innermost continuation is copied.
    if (!entry || entry < step->frame->sp || continuations->frames.count)
        return;

    struct place caller = {.pc = continuations->entry_pc, .sp = entry};
    // Then the thread has no frames on the stack, and the stub stands on the entry itself.
    bool is_thawing = step->was_interrupted ||
                      step->state->registers.pc != jvm_code_map(walk->jvm)->return_barrier;
    if (!is_thawing) {
        if (distance > MAX_ARGUMENTS_SIZE)
            return;
        continuations->is_whole =
            add_chunks(continuations, walk, reader_of(continuations->copy.data, size)) &&
            output.is_whole;
        if (!leave_entry(continuations, walk, step, entry, &caller)) {
            continuations->frames.count = 0;
            return;
        }
    }
    step->ending = STACK_WHOLE;
    place_put(caller, step->state);
}

void continuations_end_sample(struct continuations *continuations,
                              const struct runtime_sample *sample, struct stack_edits *edits)
{
    continuations->frames.count = 0;
    if (!continuations->plan.own.plans)
        return;
    struct recipe_output output = recipe_output_open(&continuations->plan, sample);
    output.is_whole = true; // most samples have no need of it
    recipe_output_close(&output, edits, false);
}
