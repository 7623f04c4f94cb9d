// Unwinds the main thread of a stopped process with profd's unwinder, for comparison with gdb's.
// Each line of input is a PID, 32 or 64, and the words of a struct pt_regs. Each line of output is
// how the stack ended, and its addresses.
#include <inttypes.h>
#include <stdio.h>

#include "stopped.h"

static void answer(struct session *session, char *line)
{
    session_read_mappings(session, strtol(line, &line, 10));
    bool is_32_bit = strtol(line, &line, 10) == 32;
    __u64 saved[SAVED_REGISTER_COUNT];
    for (size_t i = 0; i < ARRAY_SIZE(saved); i++)
        saved[i] = strtoull(line, &line, 10);
    const struct user_stack *stack = session_unwind(session, is_32_bit, saved);

    fputs(stack_ending_name(stack->ending), stdout);
    for (size_t i = 0; i < stack->depth; i++)
        printf(" %" PRIu64, stack->frames[i].address);
    putchar('\n');
    fflush(stdout);
}

int main(void)
{
    static struct session *session;
    session = session_new();
    char line[1024];
    while (fgets(line, sizeof(line), stdin))
        answer(session, line);
    return 0;
}
