// A second run of the test's program that stops at the ends of known calls, and what BPF would have
// captured of it there. This takes no privilege. The stack bytes stay in the test's memory.
#pragma once

#include <elf.h>
#include <execinfo.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process/snapshot.h"
#include "sample_record.h"
#include "unwind/arch.h"

#define CAPTURED_STACKS 16
#define MAX_CAPTURED_CHUNKS 64
#define MAX_CALLERS 64
#define RED_ZONE 128

// By the C library's unwinder: the return addresses of all but the innermost function.
struct callers {
    void *addresses[MAX_CALLERS];
    int count;
};

struct captured_stack {
    struct sample_record record;
    uint8_t chunks[MAX_CAPTURED_CHUNKS * STACK_CHUNK_SIZE];
    struct callers callers;
};

struct capture {
    pid_t pid; // it stays stopped
    struct snapshot *snapshot;
    struct captured_stack stacks[CAPTURED_STACKS];
};

// The sanitizers put a frame of their own at the start of a backtrace.
__attribute__((noinline)) static void stop_here(void)
{
    struct callers callers;
    void *all[MAX_CALLERS];
    int count = backtrace(all, MAX_CALLERS), first = 0;
    while (all[first] != __builtin_return_address(0))
        first++;
    callers.count = count - first;
    memcpy(callers.addresses, all + first, callers.count * sizeof(*all));
    if (write(STDOUT_FILENO, &callers, sizeof(callers)) > 0)
        kill(getpid(), SIGSTOP);
    __asm__ volatile("" ::: "memory");
}

// NOLINTNEXTLINE(misc-no-recursion)
__attribute__((noinline)) static void descend(int depth)
{
    char frame[200];
    if (depth)
        descend(depth - 1);
    else
        stop_here();
    __asm__ volatile("" : : "r"(frame) : "memory");
}

// The program calls this when it has one argument.
static inline _Noreturn void be_captured(void)
{
    ptrace(PTRACE_TRACEME, 0, NULL, NULL);
    for (int i = 0; i < CAPTURED_STACKS; i++)
        descend(2 * i);
    _exit(0);
}

static inline void capture_stack(pid_t pid, uint64_t start_stack, struct captured_stack *stack)
{
    struct sample_record *record = &stack->record;
    *record = (struct sample_record){.weight.values = {1, 1},
                                     .start_stack = start_stack,
                                     .flags = SAMPLE_HAS_USER,
                                     .comm = "captured"};
    ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS,
           &(struct iovec){record->registers, sizeof(record->registers)});
    const struct arch *arch = arch_of_task(false);
    struct registers registers;
    arch->load_registers(record->registers, &registers);
    uint64_t bottom = (registers.values[arch->sp] - RED_ZONE) & -(uint64_t)STACK_CHUNK_SIZE;
    size_t size = MIN(roundup(start_stack - bottom, STACK_CHUNK_SIZE), sizeof(stack->chunks));
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the child
    struct iovec there = {(void *)bottom, size};
    ssize_t copied = process_vm_readv(pid, &(struct iovec){stack->chunks, size}, 1, &there, 1, 0);
    record->parts[0] = (struct stack_part){bottom, MAX(copied, 0) / STACK_CHUNK_SIZE};
}

static inline struct capture *capture_new(void)
{
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    int ends[2];
    if (!program || pipe2(ends, O_CLOEXEC) < 0)
        abort();
    struct capture *capture = NEW(struct capture);
    capture->pid = fork();
    if (!capture->pid) {
        dup2(ends[1], STDOUT_FILENO);
        execl(program, program, "captured", NULL);
        _exit(1);
    }
    close(ends[1]);
    for (int i = 0; i < CAPTURED_STACKS; i++) {
        if (i)
            ptrace(PTRACE_CONT, capture->pid, NULL, NULL);
        waitpid(capture->pid, NULL, 0);
        if (!i) {
            ptrace(PTRACE_SETOPTIONS, capture->pid, NULL, PTRACE_O_EXITKILL);
            struct errand reading = snapshot_errand(capture->pid, MAPS_AUTO);
            reading.run(reading.data);
            capture->snapshot = reading.data;
        }
        capture_stack(capture->pid, capture->snapshot->start_stack, &capture->stacks[i]);
        if (read(ends[0], &capture->stacks[i].callers, sizeof(struct callers)) <= 0)
            abort();
    }
    close(ends[0]);
    return capture;
}

static inline void capture_free(struct capture *capture)
{
    kill(capture->pid, SIGKILL);
    waitpid(capture->pid, NULL, 0);
    snapshot_free(capture->snapshot);
    free(capture);
}
