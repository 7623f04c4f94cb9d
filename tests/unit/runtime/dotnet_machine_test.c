#include "unit.h"

#include "runtime/dotnet/machine.h"

#define STACK 0x100000
#define CALLERS_SP (STACK + 512)
#define LIVE_LINK 0x1234

// Each word of the stack holds its own address, so a restored register shows where it was saved.
static struct registers unwind(const struct clr_machine *machine, struct function_place place,
                               int64_t depth, int64_t fp_depth)
{
    uint64_t words[STACK_CHUNK_SIZE / sizeof(uint64_t)];
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        words[i] = STACK + i * sizeof(*words);
    const __u64 missing = 0;
    struct stack_memory memory = {
        .parts = {{STACK, 1}}, .chunks = (uint8_t *)words, .missing_chunks = &missing};
    const struct arch *arch = machine->arch;
    struct frame_state state = {arch, &memory, {.known = UINT32_MAX}};
    state.registers.values[arch->sp] = CALLERS_SP - depth;
    state.registers.values[arch->fp] = CALLERS_SP - fp_depth;
    state.registers.values[arch->return_address] = LIVE_LINK;
    assert_int_equal(machine->unwind(&place, &state), STACK_WHOLE);
    assert_int_equal(state.registers.values[arch->sp], CALLERS_SP);
    return state.registers;
}

// Before an instruction: how far below the caller's sp are sp, fp, and the slots of the return
// address and of one more register. A slot is 0 while the register holds the value.
struct moment {
    int sp, fp, link, saved;
};

static void check_arm64(struct reader data, unsigned saved, const struct moment *moments,
                        size_t count)
{
    uint32_t size;
    assert_int_equal(clr_arm64.measure(reader_of(&(uint64_t){0}, 8), data, &size), data.size);
    assert_int_equal(size, 4 * count);
    for (size_t i = 0; i < count; i++) {
        struct registers caller = unwind(&clr_arm64, (struct function_place){data, 4 * i, size, 0},
                                         moments[i].sp, moments[i].fp);
        assert_int_equal(caller.pc, moments[i].link ? CALLERS_SP - moments[i].link : LIVE_LINK);
        assert_int_equal(caller.values[saved],
                         moments[i].saved ? CALLERS_SP - moments[i].saved : 0);
    }
}

// The data of these two is what LLVM's assembler makes for the instructions.
static void arm64_finds_the_caller_from_a_frame_with_its_link_at_the_bottom(UNUSED void **state)
{
    static const uint8_t data[] = {0x0c, 0x00, 0x40, 0x20, 0x06, 0x00, 0x00, 0x02,
                                   0xe1, 0xd1, 0x07, 0xe6, 0xc8, 0x03, 0x87, 0xe4,
                                   0xd1, 0x07, 0xe6, 0xc8, 0x03, 0x87, 0xe4, 0xe3};
    static const struct moment moments[] = {
        {0, 0, 0, 0},      // stp fp, lr, [sp, -64]!
        {64, 0, 56, 0},    // stp x19, x20, [sp, 24]
        {64, 0, 56, 0},    // stp x21, x22, [sp, 40]
        {64, 0, 56, 16},   // str x23, [sp, 56]
        {64, 0, 56, 16},   // mov fp, sp
        {128, 64, 56, 16}, // with more allocated
        {64, 64, 56, 16},  // ldr x23, [sp, 56]
        {64, 64, 56, 16},  // ldp x21, x22, [sp, 40]
        {64, 64, 56, 0},   // ldp x19, x20, [sp, 24]
        {64, 64, 56, 0},   // ldp fp, lr, [sp], 64
        {0, 0, 0, 0},      // ret
        {64, 64, 56, 16},  // more of the body
    };
    check_arm64(reader_of(data, sizeof(data)), 22, moments, ARRAY_SIZE(moments));
}

static void arm64_finds_the_caller_from_a_large_frame_with_its_link_at_the_top(UNUSED void **state)
{
    static const uint8_t data[] = {0x09, 0x00, 0x40, 0x28, 0x05, 0x00, 0x80, 0x02, 0xe0, 0x00,
                                   0x10, 0x00, 0xe2, 0x02, 0x42, 0xda, 0x03, 0xe4, 0xe0, 0x00,
                                   0x10, 0x00, 0x42, 0xda, 0x03, 0xe4, 0xe3, 0xe3};
    static const struct moment moments[] = {
        {0, 0, 0, 0},      // stp d8, d9, [sp, -32]!
        {32, 0, 0, 0},     // stp fp, lr, [sp, 16]
        {32, 0, 8, 0},     // add fp, sp, 16
        {32, 16, 8, 0},    // sub sp, sp, 65536
        {65568, 16, 8, 0}, // the body
        {65568, 16, 8, 0}, // add sp, sp, 65536
        {32, 16, 8, 0},    // ldp fp, lr, [sp, 16]
        {32, 0, 0, 0},     // ldp d8, d9, [sp], 32
        {0, 0, 0, 0},      // ret
    };
    check_arm64(reader_of(data, sizeof(data)), 19, moments, ARRAY_SIZE(moments));
}

static void x86_64_finds_the_caller_at_each_instruction(UNUSED void **state)
{
    static const uint8_t data[] = {1, 7, 3, 0, 7, 0x32, 3, 0xf0, 1, 0x50};
    static const struct {
        const char *bytes;
        int sp, saved;
    } instructions[] = {
        {"\x55", 8, 0},                   // push rbp
        {"\x41\x57", 16, 0},              // push r15
        {"\x48\x83\xec\x20", 24, 24},     // sub rsp, 32
        {"\xff\xe0", 56, 24},             // a switch's jmp rax
        {"\xe9\xf9\xff\xff\xff", 56, 24}, // jmp to the last
        {"\x48\x83\xc4\x20", 56, 24},     // add rsp, 32
        {"\x41\x5f", 24, 24},             // pop r15
        {"\x5d", 16, 0},                  // pop rbp
        {"\xc3", 8, 0},                   // ret
        {"\x5d", 16, 0},                  // pop rbp
        {"\x48\xff\xe0", 8, 0},           // a tail call's jmp rax
        {"\xe9\x01\x01\x01\x01", 8, 0},   // jmp to another method
    };
    char code[64], *end = code;
    for (size_t i = 0; i < ARRAY_SIZE(instructions); i++)
        end = stpcpy(end, instructions[i].bytes);
    for (size_t i = 0, at = 0; i < ARRAY_SIZE(instructions); i++) {
        struct reader rest = reader_of(code + at, end - code - at);
        struct function_place place = {reader_of(data, sizeof(data)), at, end - code, &rest};
        struct registers caller = unwind(&clr_x86_64, place, instructions[i].sp, 0);
        assert_int_equal(caller.pc, CALLERS_SP - 8);
        assert_int_equal(caller.values[15],
                         instructions[i].saved ? CALLERS_SP - instructions[i].saved : 0);
        at += strlen(instructions[i].bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arm64_finds_the_caller_from_a_frame_with_its_link_at_the_bottom),
        cmocka_unit_test(arm64_finds_the_caller_from_a_large_frame_with_its_link_at_the_top),
        cmocka_unit_test(x86_64_finds_the_caller_at_each_instruction),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
