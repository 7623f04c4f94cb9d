// Messages about the recorded programs, which `record` keeps for its summary. Any thread may call
// these.
#pragma once

#include "base/macros.h"

// As log_message(), unless notices are held.
void notice_say(const char *format, ...) PRINTF_LIKE(1, 2);
void notices_hold(void);
// Prints those that were held, indented, and holds no more.
void notices_release(void);
