#include "base/priority.h"

#include <linux/capability.h>
#include <sys/resource.h>

#include "base/capability.h"

// A quarter of a CPU that 75 busy threads want too. The unit has the same.
#define URGENT_NICENESS (-15)
// RLIMIT_NICE counts down from here.
#define NICE_LIMIT_BASE 20

void priority_raise(void)
{
    // Under the unit, which grants only the limit, a niceness of 0 was chosen too.
    if (capability_is_effective(CAP_SYS_NICE) && getpriority(PRIO_PROCESS, 0) == 0)
        setpriority(PRIO_PROCESS, 0, URGENT_NICENESS);
}

static bool may_take(int niceness)
{
    struct rlimit limit;
    return capability_is_effective(CAP_SYS_NICE) ||
           (getrlimit(RLIMIT_NICE, &limit) == 0 &&
            limit.rlim_cur >= (rlim_t)(NICE_LIMIT_BASE - niceness));
}

int priority_set_aside(void)
{
    int niceness = getpriority(PRIO_PROCESS, 0);
    return niceness < 0 && may_take(niceness) && setpriority(PRIO_PROCESS, 0, 0) == 0 ? niceness
                                                                                      : 0;
}

void priority_restore(const int *niceness)
{
    if (*niceness)
        setpriority(PRIO_PROCESS, 0, *niceness);
}
