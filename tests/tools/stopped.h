// Unwinds the main thread of a stopped process with profd's unwinder.
#pragma once

#include "unwind/unwinder.h"

struct session;

struct session *session_new(void);
// Reads the process's mappings: at first, and whenever they may have changed.
void session_read_mappings(struct session *session, pid_t pid);
// `saved` is a struct pt_regs. The stack holds until the next call.
const struct user_stack *session_unwind(struct session *session, bool is_32_bit,
                                        const __u64 *saved);
