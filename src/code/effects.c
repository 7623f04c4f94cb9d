#include "code/effects.h"

void effect_reader_start(struct effect_reader *reader, const struct program *program,
                         uint64_t address)
{
    reader->program = program;
    reader->address = address;
    reader->known = 0;
    reader->loaded = reader->compared = reader->equal = NO_REGISTER;
}

void effect_reader_next(struct effect_reader *reader, struct effects *out)
{
    const struct program *program = reader->program;
    const struct arch *arch = program->arch;
    struct reader code = program->bytes;
    code.position = reader->address - program->address;
    code.failed |= code.position > code.size;
    memset(out, 0, offsetof(struct effects, moves));
    // A loop that touches each page of a large frame ends when the stack pointer meets a register.
    if (reader->equal != NO_REGISTER)
        effects_add(out, MOVE_ADD, arch->sp, reader->equal, 0);
    reader->equal = NO_REGISTER;
    if (arch == &arch_arm64)
        arm64_read_effects(reader, code, out);
    else
        x86_read_effects(reader, code, out);
    reader->address += out->size;
    if (!flow_goes_on(out->flow))
        effect_reader_start(reader, program, reader->address);
}
