// Burns CPU time below a frame that might cut the stack. Usage: cuts SHAPE
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

FRAME void leaf(void)
{
    BURN(300);
}

#define FUNCTION(name, body)                                                                       \
    void name(void (*)(void));                                                                     \
    __asm__(".text\n.globl " #name "\n.type " #name ",@function\n" #name ":\n" body                \
            "\n.size " #name ",.-" #name "\n" #name "_end:")

// The size of its frame is made up as it runs, and there is no frame pointer.
#define UNSETTLED                                                                                  \
    "push %rbp; xor %ebp,%ebp; rdtsc; and $0x70,%eax; add $8,%eax; sub %rax,%rsp; push %rax;"      \
    "call *%rdi; pop %rax; add %rax,%rsp; pop %rbp; ret;"
FUNCTION(unsettled, UNSETTLED);
FUNCTION(bad_tables, ".cfi_startproc; nop; .cfi_escape 0x3d;" UNSETTLED ".cfi_endproc");
// Its tables take a number for the return address.
FUNCTION(stray, ".cfi_startproc; " UNSETTLED ".cfi_endproc");
FUNCTION(framed, "push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret");
extern const char unsettled_end[], framed_end[];

static int code_file;
static volatile int sink;

FRAME static void recurse(int left)
{
    if (left)
        recurse(left - 1);
    else
        leaf();
    sink++;
}

FRAME static void keep_writing(void)
{
    for (int i = 0; i < 300; i++) {
        pwrite(code_file, &i, sizeof(i), 2048);
        BURN(1);
    }
}

// As a JIT does that never has its code writable and executable at one address.
FRAME static void run_in_memfd(const void *code, const char *end, void (*callee)(void))
{
    code_file = memfd_create("code", 0);
    ftruncate(code_file, 4096);
    void *page = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_SHARED, code_file, 0);
    usleep(20000);
    write(code_file, code, end - (const char *)code);
    ((void (*)(void (*)(void)))page)(callee);
    munmap(page, 4096);
}

int main(int argc, char **argv)
{
    const char *shape = argv[argc - 1];
    if (strcmp(shape, "unsettled") == 0)
        unsettled(leaf);
    else if (strcmp(shape, "bad_tables") == 0)
        bad_tables(leaf);
    else if (strcmp(shape, "stray") == 0)
        stray(leaf);
    else if (strcmp(shape, "deep") == 0)
        recurse(5000);
    else if (strcmp(shape, "unsettled_jit") == 0)
        run_in_memfd(unsettled, unsettled_end, leaf);
    else
        run_in_memfd(framed, framed_end, keep_writing);
    return 0;
}
