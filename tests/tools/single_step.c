// Usage: single_step STEPS COMMAND...
// Runs an x86 command one instruction at a time, and keeps a shadow stack of the calls that it
// makes. Whenever it comes to a new place, profd's stack must be that one, or its inner part.
// Prints each place that is "wrong" or "cut", and then the totals.
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stopped.h"

#ifdef __x86_64__
#define LONGEST_INSTRUCTION 15
#define CODE_SEGMENT_32 0x23

struct call {
    uint64_t slot, return_address;
};

struct stepper {
    pid_t pid;
    struct session *session;
    struct user_regs_struct registers; // which has the order of struct pt_regs
    VEC(struct call) shadow;
    struct u64map seen;
    long whole, cut, wrong;
};

// A call is known by what it has done, so that no decoder is trusted.
static void follow_step(struct stepper *stepper, const struct user_regs_struct *before)
{
    const struct user_regs_struct *now = &stepper->registers;
    uint64_t word = now->cs == CODE_SEGMENT_32 ? 4 : 8;
    while (stepper->shadow.count &&
           stepper->shadow.items[stepper->shadow.count - 1].slot < now->rsp)
        stepper->shadow.count--;
    if (now->rsp != before->rsp - word)
        return;
    uint64_t top = ptrace(PTRACE_PEEKDATA, stepper->pid, now->rsp, 0);
    top = word == 4 ? (uint32_t)top : top;
    // Code learns its own address by a call of the next instruction, which is then a pop.
    bool only_pushes =
        now->rip == top && (ptrace(PTRACE_PEEKTEXT, stepper->pid, top, 0) & 0xf8) == 0x58;
    // No call leads into itself, so that was a push of some address nearby.
    only_pushes |= now->rip > before->rip && now->rip < top;
    if (top - before->rip - 1 < LONGEST_INSTRUCTION && !only_pushes)
        vec_push(&stepper->shadow, {now->rsp, top});
}

static void check(struct stepper *stepper)
{
    size_t calls = stepper->shadow.count;
    uint64_t caller = calls ? stepper->shadow.items[calls - 1].return_address : 0;
    if (u64map_put(&stepper->seen, stepper->registers.rip ^ caller << 32, stepper))
        return;
    struct user_regs_struct registers = stepper->registers;
    registers.orig_rax = -1;
    const struct user_stack *stack = session_unwind(
        stepper->session, registers.cs == CODE_SEGMENT_32, (const __u64 *)&registers);
    bool is_whole = stack->ending == STACK_WHOLE;
    bool is_true = is_whole ? stack->depth == calls + 1 : stack->depth <= calls + 1;
    for (size_t i = 1; is_true && i < stack->depth; i++)
        is_true = stack->frames[i].address + 1 == stepper->shadow.items[calls - i].return_address;
    ++*(!is_true ? &stepper->wrong : is_whole ? &stepper->whole : &stepper->cut);
    if ((is_true && is_whole) || !stack->depth)
        return;
    const struct unwind_frame *frame = &stack->frames[is_true ? stack->depth - 1 : 0];
    printf("%s %s %" PRIx64 " with %zu of %zu frames\n", is_true ? "cut" : "wrong",
           frame->mapping->backing->path, mapping_offset_of(frame->mapping, frame->address),
           stack->depth, calls + 1);
}

static bool await_stop(struct stepper *stepper)
{
    int status;
    return waitpid(stepper->pid, &status, 0) > 0 && WIFSTOPPED(status) &&
           ptrace(PTRACE_GETREGS, stepper->pid, 0, &stepper->registers) == 0;
}

int main(int argc, char **argv)
{
    static struct stepper stepper;
    if (argc < 3)
        return 2;
    if (!(stepper.pid = fork())) {
        dup2(STDERR_FILENO, STDOUT_FILENO);
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execv(argv[2], argv + 2);
        _exit(127);
    }
    stepper.session = session_new();
    long steps = 0, limit = strtol(argv[1], NULL, 10);
    bool is_alive = await_stop(&stepper);
    for (; is_alive && steps < limit; steps++) {
        if (!steps || (int)stepper.registers.orig_rax >= 0)
            session_read_mappings(stepper.session, stepper.pid);
        check(&stepper);
        struct user_regs_struct before = stepper.registers;
        ptrace(PTRACE_SINGLESTEP, stepper.pid, 0, 0);
        is_alive = await_stop(&stepper);
        follow_step(&stepper, &before);
    }
    if (is_alive)
        kill(stepper.pid, SIGKILL);
    printf("total steps=%ld whole=%ld cut=%ld wrong=%ld\n", steps, stepper.whole, stepper.cut,
           stepper.wrong);
    fflush(stdout);
    _exit(0);
}
#else
int main(void)
{
    return 2;
}
#endif
