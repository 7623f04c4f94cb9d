// Stands in front of the program's allocator. A call that is not sampled costs one test, and then
// jumps to the allocator with its arguments untouched.
#include <stdlib.h>

#include "preload/lottery.h"
#include "preload/probes.h"
#include "preload/sampled.h"
#include "preload/symbols.h"

// No hooked function has more than three arguments, and all are passed as these are.
typedef uintptr_t word;
typedef word allocator_call(word a, word b, word c);

// Each row has a name, the size that is allocated, the pointer that is freed, and what stands in if
// no library has the function. Only a weak reference can lead there. Programs detect an allocator
// by such a reference to mallocx() or tc_malloc(), so of its own names only those that free are
// here.
// clang-format off
#define NEW_HOOKS(ROW, prefix) \
    ROW(prefix##m,                               a, 0, insist(CALL(malloc, a, 0))) \
    ROW(prefix##mRKSt9nothrow_t,                 a, 0, CALL(malloc, a, 0)) \
    ROW(prefix##mSt11align_val_t,                a, 0, insist(CALL(memalign, b, a))) \
    ROW(prefix##mSt11align_val_tRKSt9nothrow_t,  a, 0, CALL(memalign, b, a))
#define FREE_HOOK(ROW, name) ROW(name, 0, a, CALL(free, a, 0))
#define DELETE_HOOKS(ROW, prefix) \
    FREE_HOOK(ROW, prefix##Pv) \
    FREE_HOOK(ROW, prefix##Pvm) \
    FREE_HOOK(ROW, prefix##PvRKSt9nothrow_t) \
    FREE_HOOK(ROW, prefix##PvSt11align_val_t) \
    FREE_HOOK(ROW, prefix##PvmSt11align_val_t) \
    FREE_HOOK(ROW, prefix##PvSt11align_val_tRKSt9nothrow_t)
#define HOOKS(ROW) \
    ROW(malloc,         a,     0, insist(0)) \
    ROW(free,           0,     a, insist(0)) \
    ROW(calloc,         a * b, 0, insist(0)) \
    ROW(realloc,        b,     a, insist(0)) \
    ROW(reallocarray,   b * c, a, CALL(realloc, a, product(b, c))) \
    ROW(posix_memalign, c,     0, insist(0)) \
    ROW(aligned_alloc,  b,     0, CALL(memalign, a, b)) \
    ROW(memalign,       b,     0, insist(0)) \
    ROW(valloc,         a,     0, insist(0)) \
    ROW(pvalloc,        a,     0, CALL(valloc, a, 0)) \
    FREE_HOOK(ROW, free_sized) \
    FREE_HOOK(ROW, free_aligned_sized) \
    FREE_HOOK(ROW, dallocx) \
    FREE_HOOK(ROW, sdallocx) \
    ROW(rallocx,        b,     a, (int)c ? 0 : CALL(realloc, a, b)) \
    NEW_HOOKS(ROW, _Znw) \
    NEW_HOOKS(ROW, _Zna) \
    DELETE_HOOKS(ROW, _Zdl) \
    DELETE_HOOKS(ROW, _Zda) \
    FREE_HOOK(ROW, tc_free) \
    FREE_HOOK(ROW, tc_free_sized) \
    ROW(tc_realloc,     b,     a, CALL(realloc, a, b))
// clang-format on

#define CALL(name, first, second) hook_##name(first, second, 0)
#define EXPORTED __attribute__((visibility("default")))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

#define NUMBER(name, ...) HOOK_##name,
enum hook {
    HOOKS(NUMBER) HOOK_COUNT
};
#define FIRST_OPERATOR HOOK__Znwm

#define DECLARE(name, ...)                                                                         \
    EXPORTED allocator_call hook_##name __asm__(#name);                                            \
    static allocator_call first_##name;
HOOKS(DECLARE)

#define POINT_AT_FIRST(name, ...) first_##name,
static allocator_call *volatile next[HOOK_COUNT] = {HOOKS(POINT_AT_FIRST)};
// The C++ library's operators are not, as they call malloc() or the program's own operators. Nor is
// another library's tc_free().
static bool is_sampled[HOOK_COUNT];

static _Thread_local struct {
    uint64_t countdown; // bytes until the next sample
    uint64_t dice;      // 0 until its first allocation
} thread __attribute__((tls_model("initial-exec")));

DEFINE_SEMAPHORE(alloc);
DEFINE_SEMAPHORE(free);

// ---- Finding the allocator ----

static word insist(word result)
{
    if (!result)
        abort();
    return result;
}

static word product(word a, word b)
{
    word result;
    return __builtin_mul_overflow(a, b, &result) ? UINTPTR_MAX : result;
}

#define DEFINE_STAND_IN(name, size, freed, stand_in)                                               \
    static word stand_in_for_##name(word a, word b, word c)                                        \
    {                                                                                              \
        (void)a, (void)b, (void)c;                                                                 \
        return stand_in;                                                                           \
    }
HOOKS(DEFINE_STAND_IN)

#define QUOTE(name, ...) #name,
#define POINT_AT_STAND_IN(name, ...) stand_in_for_##name,

// Other libraries' constructors allocate before this library's runs. Two threads may do this at
// once.
static void start(void)
{
    static const char *const names[] = {HOOKS(QUOTE)};
    static allocator_call *const stand_ins[] = {HOOKS(POINT_AT_STAND_IN)};
    static bool has_started;
    if (__atomic_load_n(&has_started, __ATOMIC_ACQUIRE))
        return;
    struct definition found[HOOK_COUNT];
    for (volatile struct definition *each = found; each < found + HOOK_COUNT; each++)
        each->address = NULL, each->is_in_allocator = each->is_shadowed = false;
    symbols_find_next(names, found, HOOK_COUNT);
    for (int hook = 0; hook < HOOK_COUNT; hook++) {
        found[hook].is_in_allocator |= hook < FIRST_OPERATOR && found[hook].address;
        // An allocator in front gets all frees, also of what it has no function of its own to make.
        // Only a wrapper passes on those that it has.
        bool sees_frees = !found[HOOK_free].is_shadowed || found[hook].is_shadowed;
        is_sampled[hook] = found[hook].is_in_allocator && sees_frees;
        next[hook] = (allocator_call *)found[hook].address ?: stand_ins[hook];
    }
    // A plugin of a C program then finds the operators that it would have found, such as its own.
    if (!__atomic_exchange_n(&has_started, true, __ATOMIC_ACQ_REL))
        symbols_withdraw(names, found, HOOK_COUNT);
}

#define DEFINE_FIRST(name, ...)                                                                    \
    static word first_##name(word a, word b, word c)                                               \
    {                                                                                              \
        start();                                                                                   \
        return next[HOOK_##name](a, b, c);                                                         \
    }
HOOKS(DEFINE_FIRST)

// ---- Sampling ----

// Or all children of a server would sample the same allocations, and their errors would add up.
static void part_from_child(void)
{
    thread.dice = lottery_seed(thread.dice);
    thread.countdown = lottery_draw(&thread.dice);
}

static void part_from_parent(void)
{
    thread.dice = ~thread.dice;
    part_from_child();
}

// glibc's and musl's.
typedef void fork_handler(void);
__attribute__((weak)) int register_atfork(fork_handler *, fork_handler *, fork_handler *,
                                          void *library) __asm__("__register_atfork");
__attribute__((weak)) int pthread_atfork(fork_handler *, fork_handler *, fork_handler *);

__attribute__((constructor)) static void start_with_program(void)
{
    start();
    if (register_atfork)
        register_atfork(NULL, part_from_child, part_from_parent, NULL);
    else if (pthread_atfork)
        pthread_atfork(NULL, part_from_child, part_from_parent);
}

// For an allocation that has run the countdown out. Winds it up again.
static bool is_chosen(word size)
{
    if (!thread.dice) {
        start();
        thread.dice = lottery_seed(0);
        if (!__builtin_sub_overflow(lottery_draw(&thread.dice), size, &thread.countdown))
            return false;
    }
    thread.countdown = lottery_draw(&thread.dice);
    return IS_WATCHED(alloc);
}

__attribute__((noinline)) static void announce_free(word pointer)
{
    if (IS_WATCHED(free))
        FIRE_FREE(pointer);
}

// It holds no state across the call, which may throw.
__attribute__((noinline)) static word allocate_sample(word a, word b, word c, enum hook hook,
                                                      word size)
{
    if (!is_chosen(size) || !is_sampled[hook])
        return next[hook](a, b, c);
    uint64_t countdown = thread.countdown;
    word result = next[hook](a, b, c), pointer = result;
    if (hook == HOOK_posix_memalign)
        pointer = (int)result == 0 ? *(word *)a : 0;
    // If the allocator called another hook, these bytes have had their chance there.
    if (!pointer || thread.countdown != countdown)
        return result;
    bool is_followed = sampled_add(pointer);
    FIRE_ALLOC(pointer, size, lottery_weigh(size));
    if (!is_followed)
        announce_free(pointer);
    return result;
}

static inline word allocate(word a, word b, word c, enum hook hook, word size)
{
    if (RARELY(__builtin_sub_overflow(thread.countdown, size, &thread.countdown)))
        return allocate_sample(a, b, c, hook, size);
    return next[hook](a, b, c);
}

// The probe comes first, as afterwards the address may be another thread's.
__attribute__((noinline)) static word free_sample(word a, word b, word c, enum hook hook, word size)
{
    if (sampled_remove(a))
        announce_free(a);
    return allocate(a, b, c, hook, size);
}

#define IS_ZERO(expression) (#expression[0] == '0')
#define DEFINE_HOOK(name, size, freed, ...)                                                        \
    __attribute__((aligned(32))) word hook_##name(word a, word b, word c)                          \
    {                                                                                              \
        if (!IS_ZERO(freed) && RARELY(sampled_may_have(freed)))                                    \
            return free_sample(a, b, c, HOOK_##name, size);                                        \
        return IS_ZERO(size) ? next[HOOK_##name](a, b, c) : allocate(a, b, c, HOOK_##name, size);  \
    }
HOOKS(DEFINE_HOOK)

// AddressSanitizer would end a program whose first library is another. It still sees every call.
EXPORTED const char *sanitizer_options(void) __asm__("__asan_default_options");
const char *sanitizer_options(void)
{
    return "verify_asan_link_order=0";
}
