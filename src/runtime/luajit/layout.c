#include "runtime/luajit/layout.h"

#include "base/vec.h"

// No two landmarks of one routine are further apart.
#define MAX_ROUTINE_SIZE 512
#define EXIT_STUB_PUSHES 2

#define CODE(bytes) bytes, sizeof(bytes) - 1

// Moves past the first occurrence within `limit` bytes.
static void skip_past(struct reader *code, size_t limit, const char *bytes, size_t size)
{
    const uint8_t *from = code->data + code->position;
    const uint8_t *found = memmem(from, MIN(reader_left(code), limit), bytes, size);
    reader_bytes(code, found ? found - from + size : SIZE_MAX);
}

static bool is_next(struct reader *code, const char *bytes, size_t size)
{
    const void *next = reader_bytes(code, size);
    return next && memcmp(next, bytes, size) == 0;
}

// The bytecode JLOOP: mov traces(%r14),%rcx; mov (%rcx,%rax,8),%rax; mov mcode(%rax),%rax.
static bool find_entry(struct reader code, uint64_t address, struct luajit_layout *layout)
{
    while (!code.failed) {
        skip_past(&code, SIZE_MAX, CODE("\x49\x8b\x8e"));
        struct reader entry = code;
        layout->traces = (int32_t)reader_u32(&entry);
        if (!is_next(&entry, CODE("\x48\x8b\x04\xc1\x48\x8b\x40")))
            continue;
        layout->code_field = reader_u8(&entry);
        skip_past(&entry, MAX_ROUTINE_SIZE, CODE("\x49\x89\x96")); // mov %rdx,jit_base(%r14)
        layout->trace_base = (int32_t)reader_u32(&entry);
        skip_past(&entry, MAX_ROUTINE_SIZE, CODE("\x48\x83\xec\x10")); // sub $16,%rsp
        layout->entering = address + entry.position;
        skip_past(&entry, MAX_ROUTINE_SIZE, CODE("\xff\xe0")); // jmp *%rax
        layout->entered = address + entry.position;
        return !entry.failed;
    }
    return false;
}

// Pushes %r13 down to %rbp, sets %rbp, and pushes %rbp down to %rax.
static const char handler_head[] = "\x41\x55\x41\x54\x41\x53\x41\x52\x41\x51\x41\x50\x57\x56\x55"
                                   "\x48\x8d\x6c\x24\x58\x55\x53\x52\x51\x50";
static const uint8_t push_ends[] = {2, 4, 6, 8, 10, 12, 13, 14, 15, 21, 22, 23, 24, 25};

size_t luajit_layout_find_handler(struct reader code)
{
    if (!reader_left(&code))
        return SIZE_MAX;
    skip_past(&code, SIZE_MAX, CODE(handler_head));
    return code.failed ? SIZE_MAX : code.position;
}

static bool find_exits(struct reader code, uint64_t address, struct luajit_layout *layout)
{
    skip_past(&code, SIZE_MAX, CODE(handler_head));
    layout->handler = address + code.position - strlen(handler_head);
    skip_past(&code, MAX_ROUTINE_SIZE, CODE("\x48\x81\xec\x80\0\0\0")); // sub $128,%rsp
    layout->handler_saved = address + code.position;
    static const char find_frame[] = "\x48\x8d\x4c\x24\x10"; // lea 16(%rsp),%rcx
    skip_past(&code, MAX_ROUTINE_SIZE, CODE(find_frame));
    layout->restoring = address + code.position;
    layout->returning = layout->restoring - strlen(find_frame);
    // A build for indirect branch tracking has an endbr64 first.
    struct reader before = reader_at(&code, layout->returning - address - sizeof(uint32_t));
    layout->returning -= is_next(&before, CODE("\xf3\x0f\x1e\xfa")) ? sizeof(uint32_t) : 0;
    skip_past(&code, MAX_ROUTINE_SIZE, CODE("\x48\x89\xcc")); // mov %rcx,%rsp
    layout->returned = address + code.position;
    return !code.failed;
}

bool luajit_layout_find(struct reader code, uint64_t address, struct luajit_layout *layout)
{
    return find_entry(code, address, layout) && find_exits(code, address, layout);
}

uint64_t luajit_layout_exit_size(const struct luajit_layout *layout, uint64_t address)
{
    if (address >= layout->handler_saved)
        return EXIT_STATE_SIZE;
    size_t pushes =
        COUNT_LEADING(i, ARRAY_SIZE(push_ends), layout->handler + push_ends[i] <= address);
    return (EXIT_STUB_PUSHES + pushes) * sizeof(uint64_t);
}
