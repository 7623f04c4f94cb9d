#include "base/fiber.h"

#include <assert.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "base/alloc.h"

// Only the pages that are used take memory.
#define STACK_SIZE MIB
#define GUARD_SIZE (64 * KIB)

// The sanitizers must be told of each switch. Without them, these are NULL.
// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl*, readability-identifier-naming)
#define WEAK __attribute__((weak))
WEAK void __sanitizer_start_switch_fiber(void **saved, const void *bottom, size_t size);
WEAK void __sanitizer_finish_switch_fiber(void *saved, const void **bottom, size_t *size);
WEAK void *__tsan_get_current_fiber(void);
WEAK void *__tsan_create_fiber(unsigned flags);
WEAK void __tsan_destroy_fiber(void *fiber);
WEAK void __tsan_switch_to_fiber(void *fiber, unsigned flags);
// NOLINTEND(bugprone-reserved-identifier, cert-dcl*, readability-identifier-naming)

// A stack, and where on it the work goes on.
struct side {
    ucontext_t context;
    const void *bottom;
    size_t size;
    void *for_tsan;
};

struct fiber {
    struct side own, caller;
    void *memory;
    void (*run)(void *argument); // NULL while it is idle
    void *argument;
};

// Not swapcontext(), at which ASan prints a warning.
static void cross(struct side *from, struct side *to)
{
    volatile bool is_back = false;
    void *saved = NULL;
    getcontext(&from->context);
    if (!is_back) {
        is_back = true;
        if (__sanitizer_start_switch_fiber)
            __sanitizer_start_switch_fiber(&saved, to->bottom, to->size);
        if (__tsan_switch_to_fiber)
            __tsan_switch_to_fiber(to->for_tsan, 0);
        setcontext(&to->context);
    }
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(saved, &to->bottom, &to->size);
}

// makecontext() passes only ints.
static void serve(uint32_t high, uint32_t low)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    struct fiber *fiber = (struct fiber *)((uintptr_t)high << 32 | low);
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(NULL, &fiber->caller.bottom, &fiber->caller.size);
    for (;;) {
        fiber->run(fiber->argument);
        fiber->run = NULL;
        fiber_suspend(fiber);
    }
}

static void prepare(struct fiber *fiber)
{
    ucontext_t *context = &fiber->own.context;
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = (void *)fiber->own.bottom, .ss_size = STACK_SIZE};
    makecontext(context, (void (*)(void))serve, 2, (uint32_t)((uintptr_t)fiber >> 32),
                (uint32_t)(uintptr_t)fiber);
}

struct fiber *fiber_new(void)
{
    char *memory = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    struct fiber *fiber = NEW(struct fiber);
    fiber->memory = memory;
    fiber->own.bottom = memory + GUARD_SIZE;
    fiber->own.size = STACK_SIZE;
    fiber->own.for_tsan = __tsan_create_fiber ? __tsan_create_fiber(0) : NULL;
    if (mprotect(memory + GUARD_SIZE, STACK_SIZE, PROT_READ | PROT_WRITE) < 0) {
        fiber_free(fiber);
        return NULL;
    }
    prepare(fiber);
    return fiber;
}

void fiber_free(struct fiber *fiber)
{
    if (!fiber)
        return;
    assert(!fiber->run);
    if (__tsan_destroy_fiber)
        __tsan_destroy_fiber(fiber->own.for_tsan);
    munmap(fiber->memory, GUARD_SIZE + STACK_SIZE);
    free(fiber);
}

bool fiber_run(struct fiber *fiber, void (*run)(void *argument), void *argument)
{
    assert(!fiber->run);
    fiber->run = run;
    fiber->argument = argument;
    return fiber_resume(fiber);
}

bool fiber_resume(struct fiber *fiber)
{
    assert(fiber->run);
    fiber->caller.for_tsan = __tsan_get_current_fiber ? __tsan_get_current_fiber() : NULL;
    cross(&fiber->caller, &fiber->own);
    return !fiber->run;
}

void fiber_suspend(struct fiber *fiber)
{
    cross(&fiber->own, &fiber->caller);
}
