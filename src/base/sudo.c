#include "base/sudo.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/units.h"

bool sudo_read_id(const char *variable, uint32_t *id)
{
    uint64_t number;
    const char *text = geteuid() == 0 ? getenv(variable) : NULL;
    if (!text || parse_number(text, 0, UINT32_MAX - 1, &number, NULL) < 0)
        return false;
    *id = number;
    return true;
}
