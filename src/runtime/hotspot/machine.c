#include "runtime/hotspot/machine.h"

#include "base/macros.h"

#define WORD 8
#define BIT(number) (1U << (number))

struct run {
    struct machine *machine;
    uint32_t position;
    bool has_changed;
};

static const struct known_value unknown;

static bool is_same(struct known_value a, struct known_value b)
{
    return a.origin == b.origin && a.offset == b.offset;
}

static struct known_value plus(struct known_value value, int64_t offset)
{
    if (value.origin < ORIGIN_CALLER_SP)
        return offset ? unknown : value;
    return (struct known_value){value.origin, (int32_t)(uint32_t)(value.offset + offset)};
}

static struct known_value load(const struct machine *machine, struct known_value address)
{
    for (size_t i = 0; i < MAX_KNOWN_SLOTS && machine->slots[i].value.origin; i++) {
        if (is_same(machine->slots[i].address, address))
            return machine->slots[i].value;
    }
    return unknown;
}

// Forgets the slots from one address up to another of the same origin.
static void forget_slots(struct run *run, int32_t from, struct known_value end)
{
    struct known_slot *slots = run->machine->slots;
    size_t kept = 0, count = 0;
    for (; count < MAX_KNOWN_SLOTS && slots[count].value.origin; count++) {
        struct known_value address = slots[count].address;
        if (address.origin != end.origin || address.offset < from || address.offset >= end.offset)
            slots[kept++] = slots[count];
    }
    run->has_changed |= kept < count;
    while (kept < count)
        slots[kept++] = (struct known_slot){0};
}

static inline void set(struct run *run, unsigned number, struct known_value value)
{
    if (number == X86_SP) {
        if (value.origin < ORIGIN_CALLER_SP)
            value = (struct known_value){.origin = ORIGIN_STACK + run->position};
        forget_slots(run, INT32_MIN, value);
    }
    run->has_changed |= !is_same(run->machine->registers[number], value);
    run->machine->registers[number] = value;
}

// What is written over a return address is the new return address.
static void store(struct run *run, struct known_value address, struct known_value value)
{
    struct machine *machine = run->machine;
    if (address.origin < ORIGIN_CALLER_SP || load(machine, address).origin == ORIGIN_RETURN_ADDRESS)
        return;
    forget_slots(run, address.offset, plus(address, WORD));
    for (size_t i = 0; value.origin && i < MAX_KNOWN_SLOTS; i++) {
        if (machine->slots[i].value.origin)
            continue;
        machine->slots[i] = (struct known_slot){address, value};
        run->has_changed = true;
        // So that it makes no difference which paths use the register for something else.
        if (value.origin == ORIGIN_CALLER_FP && is_same(machine->registers[X86_BP], value))
            machine->registers[X86_BP] = unknown;
        break;
    }
}

static void push(struct run *run, struct known_value value)
{
    set(run, X86_SP, plus(run->machine->registers[X86_SP], -WORD));
    store(run, run->machine->registers[X86_SP], value);
}

static struct known_value pop(struct run *run)
{
    struct known_value value = load(run->machine, run->machine->registers[X86_SP]);
    set(run, X86_SP, plus(run->machine->registers[X86_SP], WORD));
    return value;
}

static struct known_value address_of(const struct machine *machine,
                                     const struct x86_instruction *at)
{
    return at->base == X86_NO_BASE ? unknown : plus(machine->registers[at->base], at->displacement);
}

static void move_to_operand(struct run *run, const struct x86_instruction *at)
{
    struct known_value value = run->machine->registers[at->reg];
    if (at->mode == X86_DIRECT) {
        set(run, at->rm, value);
        return;
    }
    struct known_value address = address_of(run->machine, at);
    // A stub that a signal led to fills in the return address that it lacks.
    if (is_same(address, (struct known_value){ORIGIN_CALLER_SP, -WORD}) &&
        !machine_find(run->machine, ORIGIN_RETURN_ADDRESS).kind)
        value = (struct known_value){.origin = ORIGIN_RETURN_ADDRESS};
    store(run, address, value);
}

// Returns whether it is one of the instructions that carry known values about.
static bool move_values(struct run *run, const struct x86_instruction *at)
{
    const struct machine *machine = run->machine;
    uint8_t opcode = at->opcode, digit = at->reg % 8;
    bool is_direct = at->mode == X86_DIRECT;
    if (opcode >> 3 == 0x50 >> 3) {
        push(run, machine->registers[at->rm]);
    } else if (opcode >> 3 == 0x58 >> 3 || (opcode == 0x8f && is_direct)) {
        set(run, at->rm, pop(run));
    } else if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
               (opcode == 0xff && digit == 6) || (opcode == 0xe8 && !at->immediate)) {
        push(run, unknown);
    } else if (opcode == 0x8f || opcode == 0x9d) {
        pop(run);
    } else if (opcode == 0xc9) {
        set(run, X86_SP, machine->registers[X86_BP]);
        set(run, X86_BP, pop(run));
    } else if (at->is_wide && opcode == 0x89) {
        move_to_operand(run, at);
    } else if (at->is_wide && opcode == 0x8b) {
        set(run, at->reg,
            is_direct ? machine->registers[at->rm] : load(machine, address_of(machine, at)));
    } else if (at->is_wide && opcode == 0x8d) {
        set(run, at->reg, address_of(machine, at));
    } else if (at->is_wide && is_direct && (opcode & 0xfd) == 0x81 && (digit == 0 || digit == 5)) {
        set(run, at->rm, plus(machine->registers[at->rm], digit ? -at->immediate : at->immediate));
    } else {
        return false;
    }
    return true;
}

bool machine_run(struct machine *machine, const struct x86_instruction *at, uint32_t position)
{
    struct run run = {.machine = machine, .position = position};
    if (!at->map && move_values(&run, at))
        return run.has_changed;
    const uint32_t kept_by_calls = BIT(X86_BX) | BIT(X86_SP) | BIT(X86_BP) | 0xf000;
    uint32_t written = x86_is_call(at) ? ~kept_by_calls & 0xffff : x86_written_registers(at);
    for (; written; written &= written - 1)
        set(&run, __builtin_ctz(written), unknown);
    return run.has_changed;
}

void machine_merge(struct machine *machine, const struct machine *other, uint32_t position)
{
    struct machine merged = {0};
    for (size_t i = 0; i < X86_REGISTER_COUNT; i++) {
        if (is_same(machine->registers[i], other->registers[i]))
            merged.registers[i] = machine->registers[i];
    }
    if (!merged.registers[X86_SP].origin)
        merged.registers[X86_SP].origin = ORIGIN_STACK + position;
    for (size_t i = 0, kept = 0; i < MAX_KNOWN_SLOTS && machine->slots[i].value.origin; i++) {
        if (is_same(machine->slots[i].value, load(other, machine->slots[i].address)))
            merged.slots[kept++] = machine->slots[i];
    }
    *machine = merged;
}

// By way of a value that is at hand.
static struct value_source find_from(const struct machine *machine, enum value_origin origin,
                                     struct known_value known)
{
    if (known.origin == origin)
        return (struct value_source){.offset = (int32_t) - (uint32_t)known.offset,
                                     .kind = SOURCE_VALUE};
    for (size_t i = 0; i < MAX_KNOWN_SLOTS && machine->slots[i].value.origin; i++) {
        const struct known_slot *slot = &machine->slots[i];
        if (slot->address.origin == known.origin &&
            is_same(slot->value, (struct known_value){.origin = origin}))
            return (struct value_source){.offset =
                                             plus(slot->address, -(int64_t)known.offset).offset,
                                         .kind = SOURCE_MEMORY};
    }
    return (struct value_source){0};
}

struct value_source machine_find(const struct machine *machine, enum value_origin origin)
{
    for (size_t i = 0; i < X86_REGISTER_COUNT; i++) {
        uint8_t base = (X86_SP + i) % X86_REGISTER_COUNT;
        struct value_source source = find_from(machine, origin, machine->registers[base]);
        source.base = base;
        if (source.kind)
            return source;
    }
    // Code that aligns the stack and needs every register keeps the old stack pointer in a slot.
    struct known_value sp = machine->registers[X86_SP];
    for (size_t i = 0; i < MAX_KNOWN_SLOTS && machine->slots[i].value.origin; i++) {
        const struct known_slot *slot = &machine->slots[i];
        struct value_source source = find_from(machine, origin, slot->value);
        int64_t distance = (int64_t)slot->address.offset - sp.offset;
        source.base = BASE_IN_STACK;
        source.base_slot = distance;
        if (source.kind && slot->address.origin == sp.origin && source.base_slot == distance)
            return source;
    }
    return (struct value_source){0};
}

bool machine_has_frame_pointer(const struct machine *machine)
{
    return load(machine, plus(machine->registers[X86_BP], WORD)).origin == ORIGIN_RETURN_ADDRESS;
}
