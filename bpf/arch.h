// Each architecture's header defines, over the saved registers:
//   REGISTER_PC, _SP, _FP and _MODE   their positions
//   mode_is_user(), mode_is_compat()
//   thread_pointer()                  which thread libraries keep just above the stack
#pragma once

#if defined(__TARGET_ARCH_x86)
#include "arch_x86.h"
#else
#include "arch_arm64.h"
#endif
