#include "runtime/runtimes.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/notices.h"
#include "base/text.h"
#include "runtime/trace/labeller.h"
#include "runtime/unread.h"
#include "unwind/rule_tables.h"

// clang-format off
#define RUNTIMES(ROW)                                                                              \
    ROW(python)                                                                                    \
    ROW(hotspot)                                                                                   \
    ROW(v8)                                                                                        \
    ROW(luajit)                                                                                    \
    ROW(lua)                                                                                       \
    ROW(php)                                                                                       \
    ROW(ruby)                                                                                      \
    ROW(dotnet)                                                                                    \
    ROW(perl)                                                                                      \
    ROW(beam)                                                                                      \
    ROW(jit)
// clang-format on

#define DECLARE(name) extern const struct runtime name##_runtime;
#define POINT_AT(name) &name##_runtime,
RUNTIMES(DECLARE)
const struct runtime *const all_runtimes[] = {RUNTIMES(POINT_AT) NULL};
#define RUNTIME_SLOTS ARRAY_SIZE(all_runtimes)
// The one for any generated code. The groups of symbols after its own are its helpers, and then
// the runtimes that have no module. A file may be both.
#define ANY_JIT (RUNTIME_SLOTS - 2)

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
    struct trace_labeller *labeller; // may be NULL
    struct cache_share caches;
    bool has_steps, has_caches, reads_memory, wants_any_jit, has_context_file;
    bool is_first_walk, has_put_off, runs_unread; // of the sample in hand
    uint64_t searched_files;                      // as address_space_files_changed_at() had it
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
                                       .images = host->images,
                                       .jit_memory = host->jit_memory};
    runtimes->searched_files = UINT64_MAX;
    runtimes->caches.owner = runtimes;
    return runtimes;
}

void runtimes_free(struct runtimes *runtimes)
{
    if (!runtimes)
        return;
    cache_budget_remove(runtimes->host->caches, &runtimes->caches);
    for (size_t i = 0; all_runtimes[i]; i++) {
        if (runtimes->states[i])
            all_runtimes[i]->detach(runtimes->states[i]);
        if (runtimes->files[i])
            runtimes->files[i]->users--;
    }
    trace_labeller_free(runtimes->labeller);
    free(runtimes);
}

void runtimes_forget(void *runtimes)
{
    void **states = ((struct runtimes *)runtimes)->states;
    for (size_t i = 0; all_runtimes[i]; i++) {
        if (states[i] && all_runtimes[i]->forget)
            all_runtimes[i]->forget(states[i]);
    }
}

void runtimes_end_walk(struct runtimes *runtimes, uint64_t time)
{
    if (!runtimes->has_caches)
        return;
    size_t memory = 0;
    for (size_t i = 0; all_runtimes[i]; i++) {
        if (runtimes->states[i] && all_runtimes[i]->memory)
            memory += all_runtimes[i]->memory(runtimes->states[i]);
    }
    cache_budget_settle(runtimes->host->caches, &runtimes->caches, memory, time);
}

static void add_group(struct buffer *groups, const char *const *names)
{
    for (; names && *names; names++)
        buffer_printf(groups, "%s ", *names);
    buffer_puts(groups, "\n");
}

char *runtimes_symbol_groups(void)
{
    AUTO_BUFFER groups = {0};
    for (size_t i = 0; all_runtimes[i]; i++)
        add_group(&groups, all_runtimes[i]->symbols);
    for (const char *const *const *names = all_runtimes[ANY_JIT]->helpers; *names; names++)
        add_group(&groups, *names);
    unread_runtimes_add_groups(&groups);
    return buffer_take(&groups);
}

struct symbol_match *runtimes_examine(const struct elf_file *file, const char *groups)
{
    if (!*groups)
        return NULL;
    struct symbol_match *match = symbol_match_find(file, groups);
    AUTO_FREE char *own_groups = runtimes_symbol_groups();
    if (!text_equal(groups, own_groups))
        return match;
    for (size_t i = 0; i < ANY_JIT && !(match && match->group < ANY_JIT); i++) {
        if (all_runtimes[i]->recognize && all_runtimes[i]->recognize(file)) {
            free(match);
            match = symbol_match_of_group(file, groups, i);
        }
    }
    if (match && match->group > ANY_JIT)
        unread_runtime_examine(file, &match->lookup);
    if (match && match->group < ANY_JIT && all_runtimes[match->group]->examine)
        all_runtimes[match->group]->examine(file, &match->lookup);
    return match;
}

void runtime_say_unreadable(const struct runtime_image *image, const char *what, const char *cure)
{
    if (!*image->said_notice)
        notice_say("%s is %s, so its stacks have only native frames%s%s%s",
                   image->mapping->backing->path, what, cure ? " (" : "", cure ?: "",
                   cure ? ")" : "");
    *image->said_notice = true;
}

bool runtimes_read_memory(const struct runtimes *runtimes)
{
    return runtimes && runtimes->reads_memory;
}

bool runtimes_need_live_process(const struct runtimes *runtimes)
{
    return runtimes && (runtimes->reads_memory || runtimes->target.needs_own_plan);
}

bool runtimes_want_next_sample(struct runtimes *runtimes, uint64_t time)
{
    if (!runtimes_read_memory(runtimes) || runtimes->prompt_samples == MAX_PROMPT_SAMPLES)
        return false;
    if (!runtimes->prompt_samples++)
        runtimes->young_until = time + YOUTH;
    return time < runtimes->young_until;
}

struct task_reader *runtimes_new_task_reader(const struct runtimes *runtimes)
{
    for (size_t i = 0; runtimes && all_runtimes[i]; i++) {
        if (runtimes->states[i] && all_runtimes[i]->new_task_reader)
            return all_runtimes[i]->new_task_reader(runtimes->states[i],
                                                    runtimes->target.process->pid);
    }
    return NULL;
}

static bool may_suspend(const struct runtimes *runtimes)
{
    return target_may_wait(&runtimes->target);
}

// Returns whether the stack should be walked again.
static bool attach(struct runtimes *runtimes, size_t runtime, const struct runtime_image *image)
{
    if (!all_runtimes[runtime]->reads_only_for_jit && !may_suspend(runtimes))
        return false;
    runtimes->was_tried[runtime] = true;
    if (image) {
        runtimes->files[runtime] = image->mapping->object;
        runtimes->files[runtime]->users++;
    }
    runtimes->states[runtime] = all_runtimes[runtime]->attach(runtimes->sample, image);
    bool steps = runtimes->states[runtime] && all_runtimes[runtime]->step;
    runtimes->has_steps |= steps;
    runtimes->has_caches |= runtimes->states[runtime] && all_runtimes[runtime]->memory;
    // One without a file reads only for JIT code, which consider_jit() sees first.
    runtimes->reads_memory |=
        image && runtimes->states[runtime] && !all_runtimes[runtime]->reads_only_for_jit;
    return steps || runtime == ANY_JIT;
}

static bool is_helper(size_t group)
{
    const char *const *const *names = all_runtimes[ANY_JIT]->helpers;
    for (size_t i = ANY_JIT + 1; *names && i < group; i++)
        names++;
    return *names;
}

// For a file on a stack.
static void note_if_unread(struct runtimes *runtimes, const struct mapping *mapping)
{
    struct symbol_match *file = mapping->object ? mapping->object->runtime : NULL;
    const struct unread_runtime *unread =
        file && file->group > ANY_JIT ? unread_runtime_of(&file->lookup) : NULL;
    if (!unread)
        return;
    runtime_say_unreadable(
        &(struct runtime_image){.mapping = mapping, .said_notice = &file->said_notice},
        unread->name, unread->cure);
    // The others count if their code has no name.
    runtimes->runs_unread |= !unread->cure;
}

static bool consider_file(struct runtimes *runtimes, struct mapping *mapping, bool is_for_jit)
{
    const struct runtime_host *host = runtimes->host;
    if (!mapping->object || !mapping->object->was_examined)
        host->examine(host->targets.context, mapping);
    struct object *object = mapping->object;
    runtimes->has_context_file |= object && !context_facts_are_empty(&object->facts.context);
    struct symbol_match *file = object ? object->runtime : NULL;
    if (!file || (file->group > ANY_JIT ? !is_for_jit || !is_helper(file->group)
                                        : runtimes->was_tried[file->group]))
        return false;
    const struct symbol_lookup *lookup = &file->lookup;
    struct runtime_image image = {.symbols = lookup->symbols,
                                  .lookup = lookup,
                                  .code_start = lookup->segments[0].address,
                                  .mapping = mapping,
                                  .said_notice = &file->said_notice};
    if (!symbol_lookup_bias(lookup, mapping->start, mapping->offset, mapping->end - mapping->start,
                            &image.bias))
        return false;
    if (file->group > ANY_JIT)
        return all_runtimes[ANY_JIT]->add_helper(runtimes->states[ANY_JIT],
                                                 file->group - ANY_JIT - 1, &image);
    return attach(runtimes, file->group, &image);
}

static bool attach_any_jit(struct runtimes *runtimes)
{
    bool again = !runtimes->was_tried[ANY_JIT] && attach(runtimes, ANY_JIT, NULL);
    runtimes->wants_any_jit = !runtimes->was_tried[ANY_JIT];
    return again;
}

// Only the runtimes of 64-bit processes are known.
static bool may_search_files(const struct runtimes *runtimes)
{
    return !(runtimes->sample->sample->record->flags & SAMPLE_COMPAT);
}

// The walk cannot get from JIT code to the file of the JIT without its help.
static bool consider_jit(struct runtimes *runtimes)
{
    const struct address_space *space = runtimes->sample->input->space;
    runtimes->reads_memory = true;
    if (runtimes->searched_files == address_space_files_changed_at(space) || !may_suspend(runtimes))
        return false;
    bool again = attach_any_jit(runtimes);
    size_t count, searched = 0;
    struct mapping *mappings = address_space_mappings(space, &count);
    for (size_t i = 0; may_search_files(runtimes) && i < count && searched < MAX_SEARCHED_FILES;
         i++) {
        if (mappings[i].backing->kind == BACKING_FILE) {
            again |= consider_file(runtimes, &mappings[i], runtimes->states[ANY_JIT]);
            searched++;
        }
    }
    if (may_suspend(runtimes))
        runtimes->searched_files = address_space_files_changed_at(space);
    return again;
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
        else if (mapping->backing->kind == BACKING_FILE && may_search_files(runtimes))
            again |= consider_file(runtimes, mapping, false);
        note_if_unread(runtimes, mapping);
    }
    // JIT code will follow, and by then a short process may be gone.
    if ((again && runtimes->reads_memory) || runtimes->wants_any_jit)
        attach_any_jit(runtimes);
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

static struct cached_rule find_rule(void *context, struct mapping *mapping, uint64_t offset)
{
    const struct runtimes *runtimes = context;
    const struct unwind_input *input = runtimes->sample->input;
    if (!mapping_is_generated(mapping)) {
        // This may be how a file turns out not to be ELF.
        struct cached_rule found = input->find_rule(input->context, mapping, offset);
        if (!mapping_is_generated(mapping))
            return found;
    }
    uint64_t address = mapping->start + (offset & ~RULE_VIEW_MASK) - mapping->offset;
    return all_runtimes[ANY_JIT]->find_rule(runtimes->states[ANY_JIT], runtimes->sample, address,
                                            offset & RULE_VIEW_MASK);
}

bool runtimes_put_off_analysis(struct runtimes *runtimes, const struct object *object)
{
    size_t group = object->runtime ? object->runtime->group : ANY_JIT;
    if (!runtimes->is_first_walk || group >= ANY_JIT || runtimes->was_tried[group])
        return false;
    return runtimes->has_put_off = true;
}

static bool is_doubted(const struct runtimes *runtimes, bool *was_beyond_copy)
{
    void *state = runtimes->states[ANY_JIT];
    if (!state || !all_runtimes[ANY_JIT]->review(state, runtimes->sample))
        return false;
    *was_beyond_copy = runtimes->sample->stack->ending == STACK_BEYOND_COPY;
    return true;
}

void runtimes_unwind(struct runtimes *runtimes, const struct sample *sample,
                     const struct unwind_input *input, struct user_stack *stack)
{
    struct unwind_input helped = *input;
    struct runtime_sample in_hand = {&runtimes->target, sample, input, stack};
    runtimes->sample = &in_hand;
    runtimes->caches.is_in_use = true;
    helped.step_context = runtimes;
    runtimes->is_first_walk = true;
    runtimes->runs_unread = runtimes->target.needs_own_plan = false;
    bool was_beyond_copy = false;
    do {
        runtimes->has_put_off = false;
        helped.step = runtimes->has_steps ? offer_step : NULL;
        if (runtimes->states[ANY_JIT]) {
            helped.find_rule = find_rule;
            helped.context = runtimes;
        }
        unwind_stack(&helped, stack);
        runtimes->is_first_walk = false;
    } while (discover(runtimes, stack) || runtimes->has_put_off ||
             is_doubted(runtimes, &was_beyond_copy));
    // The doubted steps may have been true, and then a fiber's copy has to grow.
    if (was_beyond_copy && stack->ending != STACK_WHOLE)
        stack->ending = STACK_BEYOND_COPY;
    runtimes->sample = NULL;
}

void runtimes_label(struct runtimes *runtimes, struct runtime_sample sample,
                    struct context_watch *watch, bool may_wait, struct stack_edits *edits)
{
    if (!runtimes->has_context_file && !watch->published.has_thread_context && !runtimes->labeller)
        return;
    sample.target = &runtimes->target;
    struct trace_request request = {
        .host = runtimes->host, .sample = &sample, .watch = watch, .may_wait = may_wait};
    trace_label_sample(&runtimes->labeller, &request, edits);
}

static const char *describe(const struct runtimes *runtimes, const struct runtime_sample *sample,
                            size_t position)
{
    const char *name = NULL;
    for (size_t i = 0; all_runtimes[i] && !name; i++) {
        if (runtimes->states[i] && all_runtimes[i]->describe)
            name = all_runtimes[i]->describe(runtimes->states[i], sample, position);
    }
    return name;
}

// Returns whether any generated code is left without a name.
static bool describe_rest(const struct runtimes *runtimes, const struct runtime_sample *sample,
                          struct stack_edits *edits)
{
    bool has_unnamed = false;
    for (size_t i = 0; i < sample->stack->depth; i++) {
        if (!mapping_is_generated(sample->stack->frames[i].mapping) ||
            stack_edits_has_replaced(edits, i))
            continue;
        struct runtime_function function = {.name = describe(runtimes, sample, i)};
        if (function.name)
            stack_edits_replace(
                edits, i, frame_table_add(edits->table, &(struct runtime_frame){&function, 0}, 1));
        has_unnamed |= !function.name;
    }
    return has_unnamed;
}

void runtimes_rewrite(struct runtimes *runtimes, const struct sample *sample,
                      const struct unwind_input *input, const struct user_stack *stack,
                      struct stack_edits *edits)
{
    struct runtime_sample in_hand = {&runtimes->target, sample, input, stack};
    size_t past_end = 0;
    for (size_t i = 0; all_runtimes[i]; i++) {
        if (!runtimes->states[i] || !all_runtimes[i]->rewrite)
            continue;
        all_runtimes[i]->rewrite(runtimes->states[i], &in_hand, edits);
        // Beyond the native frames, nothing tells how two runtimes' frames lie among each other.
        size_t count = stack_edits_count_from(edits, stack->depth);
        edits->list.count -= past_end ? count - past_end : 0;
        past_end = past_end ?: count;
    }
    bool has_unnamed = runtimes->reads_memory && describe_rest(runtimes, &in_hand, edits);
    edits->lacks_frames |= runtimes->runs_unread || has_unnamed;
}
