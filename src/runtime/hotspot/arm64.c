// HotSpot's port to arm64.
#include <string.h>

#include "runtime/hotspot/cpu.h"

#define INSTRUCTION_SIZE 4
#define NOP 0xd503201f

// Moves past an instruction that has these bits. Returns it, or 0.
static uint32_t take(struct reader *code, uint32_t mask, uint32_t bits)
{
    struct reader at = *code;
    uint32_t word = reader_u32(&at);
    if ((word & mask) != bits)
        return 0;
    *code = at;
    return word;
}

static bool is_poll(struct reader code)
{
    return take(&code, 0xfffffc1f, 0xb940001f); // ldr wzr,[REGISTER]
}

// Those that are called start with the same instructions, and the link register may be stale.
static bool lacks_return_address(UNUSED struct reader code)
{
    return true;
}

static bool starts_call_stub(struct reader code)
{
    return take(&code, UINT32_MAX, 0xd5033fdf) || // isb, on the way to the interpreter
           take(&code, 0xffe0001f, 0xd280000c) || // mov x12,METHOD, which once came first
           take(&code, UINT32_MAX, 0x58000048);   // ldr x8,TARGET, for a far call
}

// pacia x30,REGISTER, autia and the like leave it the same return address.
static bool take_signing(struct reader *code)
{
    return take(code, 0xffff801f, 0xdac1001e);
}

static bool starts_routine(struct reader code)
{
    (void)(take_signing(&code) || take(&code, UINT32_MAX, 0xd503231f)); // paciaz
    return take(&code, UINT32_MAX, 0xa9bf7bfd) &&                       // stp x29,x30,[sp,-16]!
           take(&code, UINT32_MAX, 0x910003fd);                         // mov x29,sp
}

// The alignment depends on the processor, and the gap holds zeros.
static uint64_t codelet_start(struct reader code, uint64_t address)
{
    while (reader_left(&code) >= INSTRUCTION_SIZE && !reader_u32(&code))
        address += INSTRUCTION_SIZE;
    return address;
}

// A method starts with a nop, to make room for a jump or a trap.
static void restore_method_entry(uint8_t *entry, size_t size, UNUSED uint32_t frame_size)
{
    struct reader code = reader_of(entry, size);
    if (take(&code, 0xfc000000, 0x14000000) || take(&code, 0xff000000, 0xd4000000))
        memcpy(entry, &(uint32_t){NOP}, INSTRUCTION_SIZE);
}

static void amend_effects(struct reader code, UNUSED bool is_exception_stub,
                          struct effects *effects)
{
    if (take_signing(&code))
        effects->clobbered = 0;
}

static uint32_t continuation_field(struct reader code)
{
    uint32_t load = take(&code, 0xffc003e0, 0xf9400380); // ldr REGISTER,[x28,FIELD]
    return (load >> 10 & 0xfff) * sizeof(uint64_t);
}

struct jvm_cpu jvm_cpu_arm64(uint32_t version)
{
    return (struct jvm_cpu){
        .arch = &arch_arm64,
        .method_register = 12,
        .position_register = 22,
        .caller_sp_register = version > 17 ? 19 : 13,
        .exception_pc_register = 30, // x3 has it too, but this one is saved
        .position_depth = version == 8 ? 7 : 9,
        .call_stub_before = 120,
        .call_stub_after = 120,
        .is_poll = is_poll,
        .lacks_return_address = lacks_return_address,
        .starts_call_stub = starts_call_stub,
        .starts_routine = starts_routine,
        .codelet_start = codelet_start,
        .restore_method_entry = restore_method_entry,
        .amend_effects = amend_effects,
        .continuation_field = continuation_field,
    };
}
