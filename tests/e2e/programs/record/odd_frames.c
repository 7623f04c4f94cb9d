// Burns CPU time below a frame that has no usable CFI. Usage: odd_frames SHAPE
#include <sys/mman.h>

#include "burn.h"

FRAME void leaf(void)
{
    BURN(200);
}

#define FUNCTION(name, body)                                                                       \
    void name(void);                                                                               \
    __asm__(".text\n.globl " #name "\n.type " #name ",@function\n" #name ":\n" body                \
            "\n.size " #name ",.-" #name)

FUNCTION(bare, "sub $24,%rsp; call leaf; add $24,%rsp; ret");
FUNCTION(with_frame_pointer, "push %rbp; mov %rsp,%rbp; sub $64,%rsp; call leaf; leave; ret");
FUNCTION(bad_opcode, ".cfi_startproc; sub $8,%rsp; .cfi_escape 0x3d; call leaf; add $8,%rsp; ret;"
                     ".cfi_endproc");
// As in assembly that was changed without its tables.
FUNCTION(wrong_cfi, ".cfi_startproc; push $0; call leaf; pop %rax; ret; .cfi_endproc");
// It moves its return address away for a while, and leaves that of another function's call there.
FUNCTION(misleading, "mov %rsp,%rax; xor %ecx,%ecx; mov (%rax,%rcx),%rdx; push %rdx;"
                     "lea 1f(%rip),%rdx; mov %rdx,(%rax,%rcx); call leaf; pop %rdx; xor %ecx,%ecx;"
                     "mov %rdx,(%rsp,%rcx); ret; .skip 256, 0xcc; 2: ret; call 2b; 1: ret");

// Calls its argument, as a JIT's code would.
FRAME static void jit(void)
{
    static const char code[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof(code));
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    ((void (*)(void (*)(void)))page)(leaf);
}

#define SHAPE(name)                                                                                \
    if (strcmp(shape, #name) == 0)                                                                 \
    name()

FRAME static void choose(const char *shape)
{
    SHAPE(bare);
    SHAPE(with_frame_pointer);
    SHAPE(bad_opcode);
    SHAPE(wrong_cfi);
    SHAPE(misleading);
    SHAPE(jit);
}

FRAME int main(int argc, char **argv)
{
    choose(argv[argc - 1]);
    return 0;
}
