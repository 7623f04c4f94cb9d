#pragma once

// Why a walk up a stack stopped. All but the first leave a truncated stack.
enum stack_ending {
    STACK_WHOLE,
    STACK_NO_MAPPING,  // an address lies in no known code
    STACK_NO_FILE,     // the code's ELF file is gone, or its rules could not be had
    STACK_NO_RULE,     // no CFI, and the machine code does not settle the caller
    STACK_BAD_RULE,    // its CFI cannot be followed, or leads nowhere
    STACK_BEYOND_COPY, // a caller lies outside what was copied
    STACK_UNREADABLE,  // a page of the stack was not in memory
    STACK_TOO_DEEP,
    STACK_OVERDUE, // the sample could wait no longer for a rule, a file or memory
    STACK_ENDING_COUNT,
};

// As in metric labels: "no_rule".
const char *stack_ending_name(enum stack_ending ending);
