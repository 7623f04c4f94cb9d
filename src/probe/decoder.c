#include "probe/decoder.h"

#include "code/effects.h"
#include "probe/traits.h"

bool decoder_read(const struct arch *arch, struct reader code, uint64_t address,
                  struct instruction *out)
{
    static const enum instruction_kind kinds[] = {
        [FLOW_NEXT] = INSTRUCTION_PLAIN,        [FLOW_PADDING] = INSTRUCTION_PADDING,
        [FLOW_SYSTEM_CALL] = INSTRUCTION_PLAIN, [FLOW_BRANCH] = INSTRUCTION_BRANCH,
        [FLOW_CALL] = INSTRUCTION_CALL,         [FLOW_INDIRECT_CALL] = INSTRUCTION_CALL,
        [FLOW_JUMP] = INSTRUCTION_JUMP,         [FLOW_INDIRECT_JUMP] = INSTRUCTION_INDIRECT_JUMP,
        [FLOW_RETURN] = INSTRUCTION_RETURN,     [FLOW_STOP] = INSTRUCTION_STOP,
    };
    code = reader_slice(&code, reader_left(&code));
    struct program program = {.arch = arch, .bytes = code, .address = address};
    struct effect_reader reader;
    struct effects effects;
    effect_reader_start(&reader, &program, address);
    effect_reader_next(&reader, &effects);
    *out = (struct instruction){.address = address};
    if (effects.flow == FLOW_INVALID)
        return false;
    out->target = effects.target;
    out->size = effects.size;
    out->kind = kinds[effects.flow];
    if (arch == &arch_arm64)
        add_arm64_traits(reader_u32(&code), out);
    else
        add_x86_traits(code, arch == &arch_i386, out);
    out->is_probeable &= effects.flow != FLOW_STOP && effects.flow != FLOW_SYSTEM_CALL;
    return true;
}
