#include "base/capability.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

struct capabilities {
    struct __user_cap_header_struct header;
    struct __user_cap_data_struct words[_LINUX_CAPABILITY_U32S_3];
};

static struct capabilities read_capabilities(void)
{
    struct capabilities all = {.header.version = _LINUX_CAPABILITY_VERSION_3};
    syscall(SYS_capget, &all.header, all.words);
    return all;
}

static bool is_effective(const struct capabilities *all, int capability)
{
    return all->words[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

bool capability_is_effective(int capability)
{
    struct capabilities all = read_capabilities();
    return is_effective(&all, capability);
}

bool capability_drop_all(void)
{
    struct capabilities none = {.header.version = _LINUX_CAPABILITY_VERSION_3};
    return syscall(SYS_capset, &none.header, none.words) == 0;
}

// True if that changed anything.
static bool set_admin(bool is_wanted)
{
    int saved = errno;
    struct capabilities all = read_capabilities();
    bool differs = is_effective(&all, CAP_SYS_ADMIN) != is_wanted;
    all.words[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective ^= CAP_TO_MASK(CAP_SYS_ADMIN);
    bool changed = differs && syscall(SYS_capset, &all.header, all.words) == 0;
    errno = saved;
    return changed;
}

void capability_set_admin_aside(void)
{
    // The ambient set is always within the inheritable one, so this empties both.
    struct capabilities all = read_capabilities();
    for (size_t i = 0; i < ARRAY_SIZE(all.words); i++)
        all.words[i].inheritable = 0;
    syscall(SYS_capset, &all.header, all.words);
    if (is_effective(&all, CAP_BPF) && is_effective(&all, CAP_PERFMON) &&
        is_effective(&all, CAP_CHECKPOINT_RESTORE))
        set_admin(false);
}

bool capability_raise_admin(void)
{
    return set_admin(true);
}

void capability_restore_admin(const bool *was_raised)
{
    if (*was_raised)
        set_admin(false);
}

uint32_t capability_drop_file_access(void)
{
    struct capabilities all = read_capabilities();
    uint32_t dropped =
        all.words[0].effective & (CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_DAC_READ_SEARCH));
    all.words[0].effective &= ~dropped;
    if (dropped)
        syscall(SYS_capset, &all.header, all.words);
    return dropped;
}

void capability_restore_file_access(uint32_t dropped)
{
    struct capabilities all = read_capabilities();
    all.words[0].effective |= dropped;
    if (dropped)
        syscall(SYS_capset, &all.header, all.words);
}
