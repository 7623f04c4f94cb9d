#include "unwind/ending.h"

const char *stack_ending_name(enum stack_ending ending)
{
    static const char *const names[STACK_ENDING_COUNT] = {
        [STACK_WHOLE] = "whole",           [STACK_NO_MAPPING] = "no_mapping",
        [STACK_NO_FILE] = "no_file",       [STACK_NO_RULE] = "no_rule",
        [STACK_BAD_RULE] = "bad_rule",     [STACK_BEYOND_COPY] = "beyond_copy",
        [STACK_UNREADABLE] = "unreadable", [STACK_TOO_DEEP] = "too_deep",
        [STACK_OVERDUE] = "overdue",
    };
    return names[ending];
}
