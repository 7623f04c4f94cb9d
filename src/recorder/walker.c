#include "recorder/walker.h"

#include <assert.h>

#include "base/fiber.h"
#include "recorder/process_notes.h"
#include "recorder/stack_warming.h"
#include "runtime/jit/images.h"
#include "unwind/rule_tables.h"

// A suspended walk holds some tens of KiB. A cgroup may take half of those that the others leave,
// and its further processes wait.
#define MAX_FIBERS 128
#define CGROUP_SLOTS 1021
// Those that wait are woken when this many have been given back, not for each one.
#define FIBERS_WORTH_WAKING 16
#define MAX_IDLE_FIBERS 4
// For messages.
#define IMAGE_NAME "a JIT's code"

struct task {
    struct walker *walker;
    struct walk_request request; // on a fiber, it holds the space and the locations
    struct fiber *fiber;         // NULL for the walker's own task
    bool was_denied;             // something that it had no time to wait for
    uint32_t last_tid;           // whose frames `walk` still has
    struct walk walk;
};

struct walker {
    struct walker_parts parts;
    struct runtime_host runtime_host;
    size_t jit_memory;
    struct task *own, *current;
    VEC(struct task *) idle;
    size_t busy_fibers;
    uint8_t fibers_by_cgroup[CGROUP_SLOTS];
    struct letter *fibers_free; // to post when some are, if any process waits for one
    size_t fibers_given_back;   // since it began to wait
};

static struct task *task_of(struct walk *walk)
{
    return (struct task *)((char *)walk - offsetof(struct task, walk));
}

static bool may_ask(const struct task *task)
{
    return !task->request.is_hurried && task->walk.state == WALK_DONE;
}

static void stop(struct task *task, uint64_t ticket)
{
    task->walk.state = WALK_STOPPED;
    task->walk.ticket = ticket;
}

// Returns whether the ticket has come.
static bool await(struct task *task, uint64_t ticket)
{
    if (!task->fiber) {
        stop(task, ticket);
        return false;
    }
    task->walk.state = WALK_SUSPENDED;
    task->walk.ticket = ticket;
    fiber_suspend(task->fiber);
    task->walk.state = WALK_DONE;
    return !task->request.is_hurried;
}

// Returns false if the mapping's object could be better than it is.
static bool open_file(struct task *task, struct mapping *mapping)
{
    const struct walk_request *request = &task->request;
    struct file_finder *files = task->walker->parts.files;
    uint64_t time = request->sample->record->time;
    while (!file_finder_is_settled(files, mapping, time)) {
        if (!may_ask(task) || !await(task, file_finder_request(files, request->process,
                                                               request->space, mapping, time)))
            return false;
    }
    return true;
}

static struct rule_place place_of_object(const struct task *task, struct object *object,
                                         const char *path)
{
    return (struct rule_place){.object = object,
                               .path = path,
                               .pid = task->request.process->pid,
                               .account = task->request.sample->record->cgroup_id ^
                                          (uint64_t)(object->file ? object->file->owner : 0) << 32};
}

static struct rule_place place_of(const struct task *task, const struct mapping *mapping)
{
    const struct sample *sample = task->request.sample;
    struct rule_place place = place_of_object(task, mapping->object, mapping->backing->path);
    place.code_start = mapping->start;
    place.code_size = mapping->end - mapping->start;
    place.code_offset = mapping->offset;
    if (!(sample->record->flags & SAMPLE_COMPAT)) {
        place.words = (const void *)sample->stack;
        place.word_count = sample->record->parts[0].chunks * STACK_CHUNK_SIZE / sizeof(uint64_t);
        place.address_mask = arch_of_task(false)->address_mask;
    }
    return place;
}

static struct cached_rule seek_rule(struct task *task, struct mapping *mapping, uint64_t offset)
{
    struct rule_source *rules = task->walker->parts.rules;
    for (;;) {
        bool is_settled = open_file(task, mapping);
        struct cached_rule found = {0};
        if (mapping->object && task->walk.state == WALK_DONE)
            found = rule_source_cached(rules, mapping->object, offset);
        if (found.rule || (is_settled && !mapping->object))
            return found;
        if (!may_ask(task)) {
            task->was_denied = true;
            return found;
        }
        if ((offset & RULE_VIEW_MASK) == RULE_VIEW_DERIVED &&
            runtimes_put_off_analysis(process_notes_of(task->request.process)->runtimes,
                                      mapping->object))
            return found;
        struct rule_place place = place_of(task, mapping);
        uint64_t ticket = rule_source_request(rules, &place, offset);
        if (!ticket)
            return found;
        await(task, ticket);
    }
}

static struct cached_rule find_rule(void *context, struct mapping *mapping, uint64_t offset)
{
    struct task *task = context;
    struct object *object = mapping->object;
    if (object && object->file) {
        struct cached_rule found = rule_source_cached(task->walker->parts.rules, object, offset);
        object->last_used = MAX(object->last_used, task->request.sample->record->time);
        if (found.rule)
            return found;
    }
    return seek_rule(task, mapping, offset);
}

// ---- What runtimes may ask for ----

static void examine(void *context, struct mapping *mapping)
{
    struct task *task = ((struct walker *)context)->current;
    while (open_file(task, mapping) && mapping->object && !mapping->object->was_examined &&
           may_ask(task)) {
        struct rule_place place = place_of(task, mapping);
        uint64_t ticket = rule_source_examine(task->walker->parts.rules, &place);
        if (!ticket)
            return;
        await(task, ticket);
    }
    task->was_denied |= !may_ask(task) && !(mapping->object && mapping->object->was_examined);
}

static bool may_suspend(void *context)
{
    struct task *task = ((struct walker *)context)->current;
    if (!may_ask(task))
        task->was_denied = true;
    else if (!task->fiber)
        stop(task, 0);
    return may_ask(task);
}

static void suspend(void *context, uint64_t ticket)
{
    struct task *task = ((struct walker *)context)->current;
    assert(task->fiber);
    if (!await(task, ticket))
        task->was_denied = true;
}

static uint64_t remapped_at(void *context, uint64_t address)
{
    const struct walker *walker = context;
    const struct walk_request *request = &walker->current->request;
    return tracker_remapped_at(walker->parts.tracker, request->process,
                               address_space_find(request->space, address), address,
                               request->sample->record->time);
}

static struct cached_rule cached_rule(void *context, const struct object *image, uint64_t offset)
{
    return rule_source_cached(((struct walker *)context)->parts.rules, image, offset);
}

static bool ask_for_rule(void *context, struct object *image, uint64_t offset)
{
    struct walker *walker = context;
    while (!cached_rule(walker, image, offset).rule && may_suspend(walker)) {
        struct rule_place place = place_of_object(walker->current, image, IMAGE_NAME);
        uint64_t ticket = rule_source_request(walker->parts.rules, &place, offset);
        if (!ticket)
            return false;
        suspend(walker, ticket);
    }
    return true;
}

static void ask_for_listing(void *context, struct object *image)
{
    struct walker *walker = context;
    while (!image->was_examined && may_suspend(walker)) {
        struct rule_place place = place_of_object(walker->current, image, IMAGE_NAME);
        uint64_t ticket = rule_source_examine(walker->parts.rules, &place);
        if (!ticket)
            return;
        suspend(walker, ticket);
    }
}

static void forget(void *context, uint64_t image_id)
{
    rule_source_forget(((struct walker *)context)->parts.rules, image_id);
}

// ---- One walk ----

// A 32-bit vdso can be read only from a live process, which may be gone by its first sample there.
static void open_vdso(struct task *task)
{
    size_t count;
    struct mapping *mappings = address_space_mappings(task->request.space, &count);
    for (size_t i = 0; i < count; i++) {
        if (mappings[i].backing->kind == BACKING_VDSO)
            open_file(task, &mappings[i]);
    }
}

static void read_mappings(struct task *task)
{
    const struct walk_request *request = &task->request;
    uint64_t time = request->sample->record->time;
    if (!may_ask(task)) {
        task->was_denied |= !request->process->is_complete || request->process->reading;
        return;
    }
    uint64_t ticket = tracker_read(task->walker->parts.tracker, request->process, time);
    if (ticket)
        stop(task, ticket);
}

// For a sample from a time in which records of mappings were lost.
static void cut_at_doubt(struct user_stack *stack, const struct process *process, uint64_t time)
{
    for (size_t i = 0; i < stack->depth; i++) {
        if (!process_always_had(process, stack->frames[i].mapping, stack->frames[i].address,
                                time)) {
            stack->depth = i;
            stack->ending = STACK_NO_MAPPING;
        }
    }
}

static void unwind_with_runtimes(struct task *task, const struct unwind_input *input)
{
    const struct walk_request *request = &task->request;
    struct walk *walk = &task->walk;
    struct process_notes *notes = process_notes_of(request->process);
    if (!notes->runtimes && request->sample->record->flags & SAMPLE_COMPAT)
        open_vdso(task);
    if (walk->state != WALK_DONE)
        return;
    if (!notes->runtimes)
        notes->runtimes = runtimes_new(&task->walker->runtime_host, request->process);
    runtimes_unwind(notes->runtimes, request->sample, input, &walk->stack);
    if (walk->stack.ending == STACK_NO_MAPPING)
        read_mappings(task);
    if (request->sample->record->time < request->process->doubted_until)
        cut_at_doubt(&walk->stack, request->process, request->sample->record->time);
    struct runtime_sample in_hand = {
        .sample = request->sample, .input = input, .stack = &walk->stack};
    if (walk->state == WALK_DONE)
        runtimes_label(notes->runtimes, in_hand, &notes->context, may_ask(task), &walk->edits);
    if (walk->state == WALK_DONE)
        runtimes_rewrite(notes->runtimes, request->sample, input, &walk->stack, &walk->edits);
    runtimes_end_walk(notes->runtimes, request->sample->record->time);
}

static void unwind_user_side(struct task *task)
{
    const struct sample *sample = task->request.sample;
    const struct sample_record *record = sample->record;
    struct unwind_input input = {
        .arch = arch_of_task(record->flags & SAMPLE_COMPAT),
        .memory = {.parts = {record->parts[0], record->parts[1], record->parts[2]},
                   .parked = record->parked,
                   .chunks = sample->stack,
                   .missing_chunks = record->missing_chunks,
                   .links = sample->links,
                   .link_count = record->link_count},
        .start_stack = record->start_stack,
        .space = task->request.space,
        .find_rule = find_rule,
        .context = task,
    };
    if (!input.arch) {
        task->walk.stack.ending = STACK_NO_RULE;
        return;
    }
    input.entry = input.arch->load_registers(record->registers, &input.registers);
    unwind_with_runtimes(task, &input);
}

static void run(void *argument)
{
    struct task *task = argument;
    const struct sample *sample = task->request.sample;
    struct walk *walk = &task->walk;
    task->was_denied = false;
    walk->state = WALK_DONE;
    walk->edits.table = location_table_runtime_frames(task->request.locations);
    walk->edits.list.count = 0;
    walk->edits.why_cut = NULL;
    own_labels_clear(&walk->edits.labels);
    walk->edits.lacks_labels = false;
    walk->edits.is_cut = walk->edits.lacks_frames = walk->edits.may_be_inlined = false;
    stack_warm(sample, task->last_tid == sample->record->tid ? &walk->stack : NULL);
    task->last_tid = sample->record->tid;
    walk->stack.depth = 0;
    walk->stack.ending = STACK_WHOLE;
    if (sample->record->flags & SAMPLE_HAS_USER)
        unwind_user_side(task);
    if (task->was_denied)
        walk->stack.ending = STACK_OVERDUE;
    walk->stack_is_whole = walk->stack.ending == STACK_WHOLE;
    if (walk->stack.ending == STACK_WHOLE && walk->edits.is_cut)
        walk->stack.ending = STACK_BEYOND_COPY;
    if (walk->stack.ending == STACK_WHOLE && sample->is_kernel_stack_cut)
        walk->stack.ending = STACK_TOO_DEEP;
}

// ---- Tasks ----

static struct task *task_new(struct walker *walker, struct fiber *fiber)
{
    // Not zeroed, as little of the room for frames is ever touched.
    struct task *task = xreallocarray(NULL, 1, sizeof(*task));
    task->walker = walker;
    task->fiber = fiber;
    task->last_tid = task->walk.stack.depth = 0;
    task->walk.edits = (struct stack_edits){0};
    return task;
}

static void task_free(struct task *task)
{
    fiber_free(task->fiber);
    vec_free(&task->walk.edits.list);
    free(task);
}

static void free_letter(struct letter *letter)
{
    free(letter);
}

static uint8_t *fibers_of_cgroup(struct walker *walker, const struct walk_request *request)
{
    return &walker->fibers_by_cgroup[request->sample->record->cgroup_id % CGROUP_SLOTS];
}

static struct task *take_fiber(struct walker *walker, const struct walk_request *request)
{
    if (walker->busy_fibers + *fibers_of_cgroup(walker, request) >= MAX_FIBERS)
        return NULL;
    if (walker->idle.count)
        return walker->idle.items[--walker->idle.count];
    struct fiber *fiber = fiber_new();
    return fiber ? task_new(walker, fiber) : NULL;
}

static struct walk *wait_for_fiber(struct walker *walker)
{
    if (!walker->fibers_free) {
        walker->fibers_given_back = 0;
        walker->fibers_free = NEW(struct letter);
        *walker->fibers_free =
            (struct letter){.ticket = inbox_ticket(walker->parts.inbox), .open = free_letter};
    }
    stop(walker->own, walker->fibers_free->ticket);
    return &walker->own->walk;
}

static struct walk *begin_on_fiber(struct walker *walker, const struct walk_request *request)
{
    struct task *task = take_fiber(walker, request);
    if (!task)
        return wait_for_fiber(walker);
    walker->busy_fibers++;
    ++*fibers_of_cgroup(walker, request);
    walker->current = task;
    task->request = *request;
    address_space_share(request->space);
    location_table_ref(request->locations);
    fiber_run(task->fiber, run, task);
    return &task->walk;
}

struct walk *walker_begin(struct walker *walker, const struct walk_request *request)
{
    struct task *task = walker->own;
    if (!request->is_hurried && request->sample->record->flags & SAMPLE_HAS_USER &&
        runtimes_read_memory(process_notes_of(request->process)->runtimes)) {
        stop(task, 0);
    } else {
        walker->current = task;
        task->request = *request;
        run(task);
    }
    bool needs_fiber = task->walk.state == WALK_STOPPED && !task->walk.ticket;
    return needs_fiber && request->is_parked ? begin_on_fiber(walker, request) : &task->walk;
}

void walker_resume(struct walker *walker, struct walk *walk, bool is_hurried)
{
    struct task *task = walker->current = task_of(walk);
    assert(walk->state == WALK_SUSPENDED);
    task->request.is_hurried = is_hurried;
    fiber_resume(task->fiber);
}

void walker_release(struct walker *walker, struct walk *walk)
{
    struct task *task = task_of(walk);
    assert(walk->state != WALK_SUSPENDED);
    if (!task->fiber)
        return;
    walker->busy_fibers--;
    --*fibers_of_cgroup(walker, &task->request);
    address_space_unref(task->request.space);
    location_table_unref(task->request.locations);
    if (walker->idle.count < MAX_IDLE_FIBERS)
        vec_push(&walker->idle, task);
    else
        task_free(task);
    if (walker->fibers_free &&
        (++walker->fibers_given_back == FIBERS_WORTH_WAKING || !walker->busy_fibers))
        inbox_post(walker->parts.inbox, TAKE_PTR(walker->fibers_free));
}

struct walker *walker_new(const struct walker_parts *parts)
{
    struct walker *walker = NEW(struct walker);
    walker->parts = *parts;
    walker->runtime_host = (struct runtime_host){
        .examine = examine,
        .targets = {.errands = parts->tracker->errands,
                    .may_suspend = may_suspend,
                    .suspend = suspend,
                    .remapped_at = remapped_at,
                    .context = walker},
        .plans = parts->plans,
        .images = images_new(&(struct image_host){.objects = file_finder_objects(parts->files),
                                                  .cached_rule = cached_rule,
                                                  .ask_for_rule = ask_for_rule,
                                                  .ask_for_listing = ask_for_listing,
                                                  .forget = forget,
                                                  .context = walker}),
        .jit_memory = &walker->jit_memory,
        .caches = parts->runtime_caches,
    };
    walker->own = task_new(walker, NULL);
    return walker;
}

void walker_free(struct walker *walker)
{
    if (!walker)
        return;
    assert(!walker->busy_fibers);
    images_free(walker->runtime_host.images);
    task_free(walker->own);
    VEC_FOREACH (task, &walker->idle)
        task_free(*task);
    vec_free(&walker->idle);
    free(walker->fibers_free);
    free(walker);
}
