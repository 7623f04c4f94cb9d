// Spins in a function whose frame only its CFI describes: the size is in a variable.
#include <time.h>

long frame_size = 64;
void spin(void);

__asm__(".pushsection .text\n"
        ".type spin, @function\n"
        "spin: .cfi_startproc\n"
        "sub frame_size(%rip), %rsp\n"
        ".cfi_def_cfa_offset 72\n"
        "mov $10000000, %ecx\n"
        "1: dec %ecx\n"
        "jnz 1b\n"
        "add frame_size(%rip), %rsp\n"
        ".cfi_def_cfa_offset 8\n"
        "ret\n"
        ".cfi_endproc\n"
        ".size spin, . - spin\n"
        ".popsection");

int main(void)
{
    while (clock() < CLOCKS_PER_SEC / 2)
        spin();
    return 0;
}
