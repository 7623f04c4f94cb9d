#include "runtime/hotspot/frame_edges.h"

#define WORD 8
#define MAX_EDGES 1024
// Room for a comparison and a few moves.
#define MAX_LOOP_TAIL_SIZE 24

// Moves past an instruction that starts with these bytes and has `operand` more.
static bool skip(struct reader *code, const char *bytes, size_t size, size_t operand)
{
    struct reader at = *code;
    const void *found = reader_bytes(&at, size + operand);
    if (!found || memcmp(found, bytes, size) != 0)
        return false;
    *code = at;
    return true;
}
#define SKIP(code, literal, operand) skip(code, literal, sizeof(literal) - 1, operand)

static void add(frame_edge_list *edges, size_t start, size_t end, uint32_t depth, bool has_saved_fp)
{
    if (start < end && edges->count < MAX_EDGES)
        vec_push(edges, (struct frame_edge){start, end, depth, has_saved_fp});
}

static bool skip_fp_store(struct reader *code)
{
    return SKIP(code, "\x48\x89\x6c\x24", 1) || SKIP(code, "\x48\x89\xac\x24", 4);
}

static bool skip_jump_by_register(struct reader *code)
{
    (void)SKIP(code, "\x41", 0);
    return SKIP(code, "\xff", 0) && (reader_u8(code) & ~7) == 0xe0;
}

// Either touches of the stack, `push %rbp` and `sub $N,%rsp`, or that `sub` and a store of %rbp.
// When the method is retired, a jump overwrites five of the seven bytes of its first instruction.
void frame_edges_of_entry(frame_edge_list *edges, struct reader code, uint32_t frame_size)
{
    size_t entry = code.position;
    if (SKIP(&code, "\x48\x81\xec", 4) || SKIP(&code, "\xe9", 6)) {
        size_t store = code.position;
        if (skip_fp_store(&code)) {
            add(edges, entry, store, 0, false);
            add(edges, store, code.position, frame_size - WORD, false);
            return;
        }
    }
    while (SKIP(&code, "\x89\x84\x24", 4))
        continue;
    bool pushes = SKIP(&code, "\x55", 0);
    size_t pushed = code.position;
    add(edges, entry, pushed + !pushes, 0, false);
    (void)SKIP(&code, "\x48\x8b\xec", 0);
    if (pushes && (SKIP(&code, "\x48\x83\xec", 1) || SKIP(&code, "\x48\x81\xec", 4)))
        add(edges, pushed, code.position, WORD, true);
}

// A return polls for a safepoint, or for an exception after JNI, and may branch to a slow path.
static void add_return(frame_edge_list *edges, struct reader code)
{
    const size_t slow_path_size = 18; // up to its last instruction, a jump
    size_t start = code.position;
    if (SKIP(&code, "\x49\x3b\xa7", 4) || SKIP(&code, "\x49\x3b\x67", 1) ||
        SKIP(&code, "\x49\x83\x7f", 2) || SKIP(&code, "\x49\x81\x7f", 5)) {
        if (SKIP(&code, "\x0f\x87", 0)) {
            int32_t distance = reader_u32(&code);
            struct reader slow = reader_at(&code, code.position + distance);
            size_t slow_start = slow.position;
            if (SKIP(&slow, "\x49\xba", 8) || SKIP(&slow, "\x4c\x8d\x15", 4))
                add(edges, slow_start, slow_start + slow_path_size, 0, false);
        } else if (!SKIP(&code, "\x0f\x85", 4)) {
            return;
        }
    }
    // A stub that throws pops its return address into %rdx, and jumps to the handler.
    (void)SKIP(&code, "\x5a", 0);
    if (SKIP(&code, "\xc3", 0) || SKIP(&code, "\xe9", 4) || skip_jump_by_register(&code))
        add(edges, start, code.position, 0, false);
}

// Calls `found` with the position after each occurrence.
static void find_each(frame_edge_list *edges, struct reader code, const void *bytes, size_t size,
                      void (*found)(frame_edge_list *edges, struct reader code))
{
    const uint8_t *match;
    while (reader_left(&code) &&
           (match = memmem(code.data + code.position, reader_left(&code), bytes, size))) {
        reader_seek(&code, match - code.data + size);
        found(edges, code);
    }
}

static void add_pop_and_return(frame_edge_list *edges, struct reader code)
{
    add(edges, code.position - 1, code.position, WORD, true);
    add_return(edges, code);
}

static void add_leave_and_return(frame_edge_list *edges, struct reader code)
{
    add_return(edges, reader_at(&code, code.position - 1));
}

void frame_edges_of_exits(frame_edge_list *edges, struct reader code, uint32_t frame_size)
{
    // `add $N,%rsp` and `pop %rbp`
    uint32_t size = frame_size - 2 * WORD;
    const uint8_t near[] = {0x48, 0x83, 0xc4, size, 0x5d};
    const uint8_t far[] = {0x48, 0x81, 0xc4, size, size >> 8, size >> 16, size >> 24, 0x5d};
    if (size <= INT8_MAX)
        find_each(edges, code, near, sizeof(near), add_pop_and_return);
    else
        find_each(edges, code, far, sizeof(far), add_pop_and_return);
}

void frame_edges_of_stub(frame_edge_list *edges, struct reader code, uint32_t frame_size)
{
    struct reader at = code;
    if (frame_size <= 2 * WORD || !SKIP(&at, "\x48\x81\xec", 0) ||
        reader_u32(&at) != frame_size - WORD || !skip_fp_store(&at))
        return;
    frame_edges_of_entry(edges, code, frame_size);
    frame_edges_of_exits(edges, code, frame_size);
}

void frame_edges_of_jni_exits(frame_edge_list *edges, struct reader code)
{
    // `leave`, and the first byte of the check for an exception
    find_each(edges, code, "\xc9\x49", 2, add_leave_and_return);
}

size_t loop_jump_after_poll(struct reader code)
{
    size_t poll = code.position;
    // `test %eax,(REGISTER)`
    if (!SKIP(&code, "\x85", 1) && !SKIP(&code, "\x41\x85", 1))
        return 0;
    for (size_t i = 0; i < MAX_LOOP_TAIL_SIZE; i++) {
        struct reader at = reader_at(&code, code.position + i);
        uint8_t first = reader_u8(&at);
        int32_t distance = 0;
        if (first >> 4 == 7 || first == 0xeb)
            distance = (int32_t)(reader_u8(&at) ^ 0x80) - 0x80;
        else if (first == 0xe9 || (first == 0x0f && reader_u8(&at) >> 4 == 8))
            distance = reader_u32(&at);
        if (!at.failed && distance < 0 && at.position + distance <= poll)
            return code.position + i;
    }
    return 0;
}

uint64_t call_target_before(struct reader code, uint64_t return_address)
{
    // `movabs $TARGET,%r10` and `call *%r10`
    struct reader at = reader_at(&code, code.size - LONGEST_CALL_SIZE);
    if (SKIP(&at, "\x49\xba", 0)) {
        uint64_t target = reader_u64(&at);
        if (SKIP(&at, "\x41\xff\xd2", 0))
            return target;
    }
    at = reader_at(&code, code.size - 5);
    return SKIP(&at, "\xe8", 0) ? return_address + (int32_t)reader_u32(&at) : 0;
}
