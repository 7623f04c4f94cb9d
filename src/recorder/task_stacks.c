#include "recorder/task_stacks.h"

#include "runtime/go/goroutines.h"
#include "runtime/python/tasks.h"
#include "unwind/rule_tables.h"
#include "unwind/unwinder.h"

// A task with its awaiters. Deeper ones lose their outer frames.
#define MAX_ASYNCIO_FRAMES 1024

typedef VEC(struct location) location_list;

// ---- asyncio ----

static void learn_asyncio_stack(struct task_waits *waits, const struct task_reader *reader,
                                uint64_t key)
{
    struct task_store *store = waits->store;
    if (!key || u64map_get(&waits->stacks, key))
        return;
    AUTO_FREE location_list frames = {0};
    uint64_t rest = key;
    while (rest && frames.count < MAX_ASYNCIO_FRAMES && !task_store_is_full(store))
        vec_push(&frames, {.offset = frame_table_copy(&store->frames, asyncio_reader_frames(reader),
                                                      asyncio_reader_pop(reader, &rest)),
                           .region = REGION_RUNTIME});
    task_waits_learn(waits, key,
                     task_store_add_stack(store, frames.items, frames.count,
                                          rest ? STACK_TOO_DEEP : STACK_WHOLE));
}

void task_stacks_of_asyncio(struct task_waits *waits, const struct task_reader *reader)
{
    VEC_FOREACH (change, &reader->poll.changes) {
        learn_asyncio_stack(waits, reader, change->stack);
        learn_asyncio_stack(waits, reader, change->awaiters);
    }
}

// ---- Go ----

struct goroutine_walk {
    const struct goroutine_unwinding *unwinding;
    struct rule_place place;
    uint64_t ticket; // for the first rule that was missing
};

static struct cached_rule find_rule(void *context, struct mapping *mapping, uint64_t offset)
{
    struct goroutine_walk *walk = context;
    struct rule_source *rules = walk->unwinding->rules;
    if (mapping != walk->unwinding->program->code || !mapping->object || walk->ticket)
        return (struct cached_rule){0};
    struct cached_rule found = rule_source_cached(rules, mapping->object, offset);
    if (!found.rule)
        walk->ticket = rule_source_request(rules, &walk->place, offset);
    return found;
}

static void unwind(struct goroutine_walk *walk, const struct goroutine_stack *copy,
                   const uint8_t *bytes, struct user_stack *stack)
{
    static const __u64 none_missing[MAX_STACK_CHUNKS / 64];
    const struct go_program *program = walk->unwinding->program;
    const struct arch *arch = arch_of_task(false);
    struct unwind_input input = {
        .arch = arch,
        .registers = {.pc = copy->pc, .known = 1ULL << arch->sp},
        .entry = ENTERED_BY_INTERRUPT,
        .memory = {.parts = {{copy->sp, copy->chunks}},
                   .chunks = bytes,
                   .missing_chunks = none_missing},
        .space = program->space,
        .find_rule = find_rule,
        .context = walk,
    };
    input.registers.values[arch->sp] = copy->sp;
    if (arch->has_link_register) {
        input.registers.values[arch->return_address] = copy->link_register;
        input.registers.known |= 1ULL << arch->return_address;
    }
    walk->place.words = (const void *)bytes;
    walk->place.word_count = copy->chunks * STACK_CHUNK_SIZE / sizeof(uint64_t);
    walk->place.address_mask = arch->address_mask;
    unwind_stack(&input, stack);
    walk->place.word_count = 0;
    // The key of a stack says nothing of frames in other files, such as plugins.
    for (size_t i = 0; i < stack->depth; i++) {
        if (stack->frames[i].mapping != program->code) {
            stack->depth = i;
            stack->ending = STACK_NO_FILE;
        }
    }
}

// As with Go's own tracebacks, but a finalizer shows once it runs the program's code.
static bool is_of_runtime(struct goroutine_walk *walk, const location_list *frames)
{
    for (size_t i = frames->count; i-- > 0;) {
        struct cached_rule found = find_rule(walk, walk->unwinding->program->code,
                                             frames->items[i].offset | RULE_VIEW_GO_FRAMES);
        if (!found.rule || !(found.reach & GO_CODE_IN_RUNTIME))
            return false;
    }
    return true;
}

uint64_t task_stacks_of_goroutines(struct task_waits *waits, const struct task_reader *reader,
                                   struct goroutine_unwinding *unwinding)
{
    const struct goroutine_stacks *fresh = goroutine_reader_stacks(reader);
    const struct mapping *code = unwinding->program->code;
    struct goroutine_walk walk = {.unwinding = unwinding, .place = unwinding->place};
    walk.place.code_start = code->start;
    walk.place.code_size = code->end - code->start;
    walk.place.code_offset = code->offset;
    AUTO_FREE struct user_stack *stack = xreallocarray(NULL, 1, sizeof(*stack));
    AUTO_FREE location_list frames = {0};
    for (; unwinding->done < fresh->list.count; unwinding->done++) {
        const struct goroutine_stack *copy = &fresh->list.items[unwinding->done];
        unwind(&walk, copy, fresh->bytes.items + copy->position, stack);
        frames.count = 0;
        for (size_t i = 0; i < stack->depth; i++)
            vec_push(&frames, {.offset = mapping_offset_of(code, stack->frames[i].address),
                               .region = REGION_OF_PROGRAM});
        bool is_hidden = stack->ending == STACK_WHOLE && is_of_runtime(&walk, &frames);
        if (walk.ticket)
            return walk.ticket;
        task_waits_learn(waits, copy->key,
                         is_hidden ? NO_TASK_STACK
                                   : task_store_add_stack(waits->store, frames.items, frames.count,
                                                          stack->ending));
    }
    return 0;
}
