// What a stripped host of CPython is known by.
__attribute__((section(".PyRuntime"))) char state[64] = "state";
const char tag[] = "cpython-310";

__asm__(".text\n"
        "loop: .cfi_startproc\n"
        ".fill 128, 1, 0x90\n"
        "ret\n"
        ".cfi_endproc\n"
        ".section .data.rel.ro, \"aw\"\n"
        ".set label, 0\n"
        ".rept 128\n"
        ".quad loop + label\n"
        ".set label, label + 1\n"
        ".endr\n"
        ".rept 128\n"
        ".quad loop\n"
        ".endr\n"
        ".text\n");
