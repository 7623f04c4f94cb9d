#include "runtime/php/stubs.h"

#include "code/effects.h"

// The longest way out, which saves every register, has about 50 instructions.
#define MAX_STEPS 256
#define JUMP 0xe9

// Zeros and data lie among the stubs, so each byte is tried. A far jump goes through %rax.
static uint64_t find_x86_jump(const struct php_stubs *stubs, uint64_t start, uint64_t end)
{
    static const char load[] = {0x48, (char)0xb8}, jump[] = {(char)0xff, (char)0xe0};
    static const char release[] = {0x48, (char)0x83, (char)0xc4, 16}; // add $16,%rsp
    const uint8_t *bytes = stubs->code.data;
    // The first builds of PHP 8.0 keep some room below the interpreter's frame.
    if (!stubs->code.size || memmem(bytes, stubs->code.size, release, sizeof(release)))
        return 0;
    for (size_t i = 0; i < stubs->code.size; i++) {
        struct reader code = reader_at(&stubs->code, i);
        uint8_t first = reader_u8(&code);
        uint64_t target = 0;
        if (first == JUMP) {
            int32_t distance = (int32_t)reader_u32(&code);
            target = stubs->address + code.position + distance;
        } else if (reader_left(&code) > sizeof(target) + sizeof(jump) &&
                   !memcmp(bytes + i, load, sizeof(load)) &&
                   !memcmp(bytes + i + sizeof(load) + sizeof(target), jump, sizeof(jump))) {
            memcpy(&target, bytes + i + sizeof(load), sizeof(target));
        }
        if (!code.failed && target > start && target < end)
            return target;
    }
    return 0;
}

// A far jump goes through a register, which the instructions just before it have set.
static uint64_t find_arm64_jump(const struct php_stubs *stubs, uint64_t start, uint64_t end)
{
    const struct program program = {
        .arch = &arch_arm64, .bytes = stubs->code, .address = stubs->address};
    struct effect_reader reader;
    effect_reader_start(&reader, &program, stubs->address);
    for (uint64_t value = 0; reader.address - stubs->address < stubs->code.size;) {
        struct reader code = reader_at(&stubs->code, reader.address - stubs->address);
        uint32_t written = reader_u32(&code) % ARRAY_SIZE(reader.constants);
        struct effects at;
        effect_reader_next(&reader, &at);
        uint64_t target = at.flow == FLOW_JUMP ? at.target : value;
        if ((at.flow == FLOW_JUMP || at.flow == FLOW_INDIRECT_JUMP) && target > start &&
            target < end)
            return target;
        if (at.move_count == 1 && at.moves->kind == MOVE_ADD && at.moves->base == written)
            value += at.moves->offset;
        else
            value = reader.known >> written & 1 ? reader.constants[written] : 0;
    }
    return 0;
}

uint64_t php_stubs_find_jump(const struct php_stubs *stubs, uint64_t start, uint64_t end)
{
    return (stubs->arch == &arch_arm64 ? find_arm64_jump : find_x86_jump)(stubs, start, end);
}

// Every way out agrees, so this takes no branch.
bool php_stubs_find_rise(const struct php_stubs *stubs, uint64_t address, int64_t *rise)
{
    const struct program program = {
        .arch = &arch_x86_64, .bytes = stubs->code, .address = stubs->address};
    const uint8_t sp = arch_x86_64.sp;
    struct effect_reader reader;
    effect_reader_start(&reader, &program, address);
    *rise = 0;
    for (size_t i = 0; i < MAX_STEPS && reader.address - stubs->address < stubs->code.size; i++) {
        struct effects at;
        effect_reader_next(&reader, &at);
        if (at.flow == FLOW_JUMP && at.target - stubs->address < stubs->code.size) {
            effect_reader_start(&reader, &program, at.target);
            continue;
        }
        if (!flow_goes_on(at.flow))
            return at.flow < FLOW_STOP;
        if (flow_is_call(at.flow))
            continue;
        if (at.clobbered >> sp & 1)
            return false;
        for (const struct move *move = at.moves; move < at.moves + at.move_count; move++) {
            if (move->reg != sp || move->kind == MOVE_STORE)
                continue;
            if (move->kind != MOVE_ADD || move->base != sp)
                return false;
            *rise += move->offset;
        }
    }
    return false;
}
