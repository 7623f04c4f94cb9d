#include "runtime/hotspot/entry_states.h"

#define WORD 8

static struct value in_register(uint8_t reg)
{
    return (struct value){ORIGIN_REGISTER, reg};
}

static void begin_frame(struct frame *frame, const struct arch *arch, struct value sp)
{
    frame->tracked = frame->count = 0;
    frame_set(frame, in_register(arch->sp), sp);
}

// The caller's frame pointer is at this address, and the return address above it.
static void set_link(struct frame *frame, const struct arch *arch, struct value address)
{
    frame_set(frame, above(address, WORD), callers_value(arch->return_address));
    frame_set(frame, address, callers_value(arch->fp));
}

static void set_as_called(struct frame *frame, const struct arch *arch, struct value sp)
{
    begin_frame(frame, arch, sp);
    frame_set(frame, arch->has_link_register ? in_register(arch->return_address) : sp,
              callers_value(arch->return_address));
    frame_set(frame, in_register(arch->fp), callers_value(arch->fp));
}

void entry_state_with_frame(struct frame *frame, const struct jvm_cpu *cpu, int32_t size)
{
    if (size > WORD) {
        begin_frame(frame, cpu->arch, from_cfa(-size));
        set_link(frame, cpu->arch, from_cfa(-2 * WORD));
    } else {
        set_as_called(frame, cpu->arch, from_cfa(-jvm_cpu_call_size(cpu)));
    }
}

void entry_state_of_kind(struct frame *frame, const struct jvm_cpu *cpu, enum code_kind kind)
{
    const struct arch *arch = cpu->arch;
    const struct value here = {.origin = ORIGIN_STACK + MARK_HERE};
    const struct value below = {.origin = ORIGIN_STACK + MARK_BELOW};
    switch (kind) {
    case CODE_EXCEPTION_STUB:
    case CODE_POLL_STUB:
        begin_frame(frame, arch, from_cfa(0));
        frame_set(frame, in_register(arch->fp), callers_value(arch->fp));
        if (kind == CODE_EXCEPTION_STUB)
            frame_set(frame, in_register(cpu->exception_pc_register),
                      callers_value(arch->return_address));
        break;
    case CODE_STUB_TAIL:
        begin_frame(frame, arch, below);
        set_link(frame, arch, from_cfa(-2 * WORD));
        frame_set(frame, in_register(arch->fp), from_cfa(-2 * WORD));
        break;
    case CODE_INTERPRETER_ENTRY:
    case CODE_HANDLE_ENTRIES:
        set_as_called(frame, arch, here);
        frame_set(frame, in_register(cpu->caller_sp_register), from_cfa(0));
        break;
    case CODE_INTERPRETER_EXIT:
        begin_frame(frame, arch, below);
        set_link(frame, arch, here);
        frame_set(frame, in_register(arch->fp), here);
        frame_set(frame, above(here, -WORD), from_cfa(0));
        break;
    default:
        entry_state_with_frame(frame, cpu, 0);
    }
}

bool entry_state_at(struct frame *frame, struct reader code, size_t position,
                    const struct code_outline *outline)
{
    code.position = position;
    switch (outline->kind) {
    case CODE_METHOD: {
        bool is_called = position <= outline->entry ||
                         (position >= outline->stubs && outline->cpu->starts_call_stub(code));
        entry_state_with_frame(frame, outline->cpu, is_called ? 0 : (int32_t)outline->frame_size);
        return true;
    }
    case CODE_ROUTINES:
        if (!outline->cpu->starts_routine(code))
            return false;
        break;
    case CODE_ADAPTERS:
    case CODE_HANDLE_ENTRIES:
    case CODE_INTERPRETER_EXIT:
        break;
    default:
        if (position)
            return false;
    }
    entry_state_of_kind(frame, outline->cpu, outline->kind);
    return true;
}
