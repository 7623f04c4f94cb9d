// Under memory pressure the kernel should end profd's helpers before anything of the host's.
#pragma once

#include <fcntl.h>

#include "base/file.h"

// Call it while the process is still dumpable; after that, only root may write the file.
static inline void volunteer_for_oom_kill(void)
{
    AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        fd_write_all(fd, "1000", 4);
}
