// What sampling needs to know of the host that it runs on.
#pragma once

#include "base/error.h"

// Whether reading user memory from a perf interrupt can freeze the kernel that has these
// `uname -r` and `uname -v`.
bool kernel_can_freeze(const char *release, const char *version);
// Fails on such a kernel.
int host_check_kernel(struct error *error);
// The inode number of profd's PID namespace, or 0 for the initial one. Fails unless /proc shows it.
int host_pid_namespace(uint32_t *inode, struct error *error);
// Makes a failure to sample ENOTSUP, unless it is a shortage that may pass. Returns -error->code.
int host_mark_unsupported(struct error *error);
// Turns libbpf's failure to load into a cause and a cure.
int host_explain_load_failure(int code, struct error *error);
// Keeps libbpf quiet, unless PROFD_DEBUG is set.
void host_quiet_libbpf(void);
