#include "rules/go_switches.h"

#include <elf.h>

#define RSP 7
#define X20 20
#define X29 29
#define SP 31

#define RSP_FROM_RBX CODE("\x48\x89\xdc")        // mov %rbx, %rsp
#define RSP_FROM_RSI CODE("\x48\x89\xf4")        // mov %rsi, %rsp
#define RSP_FROM_RDI CODE("\x48\x89\xfc")        // mov %rdi, %rsp
#define RSP_OF_G_IN_RAX CODE("\x48\x8b\x60\x38") // mov 56(%rax), %rsp
#define RSP_OF_G_IN_RBX CODE("\x48\x8b\x63\x38") // mov 56(%rbx), %rsp
#define RSP_OF_G_IN_RSI CODE("\x48\x8b\x66\x38") // mov 56(%rsi), %rsp
#define LOWER_RSP CODE("\x48\x83\xec")           // sub $N, %rsp
#define SAVE_RAX CODE("\x48\x89\x04\x24")        // mov %rax, (%rsp)
#define SYSTEM_CALL CODE("\x0f\x05")
#define JUMP_IF_ZERO CODE("\x74\x05")
#define RETURN_THEN_RSP_FROM_RSI CODE("\xc3\x48\x89\xf4")

#define SP_FROM_X0 CODE("\x1f\x00\x00\x91")                // mov sp, x0
#define SP_FROM_X2 CODE("\x5f\x00\x00\x91")                // mov sp, x2
#define SP_FROM_X3 CODE("\x7f\x00\x00\x91")                // mov sp, x3
#define SP_FROM_X5 CODE("\xbf\x00\x00\x91")                // mov sp, x5
#define SP_FROM_X13 CODE("\xbf\x01\x00\x91")               // mov sp, x13
#define SP_FROM_X20 CODE("\x9f\x02\x00\x91")               // mov sp, x20
#define X20_FROM_SP CODE("\xf4\x03\x00\x91")               // mov x20, sp
#define SAVE_X4 CODE("\xe4\x0b\x00\xf9")                   // str x4, [sp, #16]
#define SAVE_G_IN_M CODE("\x1c\x0d\x00\xf9")               // str x28, [x8, #24]
#define JUMP_TO_X3 CODE("\x60\x00\x1f\xd6")                // br x3
#define POP_FRAME CODE("\xfe\x07\x41\xf8\xfd\x23\x00\xd1") // ldr x30, [sp], #16; sub x29, sp, #8

#define END CODE("")

const struct go_stretch go_stretches[] = {
    // From Go 1.21 on it has other instructions, and a frame pointer.
    {EM_X86_64, "systemstack", RSP_FROM_RBX, RSP_OF_G_IN_RAX, .base = REGISTER_PARKED_SP},
    // Both threads test the call's result, and only the new one comes past the return.
    {EM_X86_64, "clone", SYSTEM_CALL, JUMP_IF_ZERO, .frame = GO_FRAME_AT_FRAME_POINTER},
    {EM_X86_64, "clone", RETURN_THEN_RSP_FROM_RSI, END, .frame = GO_FRAME_OF_NEW_THREAD},
    {EM_X86_64, "morestack", RSP_OF_G_IN_RBX, END, .frame = GO_FRAME_OF_MORESTACK},
    // Its frame pointer goes stale when a callback moves the goroutine's stack.
    {EM_X86_64, "asmcgocall", RSP_OF_G_IN_RSI, RSP_FROM_RSI, .base = REGISTER_PARKED_SP},
    // Called on the system stack, it only realigns that.
    {EM_X86_64, "asmcgocall", LOWER_RSP, RSP_FROM_RSI, .frame = GO_FRAME_AT_FRAME_POINTER},
    {EM_X86_64, "cgocallback", SAVE_RAX, RSP_FROM_RDI, GO_FRAME_OF_CALLBACK, .base = RSP},
    {EM_X86_64, "cgocallback", RSP_FROM_RDI, RSP_OF_G_IN_RSI, GO_FRAME_OF_CALLBACK,
     .base = REGISTER_SYSTEM_SP},
    {EM_X86_64, "cgocallback", RSP_OF_G_IN_RSI, END, GO_FRAME_OF_CALLBACK, .base = RSP},

    {EM_AARCH64, "systemstack", SP_FROM_X3, SP_FROM_X0, .base = REGISTER_PARKED_SP},
    {EM_AARCH64, "systemstack", POP_FRAME, JUMP_TO_X3, .frame = GO_FRAME_FREED},
    {EM_AARCH64, "morestack", SAVE_G_IN_M, END, .frame = GO_FRAME_OF_MORESTACK},
    {EM_AARCH64, "asmcgocall", SP_FROM_X0, SP_FROM_X5, .base = REGISTER_PARKED_SP},
    {EM_AARCH64, "asmcgocall", SP_FROM_X13, SP_FROM_X2, .base = X29, .offset = 8},
    {EM_AARCH64, "cgocallback", SAVE_X4, SP_FROM_X0, GO_FRAME_OF_CALLBACK, SP, 16},
    {EM_AARCH64, "cgocallback", SP_FROM_X0, SP_FROM_X0, GO_FRAME_OF_CALLBACK, REGISTER_SYSTEM_SP,
     16},
    {EM_AARCH64, "cgocallback", SP_FROM_X0, END, GO_FRAME_OF_CALLBACK, SP, 16},
    // These call the vdso.
    {EM_AARCH64, "nanotime1", X20_FROM_SP, SP_FROM_X20, .base = X20},
    {EM_AARCH64, "walltime", X20_FROM_SP, SP_FROM_X20, .base = X20},
    {EM_AARCH64, "vgetrandom1", X20_FROM_SP, SP_FROM_X20, .base = X20},
    {0},
};
