// Code that misleads a search for probe sites. The labels NAME_entry and NAME_exit mark the answer.
#define FUNCTION(name) .globl name; .type name, %function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

#ifdef __x86_64__
FUNCTION(rounding)
rounding_entry:
    nop
    vaddpd {rz-sae}, %zmm2, %zmm1, %zmm0
    add $0xc3c3c3, %eax
rounding_exit:
    ret
END(rounding)

FUNCTION(trap)
trap_entry:
    test %edi, %edi
    jz trap_exit
    ud1 -0x3d(%eax), %eax
trap_exit:
    ret
END(trap)

FUNCTION(other_trap)
other_trap_entry:
    test %edi, %edi
    jz other_trap_exit
    .byte 0x0f, 0xff, 0x40, 0xc3 // ud0 -0x3d(%rax), %eax
other_trap_exit:
    ret
END(other_trap)

FUNCTION(recent)
recent_entry:
    test %edi, %edi
    kmovd %edi, %k1
    vaddph 0xc3c3(%rsi), %zmm1, %zmm0
    vaddss {rn-sae}, %xmm1, %xmm0, %xmm0
    rdsspq %rax
recent_exit:
    ret
END(recent)

FUNCTION(with_data)
with_data_entry:
    lea 1f(%rip), %rax
with_data_exit:
    ret
1:  .long 0x90c39090
END(with_data)

FUNCTION(with_cold_part)
with_cold_part_entry:
    push %rbx
    .cfi_adjust_cfa_offset 8
    test %edi, %edi
    js 1f
    jz 2f
    jmp 1f
2:  pop %rbx
    .cfi_adjust_cfa_offset -8
with_cold_part_exit:
    ret
END(with_cold_part)
1:  ud2
#else
FUNCTION(atomic)
1:  ldaxr x1, [x0]
    add x1, x1, 1
    stlxr w2, x1, [x0]
atomic_entry:
    cbnz w2, 1b
atomic_exit:
    ret
END(atomic)

FUNCTION(signed_return)
    paciasp
    ldr x0, 1f
signed_return_entry:
    add x0, x0, 1
signed_return_exit:
    add x0, x0, 2
    retaa
END(signed_return)
1:  .quad 0

FUNCTION(signed_jump)
signed_jump_entry:
    adr x1, 1f
    braaz x1
1:  yield
    casal w0, w1, [x2]
signed_jump_exit:
    add x0, x0, 1
    autiasp
    retab
END(signed_jump)

FUNCTION(with_switch)
with_switch_entry:
    adr x1, 1f
    add x1, x1, x0, lsl 2
    br x1
1:  add x0, x0, 1
with_switch_exit:
    ret
END(with_switch)
#endif
