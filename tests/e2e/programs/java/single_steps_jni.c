// The native side of SingleSteps.java. A thread traps after each of its instructions, and stays at
// each one in generated code for long enough to be sampled there, with the step's number for a
// name.
#define _GNU_SOURCE
#include <jni.h>
#include <link.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "../record/burn.h"

#if defined(__x86_64__)
#define TRAP_FLAG 0x100
#define STAY_MICROSECONDS 130
#define MAX_FILES 64

static struct {
    uintptr_t start, end;
} files[MAX_FILES];
static size_t file_count;
static uintptr_t decoy;
static volatile bool is_stepping;

static int note_file(struct dl_phdr_info *file, size_t size, void *context)
{
    for (size_t i = 0; i < file->dlpi_phnum && file_count < MAX_FILES; i++) {
        const ElfW(Phdr) *part = &file->dlpi_phdr[i];
        if (part->p_type == PT_LOAD && part->p_flags & PF_X) {
            files[file_count].start = file->dlpi_addr + part->p_vaddr;
            files[file_count].end = files[file_count].start + part->p_memsz;
            file_count++;
        }
    }
    return 0;
}

static bool is_generated(uintptr_t address)
{
    for (size_t i = 0; i < file_count; i++) {
        if (address >= files[i].start && address < files[i].end)
            return false;
    }
    return true;
}

__attribute__((noipa)) static void stay(void)
{
    static unsigned number;
    char name[16];
    snprintf(name, sizeof(name), "step %u", number++);
    prctl(PR_SET_NAME, name);
    for (int64_t end = now_us(CLOCK_THREAD_CPUTIME_ID) + STAY_MICROSECONDS;
         now_us(CLOCK_THREAD_CPUTIME_ID) < end;)
        continue;
    prctl(PR_SET_NAME, "between");
}

// New room in a frame holds what earlier calls left there. Here that is always a return address.
static void leave_decoys(const char *last_instruction, uintptr_t *sp, const uintptr_t *last_sp)
{
    if (memcmp(last_instruction, "\x48\x83\xec", 3) == 0 ||
        memcmp(last_instruction, "\x48\x81\xec", 3) == 0) { // sub $N,%rsp
        while (sp < last_sp)
            *sp++ = decoy;
    }
}

static void on_trap(int number, siginfo_t *info, void *context)
{
    static uintptr_t last_pc, last_sp; // in generated code, or else 0
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    uintptr_t pc = registers[REG_RIP], sp = registers[REG_RSP];
    registers[REG_EFL] = (registers[REG_EFL] & ~TRAP_FLAG) | (is_stepping ? TRAP_FLAG : 0);
    if (last_pc)
        leave_decoys((char *)last_pc, (uintptr_t *)sp, (uintptr_t *)last_sp);
    // Of the JVM's own functions, only the first instruction is of interest.
    if (last_pc || is_generated(pc))
        stay();
    last_pc = is_stepping && is_generated(pc) ? pc : 0;
    last_sp = sp;
}

// The frame above is that of the JVM's wrapper, which has a frame pointer.
JNIEXPORT void Java_demo_SingleSteps_noteCaller(JNIEnv *jni, jclass class)
{
    decoy = (*(uintptr_t **)__builtin_frame_address(0))[1];
}

JNIEXPORT void Java_demo_SingleSteps_raiseInC(JNIEnv *jni, jclass class, jthrowable failure)
{
    (*jni)->Throw(jni, failure);
}

JNIEXPORT void Java_demo_SingleSteps_setStepping(JNIEnv *jni, jclass class, jboolean is_on)
{
    static char signal_stack[64 * 1024];
    is_stepping = is_on;
    if (!is_on)
        return;
    file_count = 0;
    dl_iterate_phdr(note_file, NULL);
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof(signal_stack)}, NULL);
    sigaction(SIGTRAP,
              &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | SA_ONSTACK},
              NULL);
    raise(SIGTRAP);
}
#endif
