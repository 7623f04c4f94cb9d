#include "runtime/runtimes.h"

#include "base/buffer.h"
#include "base/clock.h"

#define RUNTIMES(ROW) ROW(python) ROW(hotspot) ROW(v8) ROW(luajit) ROW(jit)

#define DECLARE(name) extern const struct runtime name##_runtime;
#define POINT_AT(name) &name##_runtime,
RUNTIMES(DECLARE)
const struct runtime *const all_runtimes[] = {RUNTIMES(POINT_AT) NULL};
#define RUNTIME_SLOTS ARRAY_SIZE(all_runtimes)

// When a process runs JIT code, this many of its files are searched for the JIT.
#define MAX_SEARCHED_FILES 256

// A young process may well end before the next drain, and its code is all new. Later the last drain
// has read most of what its last samples need, and they are a small share.
#define YOUTH (10 * SECOND)
#define MAX_PROMPT_SAMPLES 128

struct runtimes {
    const struct runtime_host *host;
    struct target target;
    void *states[RUNTIME_SLOTS];
    struct object *files[RUNTIME_SLOTS]; // held, as a state may point at what was found in its own
    bool was_tried[RUNTIME_SLOTS];
    bool has_steps, reads_memory, wants_fileless;
    uint64_t searched_files; // as address_space_files_changed_at() had it
    uint64_t young_until;
    uint32_t prompt_samples;
    struct runtime_sample *sample; // in hand
};

struct runtimes *runtimes_new(const struct runtime_host *host, const struct process *process)
{
    struct runtimes *runtimes = NEW(struct runtimes);
    runtimes->host = host;
    runtimes->target = (struct target){.process = process,
                                       .host = &host->targets,
                                       .plans = host->plans,
                                       .jit_memory = host->jit_memory};
    runtimes->searched_files = UINT64_MAX;
    return runtimes;
}

void runtimes_free(struct runtimes *runtimes)
{
    for (size_t i = 0; runtimes && all_runtimes[i]; i++) {
        if (runtimes->states[i])
            all_runtimes[i]->detach(runtimes->states[i]);
        if (runtimes->files[i])
            runtimes->files[i]->users--;
    }
    free(runtimes);
}

char *runtimes_symbol_groups(void)
{
    AUTO_BUFFER groups = {0};
    for (size_t i = 0; all_runtimes[i]; i++) {
        for (const char *const *name = all_runtimes[i]->symbols; name && *name; name++)
            buffer_printf(&groups, "%s ", *name);
        buffer_puts(&groups, "\n");
    }
    return buffer_take(&groups);
}

bool runtimes_read_memory(const struct runtimes *runtimes)
{
    return runtimes && runtimes->reads_memory;
}

bool runtimes_need_live_process(const struct runtimes *runtimes)
{
    for (size_t i = 0; runtimes && all_runtimes[i]; i++) {
        const struct runtime *runtime = all_runtimes[i];
        if (runtimes->states[i] && runtime->needs_process &&
            runtime->needs_process(runtimes->states[i]))
            return true;
    }
    return runtimes_read_memory(runtimes);
}

bool runtimes_want_next_sample(struct runtimes *runtimes, uint64_t time)
{
    if (!runtimes_read_memory(runtimes) || runtimes->prompt_samples == MAX_PROMPT_SAMPLES)
        return false;
    if (!runtimes->prompt_samples++)
        runtimes->young_until = time + YOUTH;
    return time < runtimes->young_until;
}

static bool may_suspend(const struct runtimes *runtimes)
{
    return runtimes->host->targets.may_suspend(runtimes->host->targets.context);
}

// Returns whether the stack should be walked again.
static bool attach(struct runtimes *runtimes, size_t runtime, const struct runtime_image *image)
{
    if (!all_runtimes[runtime]->never_reads && !may_suspend(runtimes))
        return false;
    runtimes->was_tried[runtime] = true;
    if (image) {
        runtimes->files[runtime] = image->mapping->object;
        runtimes->files[runtime]->users++;
    }
    runtimes->states[runtime] = all_runtimes[runtime]->attach(runtimes->sample, image);
    bool steps = runtimes->states[runtime] && all_runtimes[runtime]->step;
    runtimes->has_steps |= steps;
    // One without a file reads only for JIT code, which consider_jit() sees first.
    runtimes->reads_memory |=
        image && runtimes->states[runtime] && !all_runtimes[runtime]->never_reads;
    return steps;
}

static bool consider_file(struct runtimes *runtimes, struct mapping *mapping)
{
    const struct runtime_host *host = runtimes->host;
    if (!mapping->object || !mapping->object->was_examined)
        host->examine(host->targets.context, mapping);
    struct object *object = mapping->object;
    struct symbol_match *file = object ? object->runtime : NULL;
    if (!file || runtimes->was_tried[file->group])
        return false;
    const struct symbol_lookup *lookup = &file->lookup;
    struct runtime_image image = {.symbols = lookup->symbols,
                                  .code_start = lookup->segments[0].address,
                                  .mapping = mapping,
                                  .said_notice = &file->said_notice};
    return symbol_lookup_bias(lookup, mapping->start, mapping->offset,
                              mapping->end - mapping->start, &image.bias) &&
           attach(runtimes, file->group, &image);
}

static bool attach_fileless(struct runtimes *runtimes)
{
    bool again = false;
    runtimes->wants_fileless = false;
    for (size_t i = 0; all_runtimes[i]; i++) {
        if (!all_runtimes[i]->symbols && !runtimes->was_tried[i]) {
            again |= attach(runtimes, i, NULL);
            runtimes->wants_fileless |= !runtimes->was_tried[i];
        }
    }
    return again;
}

// The walk cannot get from JIT code to the file of the JIT without its help.
static bool consider_jit(struct runtimes *runtimes)
{
    const struct address_space *space = runtimes->sample->input->space;
    runtimes->reads_memory = true;
    if (runtimes->searched_files == address_space_files_changed_at(space) || !may_suspend(runtimes))
        return false;
    bool again = false;
    size_t count, searched = 0;
    struct mapping *mappings = address_space_mappings(space, &count);
    for (size_t i = 0; i < count && searched < MAX_SEARCHED_FILES; i++) {
        if (mappings[i].backing->kind == BACKING_FILE) {
            again |= consider_file(runtimes, &mappings[i]);
            searched++;
        }
    }
    if (may_suspend(runtimes))
        runtimes->searched_files = address_space_files_changed_at(space);
    return attach_fileless(runtimes) || again;
}

// Only files on a stack are looked at, since those are open anyway.
static bool discover(struct runtimes *runtimes, const struct user_stack *stack)
{
    bool again = false;
    for (size_t i = 0; i < stack->depth; i++) {
        struct mapping *mapping = stack->frames[i].mapping;
        if (i && mapping == stack->frames[i - 1].mapping)
            continue;
        if (mapping_is_generated(mapping))
            again |= consider_jit(runtimes);
        else if (mapping->backing->kind == BACKING_FILE)
            again |= consider_file(runtimes, mapping);
    }
    // JIT code will follow, and by then a short process may be gone.
    if ((again && runtimes->reads_memory) || runtimes->wants_fileless)
        attach_fileless(runtimes);
    return again;
}

static bool offer_step(void *context, struct unwind_step *step)
{
    const struct runtimes *runtimes = context;
    for (size_t i = 0; all_runtimes[i]; i++) {
        if (runtimes->states[i] && all_runtimes[i]->step &&
            all_runtimes[i]->step(runtimes->states[i], runtimes->sample, step)) {
            step->frame->stepper = runtimes->states[i];
            return true;
        }
    }
    return false;
}

void runtimes_unwind(struct runtimes *runtimes, const struct sample *sample,
                     const struct unwind_input *input, struct user_stack *stack)
{
    struct unwind_input helped = *input;
    struct runtime_sample in_hand = {&runtimes->target, sample, input, stack};
    runtimes->sample = &in_hand;
    helped.step_context = runtimes;
    do {
        helped.step = runtimes->has_steps ? offer_step : NULL;
        unwind_stack(&helped, stack);
    } while (!(sample->record->flags & SAMPLE_COMPAT) && discover(runtimes, stack));
    runtimes->sample = NULL;
}

static bool has_unnamed_code(const struct user_stack *stack, const struct stack_edits *edits)
{
    for (size_t i = 0; i < stack->depth; i++) {
        if (mapping_is_generated(stack->frames[i].mapping) && !stack_edits_has_replaced(edits, i))
            return true;
    }
    return false;
}

void runtimes_rewrite(struct runtimes *runtimes, const struct sample *sample,
                      const struct unwind_input *input, const struct user_stack *stack,
                      struct stack_edits *edits)
{
    struct runtime_sample in_hand = {&runtimes->target, sample, input, stack};
    for (size_t i = 0; all_runtimes[i]; i++) {
        if (runtimes->states[i] && all_runtimes[i]->rewrite)
            all_runtimes[i]->rewrite(runtimes->states[i], &in_hand, edits);
    }
    edits->lacks_frames |= runtimes->reads_memory && has_unnamed_code(stack, edits);
}
