// Call frame instructions that compilers rarely write, for x86-64. The code is never run.
#define ROW(...) nop; __VA_ARGS__
#define BEGIN(name) .type name, @function; name: .cfi_startproc
#define END nop; .cfi_endproc

#ifdef DEBUG_FRAME
	.cfi_sections .debug_frame
#endif
	.text
BEGIN(registers)
	ROW(.cfi_def_cfa_offset 16)
	ROW(.cfi_offset %rbx, -16)
	ROW(.cfi_offset %rbp, 8)
	ROW(.cfi_val_offset %r12, -24)
	ROW(.cfi_val_offset %r13, 24)
	ROW(.cfi_register %r14, %rax)
	ROW(.cfi_register %r15, 40)
	ROW(.cfi_offset 70, -32)
	ROW(.cfi_restore 70)
	ROW(.cfi_escape 0x05, 3, 5) // offset_extended
	ROW(.cfi_escape 0x06, 3)    // restore_extended
	ROW(.cfi_escape 0x2f, 3, 2) // GNU_negative_offset_extended
	ROW(.cfi_escape 0x2e, 32)   // GNU_args_size
	ROW(.cfi_same_value %rbx)
	ROW(.cfi_restore %rbp)
	ROW(.cfi_undefined %r12)
	ROW(.cfi_register %rip, %rdi)
	ROW(.cfi_restore %rip)
	ROW(.cfi_val_offset %rsp, 0)
	ROW(.cfi_val_offset %rsp, 8)
	ROW(.cfi_undefined %rip)
END

BEGIN(frame_address)
	ROW(.cfi_def_cfa %rbp, 100000)
	ROW(.cfi_def_cfa_register %r10)
	ROW(.cfi_escape 0x12, 7, 0x7e) // def_cfa_sf
	ROW(.cfi_escape 0x13, 0x7c)    // def_cfa_offset_sf
	ROW(.cfi_def_cfa 50, 8)
	ROW(.cfi_def_cfa %rsp, 8)
END

BEGIN(expressions)
	ROW(.cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 8)                // *(rsp - 8) + 8
	ROW(.cfi_escape 0x10, 6, 2, 0x76, 0)                               // saved at rbp
	ROW(.cfi_escape 0x16, 3, 7, 0x09, 0xf0, 0x1a, 0x0b, 0, 0x80, 0x22) // (CFA & -16) - 32768
	ROW(.cfi_escape 0x16, 12, 6, 0x92, 7, 0x70, 0x94, 4, 0x1f)         // -(*(int *)(rsp - 16))
	ROW(.cfi_def_cfa_offset 8) // which means nothing now
	nop
END

BEGIN(remembered)
	ROW(.cfi_remember_state)
	ROW(.cfi_def_cfa_offset 16; .cfi_offset %rbx, -16)
	ROW(.cfi_remember_state)
	ROW(.cfi_def_cfa %rbp, 32; .cfi_restore %rbx)
	ROW(.cfi_restore_state)
	ROW(.cfi_restore_state)
	ROW(.cfi_escape 0x0b) // one restore_state too many
END

BEGIN(other_return_column)
	.cfi_return_column %rcx
	ROW(.cfi_offset %rcx, -16)
END

BEGIN(signal_frame)
	.cfi_signal_frame
	.cfi_personality 0x1b, registers
	.cfi_lsda 0x1b, registers
	ROW(.cfi_offset %rsp, -16)
END

// Each size of advance, and rows that span regions.
BEGIN(long_rows)
	ROW(.skip 100; .cfi_def_cfa_offset 16)
	ROW(.skip 1000; .cfi_def_cfa_offset 24)
#ifdef LONG
	ROW(.skip 100000; .cfi_def_cfa_offset 32)
END

// More rows than a region's table takes.
BEGIN(short_rows)
	.rept 6000
	ROW(.cfi_def_cfa_offset 16)
	ROW(.cfi_def_cfa_offset 8)
	.endr
#endif
END

	.section .note.GNU-stack, "", @progbits
