// HotSpot's port to x86-64.
#include <string.h>

#include "runtime/hotspot/cpu.h"

#define CODE_ALIGNMENT 32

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

// `test %eax,(ADDRESS)`
static bool is_poll(struct reader code)
{
    return (SKIP(&code, "\x85", 0) || SKIP(&code, "\x41\x85", 0)) && reader_u8(&code) < 8;
}

// It pushes %rbx in place of one.
static bool lacks_return_address(struct reader code)
{
    return SKIP(&code, "\x53", 0);
}

// It loads the method into %rbx.
static bool starts_call_stub(struct reader code)
{
    return SKIP(&code, "\x48\xbb", 0);
}

// `push %rbp` and `mov %rsp,%rbp`; the barrier at a method's entry pushes -1 first. The one that
// forwards exceptions comes first, and starts with `mov (%rsp),%rdi`.
static bool starts_routine(struct reader code)
{
    if (!code.position && SKIP(&code, "\x48\x8b\x3c\x24", 0))
        return true;
    (void)(SKIP(&code, "\x6a\xff", 0) || SKIP(&code, "\x68\xff\xff\xff\xff", 0));
    return SKIP(&code, "\x55\x48\x8b\xec", 0);
}

static uint64_t codelet_start(UNUSED struct reader code, uint64_t address)
{
    return address + -address % CODE_ALIGNMENT;
}

static uint64_t call_target_before(struct reader code, uint64_t return_address)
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

// C1 replaces some jumps once a class is loaded. This gives the size of the instruction that one
// stands for, or 0. It leads to a call and a jump back, and a move before these has the size.
static size_t patch_site_size(struct reader code)
{
    size_t site = code.position;
    if (!SKIP(&code, "\xe9", 0))
        return 0;
    int32_t distance = reader_u32(&code);
    struct reader stub = reader_at(&code, code.position + distance - 5);
    size_t size = SKIP(&stub, "\xb8", 3) ? reader_u8(&stub) : 0;
    if (!SKIP(&stub, "\xe8", 4))
        return 0;
    (void)SKIP(&stub, "\x0f\x1f\x84\x00", 4); // marks a call since version 21
    if (!SKIP(&stub, "\xe9", 0))
        return 0;
    distance = reader_u32(&stub);
    return stub.position + distance == site && !stub.failed ? size : 0;
}

// The instruction has seven bytes. It makes the frame if a store of %rbp follows, and otherwise it
// only touches the stack.
static void restore_method_entry(uint8_t *entry, size_t size, uint32_t frame_size)
{
    struct reader code = reader_of(entry, size);
    if (!SKIP(&code, "\xe9", 6))
        return;
    bool makes_frame = SKIP(&code, "\x48\x89\x6c\x24", 1) || SKIP(&code, "\x48\x89\xac\x24", 4);
    uint32_t room = makes_frame ? frame_size - sizeof(uint64_t) : 0;
    const uint8_t subtraction[] = {0x48, 0x81, 0xec, room, room >> 8, room >> 16, room >> 24};
    memcpy(entry, subtraction, sizeof(subtraction));
}

static void amend_effects(struct reader code, bool is_exception_stub, struct effects *effects)
{
    uint8_t patch_size = effects->flow == FLOW_JUMP ? patch_site_size(code) : 0;
    if (patch_size) { // what it has left of the instruction is no code
        *effects = (struct effects){.size = patch_size};
    } else if (effects->flow == FLOW_STOP && SKIP(&code, "\x0f\xff", 0)) {
        // A trap over the padding after a call.
        *effects = (struct effects){.flow = FLOW_PADDING, .size = 8};
    } else if (effects->flow == FLOW_CALL && SKIP(&code, "\xe8\0\0\0\0", 0)) {
        // It only pushes its own address.
        *effects = (struct effects){.size = effects->size};
        effects_add(effects, MOVE_ADD, arch_x86_64.sp, arch_x86_64.sp, -arch_x86_64.word_size);
    } else if (is_exception_stub && SKIP(&code, "\x48\x83\xe4\xf0", 0)) {
        // `and $-16,%rsp` aligns what is aligned already, and no copy is kept.
        effects->clobbered = 0;
    }
}

static uint32_t continuation_field(struct reader code)
{
    return SKIP(&code, "\x49\x8b\xa7", 0) ? reader_u32(&code) : 0; // mov FIELD(%r15),%rsp
}

struct jvm_cpu jvm_cpu_x86_64(uint32_t version)
{
    return (struct jvm_cpu){
        .arch = &arch_x86_64,
        .method_register = 3, // %rbx
        .position_register = 13,
        .caller_sp_register = 13,
        .exception_pc_register = 1, // %rdx
        .position_depth = version == 8 ? 7 : 8,
        .call_stub_before = 138,
        .call_stub_after = 112,
        .is_poll = is_poll,
        .lacks_return_address = lacks_return_address,
        .starts_call_stub = starts_call_stub,
        .starts_routine = starts_routine,
        .codelet_start = codelet_start,
        .call_target_before = call_target_before,
        .restore_method_entry = restore_method_entry,
        .amend_effects = amend_effects,
        .continuation_field = continuation_field,
    };
}
