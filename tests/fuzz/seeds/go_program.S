// What Go's linker writes for three functions, since a real Go program is too large to mutate.
// With START_LINES it has the layout of Go 1.20, and otherwise that of 1.18.
    .text
    .globl _start
_start:
    .rept 3
    .byte 0x55, 0x48, 0x89, 0xe5, 0x48, 0x8d, 0x6c, 0x24, 0x48, 0xc7, 0x44, 0x24, 0, 0, 0, 0xc3
    .endr

.macro function offset, name, flags
    .long \offset, \name - names, 0, 0, sizes - values, files - values, lines - values, 3, 0
#if START_LINES
    .long 10
#endif
    .byte 0, \flags, 0, 4
    .long 0, 0, inlined - values
    .long -1, -1, -1, 0
.endm

    .section .gopclntab, "a"
    .balign 8
table:
    .long 0xfffffff0 + START_LINES
    .byte 0, 0, 1, 8
    .quad 3, 1, _start, names - table, units - table, paths - table, values - table
    .quad functions - table
names:  .byte 0
main:   .asciz "main.main"
inner:  .asciz "main.inner"
switch: .asciz "runtime.asmcgocall"
root:   .asciz "runtime.goexit"
units:  .long 0
paths:  .asciz "main.go"
values: .byte 0
sizes:  .byte 2, 1, 16, 14, 15, 1, 0
files:  .byte 2, 16, 0
lines:  .byte 22, 8, 2, 8, 0
inlined: .byte 0, 8, 2, 8, 0
functions:
    .long 0, 1f - functions, 16, 2f - functions, 32, 3f - functions, 48
1:  function 0, main, 0
2:  function 16, switch, 2
3:  function 32, root, 1

    .section .rodata
calls:
#if START_LINES
    .long 0, inner - names, 4, 20
#else
    .long 0, 0, 0, inner - names, 4
#endif

    .section .go.buildinfo, "aw"
    .balign 8
    .quad table, names
    .fill 20, 8, 0
    .quad _start
    .fill 15, 8, 0
    .quad calls
    .fill 13, 8, 0
