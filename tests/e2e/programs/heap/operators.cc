// Prints what new does when it fails, as a program or as a plugin. With OWN_OPERATORS, it replaces
// the two that all others lead to, and counts their calls.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <new>

static volatile size_t too_much = SIZE_MAX / 4;
static char *volatile last;
static int handled, news, deletes;

#ifdef OWN_OPERATORS
__attribute__((noipa)) void *operator new(size_t size)
{
    news++;
    return malloc(size) ?: throw std::bad_alloc();
}

__attribute__((noipa)) void operator delete(void *block) noexcept
{
    deletes++;
    free(block);
}
#endif

static void give_up_at_last()
{
    if (++handled % 3 == 0)
        std::set_new_handler(nullptr);
}

template <typename Call> static void attempt(const char *name, Call call)
{
    std::set_new_handler(give_up_at_last);
    try {
        printf("%s gives %p", name, call());
    } catch (const std::bad_alloc &) {
        printf("%s throws", name);
    }
    printf(" after %d calls of the handler\n", handled);
}

int main()
{
    attempt("new", [] { return operator new(too_much); });
    attempt("new[]", [] { return operator new[](too_much); });
    attempt("nothrow", [] { return operator new(too_much, std::nothrow); });
    attempt("aligned", [] { return operator new (too_much, std::align_val_t{64}); });
    std::set_new_handler(nullptr);
    delete[](last = new char[32 << 20]);
    printf("%d and %d calls of its own\n", news, deletes);
    return 0;
}
