// Spins inside the PLT stub of getpgrp(), by making its GOT entry point back at the stub.
#include <link.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "burn.h"

#ifdef __x86_64__
typedef ElfW(Rela) relocation;
#define SYMBOL_OF ELF64_R_SYM
#else
typedef ElfW(Rel) relocation;
#define SYMBOL_OF ELF32_R_SYM
#endif

extern const char call_site[], __ehdr_start[];
__asm__(".text; call_site: call getpgrp@PLT");

static ElfW(Addr) dynamic_entry(long tag)
{
    const ElfW(Dyn) *entry = _DYNAMIC;
    while (entry->d_tag != tag)
        entry++;
    return entry->d_un.d_ptr;
}

static void leave(int number)
{
    _exit(number != SIGVTALRM);
}

FRAME static void enter(void)
{
    getpgrp();
}

FRAME int main(void)
{
    const relocation *slot = (const void *)dynamic_entry(DT_JMPREL);
    const ElfW(Sym) *symbols = (const void *)dynamic_entry(DT_SYMTAB);
    const char *names = (const void *)dynamic_entry(DT_STRTAB);
    while (strcmp(names + symbols[SYMBOL_OF(slot->r_info)].st_name, "getpgrp") != 0)
        slot++;
    int distance;
    memcpy(&distance, call_site + 1, sizeof(distance));
    *(const char **)(__ehdr_start + slot->r_offset) = call_site + 5 + distance;

    signal(SIGVTALRM, leave);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 80000}, NULL);
    enter();
}
