#include "unwind/arm64_trace.h"

#include "base/u64map.h"
#include "base/vec.h"

// OpenSSL's longest unrolled loops have a few thousand.
#define MAX_INSTRUCTIONS 16384
#define MAX_PENDING_PATHS 64
#define MAX_STORES 32
// In most fields, register 31 is not the stack pointer but zero.
#define ZERO_REGISTER 31

// In terms of the registers and the memory at the start of the trace.
struct value {
    enum step_kind kind; // STEP_VALUE, STEP_SAVED or STEP_LOST
    uint8_t base;
    int32_t offset;
};

#define UNKNOWN ((struct value){.kind = STEP_LOST})

struct path {
    size_t position;
    struct value registers[ARM64_SP + 1];
    struct {
        struct value address, value;
    } stores[MAX_STORES];
    size_t store_count;
    bool is_lost;
};

static uint32_t field(uint32_t instruction, int lowest, int width)
{
    return instruction >> lowest & ((1U << width) - 1);
}

static int32_t signed_field(uint32_t instruction, int lowest, int width)
{
    return (int32_t)(instruction << (32 - lowest - width)) >> (32 - width);
}

static struct value plus(struct value value, int32_t amount)
{
    if (amount &&
        (value.kind != STEP_VALUE || __builtin_add_overflow(value.offset, amount, &value.offset)))
        return UNKNOWN;
    return value;
}

static void set(struct path *path, uint32_t target, struct value value)
{
    if (target != ZERO_REGISTER)
        path->registers[target] = value;
}

static struct value load(const struct path *path, struct value address)
{
    if (address.kind != STEP_VALUE)
        return UNKNOWN;
    for (size_t i = path->store_count; i-- > 0;) {
        const struct value *stored = &path->stores[i].address;
        if (stored->base == address.base && stored->offset == address.offset)
            return path->stores[i].value;
    }
    return (struct value){STEP_SAVED, address.base, address.offset};
}

// Only the registers that a caller relies on are followed through the stack.
static void store(struct path *path, struct value address, uint32_t source)
{
    if (address.kind != STEP_VALUE || (address.base != ARM64_SP && address.base != ARM64_FP) ||
        source < ARM64_FIRST_CALLEE_SAVED || source == ZERO_REGISTER)
        return;
    path->is_lost |= path->store_count == MAX_STORES;
    if (path->is_lost)
        return;
    path->stores[path->store_count].address = address;
    path->stores[path->store_count++].value = path->registers[source];
}

// A load or store of one or two registers, at a base plus a constant.
struct access {
    int32_t offset;
    bool is_pair, is_load, is_64_bit, is_post_indexed, writes_back;
};

static bool decode_access(uint32_t instruction, bool is_vector, struct access *access)
{
    uint32_t size = field(instruction, 30, 2);
    if ((instruction & 0x3a000000) == 0x28000000) { // ldp, stp
        uint32_t mode = field(instruction, 23, 2), scale = 2 + (is_vector ? size : size / 2);
        *access = (struct access){.offset = signed_field(instruction, 15, 7) * (1 << scale),
                                  .is_pair = true,
                                  .is_load = field(instruction, 22, 1),
                                  .is_64_bit = size == 2,
                                  .is_post_indexed = mode == 1,
                                  .writes_back = mode & 1};
        return true;
    }
    *access = (struct access){.is_load = field(instruction, 22, 2), .is_64_bit = size == 3};
    if (access->is_64_bit && field(instruction, 23, 1)) // prfm, and loads that authenticate
        return false;
    if ((instruction & 0x3b000000) == 0x39000000) { // ldr, str with a scaled offset
        access->offset = field(instruction, 10, 12) << size;
        return true;
    }
    access->offset = signed_field(instruction, 12, 9);
    access->is_post_indexed = field(instruction, 10, 2) == 1;
    access->writes_back = field(instruction, 10, 1);
    return (instruction & 0x3b200000) == 0x38000000;
}

static void run_memory_access(struct path *path, uint32_t instruction)
{
    const uint32_t moved[] = {field(instruction, 0, 5), field(instruction, 10, 5)};
    uint32_t base = field(instruction, 5, 5);
    bool is_vector = field(instruction, 26, 1);
    struct access access;
    if (!decode_access(instruction, is_vector, &access)) {
        bool is_indexed_store = (instruction & 0x3be00c00) == 0x38200800;
        if (!is_vector && !is_indexed_store)
            set(path, moved[0], UNKNOWN);
        if ((instruction & 0xbe800000) == 0x0c800000) // ld1, st1 and the like, post-indexed
            path->registers[base] = UNKNOWN;
        return;
    }

    struct value before = path->registers[base];
    struct value address = plus(before, access.is_post_indexed ? 0 : access.offset);
    for (int i = 0; !is_vector && i <= access.is_pair; i++, address = plus(address, 8)) {
        if (access.is_load)
            set(path, moved[i], access.is_64_bit ? load(path, address) : UNKNOWN);
        else if (access.is_64_bit)
            store(path, address, moved[i]);
    }
    if (access.writes_back)
        path->registers[base] = plus(before, access.offset);
}

static bool writes_general_register(uint32_t instruction)
{
    uint32_t conversion = field(instruction, 16, 3);
    if ((instruction & 0x5f20fc00) == 0x1e200000) // between floating point and integer
        return conversion != 2 && conversion != 3 && conversion != 7;
    return (instruction & 0x1c000000) == 0x10000000 || // arithmetic with a constant
           (instruction & 0x0e000000) == 0x0a000000 || // arithmetic with registers
           (instruction & 0xbfe0ec00) == 0x0e002c00 || // smov, umov
           (instruction & 0xfff00000) == 0xd5300000;   // mrs
}

// Any instruction but a jump or a return.
static void run(struct path *path, uint32_t instruction)
{
    uint32_t target = field(instruction, 0, 5);
    if ((instruction & 0xbf800000) == 0x91000000) { // add, sub with a constant; mov with sp
        int32_t amount = field(instruction, 10, 12) << (12 * field(instruction, 22, 1));
        path->registers[target] = plus(path->registers[field(instruction, 5, 5)],
                                       field(instruction, 30, 1) ? -amount : amount);
    } else if ((instruction & 0xffe0ffe0) == 0xaa0003e0) { // mov
        uint32_t source = field(instruction, 16, 5);
        set(path, target, source == ZERO_REGISTER ? UNKNOWN : path->registers[source]);
    } else if ((instruction & 0x0a000000) == 0x08000000) {
        run_memory_access(path, instruction);
    } else if (arm64_is_call(instruction)) {
        for (int i = 0; i < ARM64_FIRST_CALLEE_SAVED; i++)
            path->registers[i] = UNKNOWN;
        path->registers[ARM64_LR] = UNKNOWN;
    } else if ((instruction & 0x3fe00000) == 0x0b200000 || // add, sub with an extended register
               (instruction & 0x7f800000) == 0x12000000) { // and with a constant
        path->registers[target] = UNKNOWN;                 // these can write to sp
    } else if (writes_general_register(instruction)) {
        set(path, target, UNKNOWN);
    } else if ((instruction & 0xfe000000) == 0xd6000000 || // br
               (instruction & 0xffe00000) == 0xd4200000 || // brk
               (instruction & 0xff20f01f) == 0x0420501f || // addvl to sp
               field(instruction, 26, 3) == 0) {           // udf, or data
        path->is_lost = true;
    }
}

static bool is_return(uint32_t instruction)
{
    return instruction == 0xd65f03c0 || (instruction & 0xfffffbff) == 0xd65f0bff; // retaa, retab
}

// Returns whether it is a direct jump, and sets its distance in instructions.
static bool decode_jump(uint32_t instruction, int32_t *distance, bool *is_conditional)
{
    *is_conditional = (instruction & 0xfc000000) != 0x14000000;
    if (!*is_conditional)
        *distance = signed_field(instruction, 0, 26);
    else if ((instruction & 0xff000000) == 0x54000000 || (instruction & 0x7e000000) == 0x34000000)
        *distance = signed_field(instruction, 5, 19); // b.cond, cbz, cbnz
    else if ((instruction & 0x7e000000) == 0x36000000)
        *distance = signed_field(instruction, 5, 14); // tbz, tbnz
    else
        return false;
    return true;
}

static bool write_rule(const struct path *path, struct rule_draft *draft)
{
    struct value sp = path->registers[ARM64_SP];
    if (sp.kind != STEP_VALUE || sp.offset < 0 || path->registers[ARM64_LR].kind == STEP_LOST)
        return false;
    rule_draft_begin(draft, RULE_STEPS, sp.base, sp.offset);
    for (uint8_t i = ARM64_FIRST_CALLEE_SAVED; i <= ARM64_LR; i++) {
        struct value value = path->registers[i];
        if (value.kind != STEP_VALUE || value.base != i || value.offset)
            rule_draft_add(draft, i, value.kind, value.base, value.offset);
    }
    return true;
}

// A call that does not return leads into another function. That path finds no return address, as
// the call overwrote it, and so the next one is tried.
bool arm64_trace_to_return(const struct reader *code, struct rule_draft *draft)
{
    AUTO_VEC(struct path) pending = {0};
    CLEANUP(u64map_free) struct u64map seen_jumps = {0};
    struct path path = {.position = code->position};
    for (uint8_t i = 0; i <= ARM64_SP; i++)
        path.registers[i] = (struct value){STEP_VALUE, i, 0};

    for (int i = 0; i < MAX_INSTRUCTIONS && (!path.is_lost || pending.count); i++) {
        if (path.is_lost)
            path = pending.items[--pending.count];
        size_t position = path.position;
        uint32_t instruction = arm64_instruction_at(code, position);
        int32_t distance;
        bool is_conditional;
        path.position += ARM64_INSTRUCTION_SIZE;
        if (is_return(instruction)) {
            if (write_rule(&path, draft))
                return true;
            path.is_lost = true;
        } else if (!decode_jump(instruction, &distance, &is_conditional)) {
            run(&path, instruction);
        } else if (u64map_put(&seen_jumps, position, &seen_jumps)) {
            path.is_lost = true;
        } else {
            size_t target = position + (int64_t)distance * ARM64_INSTRUCTION_SIZE;
            if (!is_conditional) {
                path.position = target;
            } else if (pending.count < MAX_PENDING_PATHS) {
                vec_push(&pending, path);
                pending.items[pending.count - 1].position = target;
            }
        }
    }
    return false;
}
