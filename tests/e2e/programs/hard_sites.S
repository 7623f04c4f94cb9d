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
