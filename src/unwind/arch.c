#include "unwind/arch.h"

const struct arch *arch_of_machine(uint16_t machine)
{
    static const struct arch *const all[] = {&arch_x86_64, &arch_i386, &arch_arm64};
    for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
        if (all[i]->machine == machine)
            return all[i];
    }
    return NULL;
}

const struct arch *arch_of_task(bool is_32_bit)
{
#ifdef __aarch64__
    return is_32_bit ? NULL : &arch_arm64;
#else
    return is_32_bit ? &arch_i386 : &arch_x86_64;
#endif
}
