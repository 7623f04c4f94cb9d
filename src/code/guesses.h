// Some code is entered in ways that cannot be seen: through a pointer, a switch's table or an
// exception. There each likely frame is tried, and one is kept only if the code bears it out.
#pragma once

#include "code/trial.h"

// After the functions that are called have been settled.
void guess_unreached(struct trials *trials);
